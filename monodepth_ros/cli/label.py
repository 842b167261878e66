"""Write an HTML page for labeling which of two points is nearer; it saves a CSV file."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from monodepth_ros.cli.arguments import add_options, parse_config
from monodepth_ros.cli.inputs import InputConfig, add_input_and_output
from monodepth_ros.config import InputSettings
from monodepth_ros.errors import MonodepthError
from monodepth_ros.labeling.config import LabelingConfig

EXAMPLE = 'monodepth label my_bag --out labels.html'


def add_arguments(parser: ArgumentParser) -> None:
    add_input_and_output(parser, 'The HTML file to write.')
    add_options(parser, LabelingConfig, 'page')
    add_options(parser, InputSettings, 'input')


def run(arguments: Namespace) -> int:
    from monodepth_ros.labeling.page import create_annotation_tasks, write_page

    output_path: Path = arguments.out
    config = parse_config(arguments, LabelingConfig())
    if output_path.suffix.lower() not in ('.html', '.htm') or output_path.is_dir():
        raise MonodepthError(f'--out must be an HTML file, such as labels.html, not {output_path}')
    input_config = InputConfig.from_arguments(arguments)
    dataset = input_config.open_dataset(arguments.input, with_ground_truth=False)
    tasks = create_annotation_tasks(dataset, config)
    write_page(tasks, dataset.name, output_path)
    pair_count = sum(len(task['pairs']) for task in tasks)
    print(f'wrote {pair_count} pairs on {len(tasks)} images; open {output_path} in a browser')
    return 0
