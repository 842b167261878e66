"""Measure which visual cues a model depends on; writes cues.json and cues.html."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from monodepth_ros.cli.arguments import add_options, parse_config
from monodepth_ros.cli.evaluate import EVALUATION_GROUP_TITLE
from monodepth_ros.cli.inputs import (
    InputConfig,
    add_input_and_output,
    add_input_options,
    add_labels_argument,
)
from monodepth_ros.config import Settings
from monodepth_ros.evaluation.evaluate import EvaluationConfig
from monodepth_ros.evaluation.tables import build_cue_table, format_evaluation_summary, format_table
from monodepth_ros.pipeline import Pipeline

EXAMPLE = 'monodepth cues my_bag --every 30 --out cues'


def add_arguments(parser: ArgumentParser) -> None:
    add_input_and_output(parser)
    add_labels_argument(parser)
    add_options(parser, EvaluationConfig, EVALUATION_GROUP_TITLE)
    add_input_options(parser, with_ground_truth=True)
    add_options(parser, Settings, 'pipeline')


def run(arguments: Namespace) -> int:
    from monodepth_ros.evaluation.cue_ablation import run_cue_ablation
    from monodepth_ros.evaluation.report import write_cue_ablation

    input_config = InputConfig.from_arguments(arguments)
    dataset = input_config.open_labeled_dataset(arguments.input)
    config = parse_config(arguments, EvaluationConfig.from_dataset(dataset))
    pipeline = Pipeline(parse_config(arguments, Settings()))
    arguments.out.mkdir(parents=True, exist_ok=True)
    ablation = run_cue_ablation(dataset, pipeline, config)
    ablation.summary['settings'] |= input_config.to_dict(with_ground_truth=True)
    written_paths = write_cue_ablation(ablation, arguments.out)
    print(format_evaluation_summary(ablation.summary))
    print(format_table(build_cue_table(ablation.summary)))
    print('wrote', *written_paths)
    return 0
