"""Selection of the adapted network by blocked cross-validation: a scale factor, or a head too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from monodepth_ros.evaluation.accumulators import AverageMeter
from monodepth_ros.training.adaptation.features import EncodedView
from monodepth_ros.training.adaptation.head_module import HeadModule, compute_metrics
from monodepth_ros.training.config import AdaptationRecipe, TrainerOptions
from monodepth_ros.training.data import get_validation_error
from monodepth_ros.training.distributed import DistributedContext
from monodepth_ros.training.neural.network import DepthNetwork
from monodepth_ros.training.trainer import Trainer

FOLD_COUNT = 3
SCALE_BLOCK_COUNT = 5
RECORDING_LOG_SCALE_STD = 0.05
"""The scale error that all scenes of a recording share, even with a correct calibration.

It is the root mean square over street_drive_a, street_drive_b, nyu_train and the first two thirds
of office_walk.
"""

MAX_STEP_COUNT = 400
CHECKPOINT_COUNT = 6
MIN_RELATIVE_IMPROVEMENT = 0.02
"""A smaller reduction of the validation error could be noise."""


@dataclass(frozen=True)
class FittedNetwork:
    network: DepthNetwork
    log_scale: float
    is_head_trained: bool
    error_before: float
    error_after: float
    """Cross-validated."""

    statistics: dict[str, Any]


def is_improvement(error_before: float, error_after: float) -> bool:
    return error_after < (1 - MIN_RELATIVE_IMPROVEMENT) * error_before


def estimate_log_scale(frame_log_scales: Sequence[float]) -> float:
    """Return the median, shrunk toward 0 by the positive-part James-Stein estimator.

    The variance is that between blocks of consecutive frames plus that between recordings. An
    offset within it is a property of these scenes, not of the camera, and is not applied.
    """
    median = float(np.median(frame_log_scales)) if frame_log_scales else 0.0
    block_count = min(SCALE_BLOCK_COUNT, len(frame_log_scales))
    if block_count < 2 or not median:
        return 0.0
    block_medians = [np.median(block) for block in np.array_split(frame_log_scales, block_count)]
    variance = float(np.var(block_medians, ddof=1)) + RECORDING_LOG_SCALE_STD**2
    return median * max(1 - variance / median**2, 0)


def fit_network(
    network: DepthNetwork,
    encoded_frames: Sequence[Sequence[EncodedView]],
    recipe: AdaptationRecipe,
    checkpoint_path: Path,
    device: torch.device,
) -> FittedNetwork:
    """Rescale `network` in place, and add a trained head only if it improves on that."""
    views = [frame_views[0] for frame_views in encoded_frames]
    meter = AverageMeter()
    for view in views:
        meter.add(compute_metrics(view.initial_planes, view))
    error_before = get_validation_error(meter.get_means())
    log_scale = estimate_log_scale(
        [-v.compute_log_errors(v.initial_planes).median().item() for v in views if v.has_depth]
    )
    network.rescale(log_scale)

    folds = [
        [view for index in indices.tolist() for view in encoded_frames[index]]
        for indices in np.array_split(np.arange(len(encoded_frames)), FOLD_COUNT)
    ]
    module = HeadModule(network, log_scale, folds, recipe.seed, DistributedContext(device))
    rescaled_error = get_validation_error(module.cross_validate())
    options = TrainerOptions(
        seed=recipe.seed,
        steps=MAX_STEP_COUNT,
        minutes=recipe.minutes,
        checkpoint_seconds=60 * recipe.minutes / CHECKPOINT_COUNT,
    )
    resume_signature = options.get_resume_signature() | {
        'start': recipe.start,
        'frame count': len(views),
        'scale factor': round(float(np.exp(log_scale)), 3),
    }
    trainer = Trainer(module, options, resume_signature, checkpoint_path)

    def validate_and_stop_early() -> dict[str, float]:
        metrics = module.cross_validate()
        if get_validation_error(metrics) >= min(trainer.state.best_error, rescaled_error):
            trainer.state.progress = 1
        return metrics

    trainer.train(None, validate_and_stop_early)
    is_head_trained = is_improvement(rescaled_error, trainer.state.best_error)
    return FittedNetwork(
        module.merge_heads(list(module.ema_model)) if is_head_trained else network,
        log_scale,
        is_head_trained,
        error_before,
        trainer.state.best_error if is_head_trained else rescaled_error,
        trainer.get_statistics(),
    )
