"""Show a model's summary, the selected device, library versions and missing dependencies."""

from __future__ import annotations

import importlib.util
import platform
import sys
import textwrap
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from itertools import islice
from typing import Any

import cv2
import numpy as np
import yaml

from monodepth_ros import __version__
from monodepth_ros.config import DEFAULT_MODEL, Settings
from monodepth_ros.errors import MonodepthError
from monodepth_ros.installation import format_extra_command
from monodepth_ros.methods.factory import read_model
from monodepth_ros.methods.model_file import ModelCard, ModelFile, find_model, list_bundled_models
from monodepth_ros.methods.onnx_session import OnnxSession, import_onnxruntime

EXAMPLE = 'monodepth info robot.depthmodel --full'
HEADLINE_METRICS = ('delta1', 'abs_rel', 'pair_error', 'label_error')
LINE_WIDTH = 100
MAX_SUMMARY_VALUE_LENGTH = 80
MAX_SUMMARY_DATASET_COUNT = 6


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        'model',
        nargs='?',
        default=DEFAULT_MODEL,
        help='A model file, or the name of a bundled model (default: %(default)s).',
    )
    parser.add_argument(
        '--full',
        action='store_true',
        help='Show the full model card: preprocessing, training recipes and every preset.',
    )


def run(arguments: Namespace) -> int:
    path = find_model(arguments.model)
    model = read_model(path)
    print(f'model: {path}')
    print(format_model_card(model.card) if arguments.full else format_model_summary(model.card))
    if model.base_model:
        print(f'base model: {model.base_model}')
    print()
    for name, value in _describe_environment(model).items():
        print(f'{name}: {value}')
    return 0


def format_model_card(card: ModelCard) -> str:
    scores = {
        dataset: {preset: _select_headline_metrics(metrics) for preset, metrics in presets.items()}
        for dataset, presets in card.scores.items()
    }
    return _format_yaml(asdict(card) | {'scores': scores})


def format_model_summary(card: ModelCard) -> str:
    """Format the card in at most 11 lines, with the metrics of one preset."""
    fields = {
        'method': card.method,
        'output': card.output.get('meaning'),
        'licence': card.licence,
        'training data': ', '.join(_list_training_datasets(card)),
    }
    content: dict[str, Any] = {
        name: textwrap.shorten(str(value), MAX_SUMMARY_VALUE_LENGTH, placeholder=' ...')
        for name, value in fields.items()
        if value
    }
    scores = {}
    for dataset, presets in islice(card.scores.items(), MAX_SUMMARY_DATASET_COUNT):
        preset = Settings.preset if Settings.preset in presets else next(iter(presets), None)
        if preset:
            scores[f'{dataset} ({preset})'] = _select_headline_metrics(presets[preset])
    if scores:
        content['scores (--full shows all)'] = scores
    return _format_yaml(content) if scores else _format_yaml(content, flow_style=False)


def _list_training_datasets(card: ModelCard) -> list[str]:
    entries = card.training.get('data')
    if not isinstance(entries, list):
        return []
    return [str(entry.get('name')) for entry in entries if isinstance(entry, dict)]


def _select_headline_metrics(metrics: dict[str, float]) -> dict[str, float]:
    return {name: metrics[name] for name in HEADLINE_METRICS if name in metrics}


def _format_yaml(content: dict[str, Any], flow_style: bool | None = None) -> str:
    """With a `flow_style` of None, each innermost collection is on one line."""
    return yaml.safe_dump(
        content,
        sort_keys=False,
        default_flow_style=flow_style,
        allow_unicode=True,
        width=LINE_WIDTH,
    ).rstrip()


def _describe_environment(model: ModelFile) -> dict[str, str]:
    environment = {
        'monodepth_ros': __version__,
        'bundled models': ', '.join(list_bundled_models()),
        'python': f'{platform.python_version()} ({sys.executable})',
        'numpy': np.__version__,
        'opencv': cv2.__version__,
    }
    try:
        runtime = import_onnxruntime()
        providers = ', '.join(runtime.get_available_providers())
        environment['onnxruntime'] = f'{runtime.__version__} ({providers})'
        environment['device'] = OnnxSession(model).device
    except MonodepthError as error:
        environment['device'] = f'none: {error}'
    optional_modules = {
        'rclpy': 'to run the nodes, source a ROS 2 installation',
        'torch': f'to train, run: {format_extra_command("train")}',
    }
    for name, hint in optional_modules.items():
        environment[name] = 'found' if importlib.util.find_spec(name) else f'missing; {hint}'
    return environment
