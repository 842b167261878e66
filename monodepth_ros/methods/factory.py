"""Loads a model and creates the method that its card declares."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from monodepth_ros.config import Settings
from monodepth_ros.errors import ModelError
from monodepth_ros.methods.base import NO_FINITE_OUTPUT_MESSAGE, DepthMethod, estimate_and_validate
from monodepth_ros.methods.exemplar import ExemplarMethod
from monodepth_ros.methods.imported.io_spec import ModelIOSpec
from monodepth_ros.methods.imported.method import ImportedMethod
from monodepth_ros.methods.imported.onnx_import import wrap_onnx
from monodepth_ros.methods.model_file import ModelCard, ModelFile, find_model, read_model_file
from monodepth_ros.methods.neural import NeuralMethod
from monodepth_ros.methods.onnx_session import OnnxSession
from monodepth_ros.methods.rankboost.method import RankBoostMethod
from monodepth_ros.utils.text_files import read_options

NON_COMMERCIAL_PATTERN = re.compile(r'non-?commercial|\bNC\b', re.IGNORECASE)
WARM_UP_IMAGE_SIZE = (640, 480)
METHOD_FACTORIES: dict[str, Callable[[ModelCard, str, Any, str], DepthMethod]] = {
    'neural': NeuralMethod.from_card,
    'style_transfer': NeuralMethod.from_card,
    'exemplar': ExemplarMethod.from_card,
    'rankboost': RankBoostMethod.from_card,
}
_LOG = logging.getLogger('monodepth_ros')


def create_method_from_card(
    card: ModelCard, preset: str, network: Callable[..., Any], device: str
) -> DepthMethod:
    """Wrap `network`, an ONNX session or a torch callable, in the method that `card` declares."""
    if not isinstance(card.method, str) or card.method not in METHOD_FACTORIES:
        raise ModelError(f'its card has the unknown method {card.method!r}')
    factory = ImportedMethod.from_card if card.is_imported else METHOD_FACTORIES[card.method]
    try:
        return factory(card, preset, network, device)
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise ModelError(f'its card has a missing or invalid entry: {error}') from error


def create_method(model_file: ModelFile, settings: Settings) -> DepthMethod:
    session = OnnxSession(model_file, settings.device, settings.threads)
    return create_method_from_card(model_file.card, settings.preset, session, session.device)


def load_and_warm_up(model_file: ModelFile, settings: Settings) -> DepthMethod:
    """Create the method and run one inference, so that a broken model fails at start-up."""
    method = create_method(model_file, settings)
    noise = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    estimate = estimate_and_validate(method, cv2.resize(noise, WARM_UP_IMAGE_SIZE), None)
    if not np.isfinite(estimate.depth).any():
        raise ModelError(NO_FINITE_OUTPUT_MESSAGE)
    return method


def read_model(path: Path) -> ModelFile:
    """Read a model file, or an ONNX file and the YAML description with the same stem."""
    if path.suffix.lower() != '.onnx':
        return read_model_file(path)
    description_path = path.with_suffix('.yaml')
    if not description_path.exists():
        raise ModelError(
            f'{path} needs {description_path.name} beside it, with at least a line such as '
            '"meaning: metres"; see "monodepth import --help"'
        )
    return wrap_onnx(path, read_options(description_path, ModelIOSpec))


def load_method(settings: Settings, warn: Callable[[str], object] = _LOG.warning) -> DepthMethod:
    path = find_model(settings.model_name)
    model_file = read_model(path)
    card = model_file.card
    try:
        if settings.method not in ('auto', card.method):
            raise ModelError(
                f'its card has method={card.method}, but method={settings.method} is set; '
                'omit method or set it to auto'
            )
        method = load_and_warm_up(model_file, settings)
    except ModelError as error:
        raise ModelError(f'cannot load {path}: {error}') from error
    if NON_COMMERCIAL_PATTERN.search(str(card.licence)):
        warn(f'{path.name} is for non-commercial use only; its licence is {card.licence}')
    return method
