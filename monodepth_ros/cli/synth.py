"""Render a synthetic RGB-D dataset with exact depth."""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from monodepth_ros.cli.arguments import add_options, parse_config
from monodepth_ros.errors import require_extra
from monodepth_ros.synthetic.config import RenderConfig

EXAMPLE = 'monodepth synth --count 200 --out renders'


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('--out', type=Path, required=True, help='A new or empty directory.')
    add_options(parser, RenderConfig, 'rendering')


def run(arguments: Namespace) -> int:
    config = parse_config(arguments, RenderConfig())
    start_time = time.monotonic()
    with require_extra('synth'):
        from monodepth_ros.synthetic.dataset import write_dataset
    write_dataset(config, arguments.out)
    images_per_second = config.count / (time.monotonic() - start_time)
    print(f'wrote {config.count} images to {arguments.out} ({images_per_second:.1f} images/s)')
    return 0
