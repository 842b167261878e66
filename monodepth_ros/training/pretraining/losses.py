"""Per-image pretraining losses for photographs that have only weak labels."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from monodepth_ros.training.neural.losses import (
    UNCERTAINTY_WEIGHT,
    compute_gradient_error,
    compute_laplace_nll,
    compute_masked_mean,
)

RELATIVE_WEIGHT = 0.15
RELATIVE_GRADIENT_WEIGHT = 0.07
RELATIVE_TOLERANCE = 0.08
"""In mean absolute deviations of inverse depth: the relative model's own error is not learned."""
MIN_FOREGROUND_INVERSE_DEPTH = 0.12
FOREGROUND_WEIGHT = 0.3
OBJECT_SIZE_WEIGHT = 0.35
MAX_OBJECT_LOG_ERROR = 1.5


def compute_photograph_loss(
    planes: Tensor, object_log_depth: Tensor, inverse_depth: Tensor
) -> Tensor:
    """Affine-invariant agreement with `inverse_depth`, and metric agreement on known objects."""
    log_depth, _, sky_logit, _, log_scale_error = planes.unbind(1)
    valid = inverse_depth.isfinite()
    inverse_depth = inverse_depth.nan_to_num()
    predicted = _standardize((-log_depth).clamp(max=4).exp(), valid)
    error = (predicted - _standardize(inverse_depth, valid)).clamp(-3, 3)
    loss = RELATIVE_WEIGHT * compute_masked_mean((error.abs() - RELATIVE_TOLERANCE).relu(), valid)
    loss = loss + RELATIVE_GRADIENT_WEIGHT * compute_gradient_error(error, valid, (2, 4, 8))
    is_foreground = inverse_depth > MIN_FOREGROUND_INVERSE_DEPTH
    loss = loss + FOREGROUND_WEIGHT * compute_masked_mean(
        functional.softplus(sky_logit), is_foreground
    )

    on_object = object_log_depth.isfinite()
    object_error = log_depth - object_log_depth.nan_to_num(0, 0, 0)
    robust_error = MAX_OBJECT_LOG_ERROR * torch.log1p(object_error.abs() / MAX_OBJECT_LOG_ERROR)
    loss = loss + OBJECT_SIZE_WEIGHT * compute_masked_mean(robust_error, on_object)
    scale_error = compute_masked_mean(object_error, on_object)
    scale_nll = compute_laplace_nll(scale_error, log_scale_error[:, 0, 0])
    return loss + UNCERTAINTY_WEIGHT * on_object.any((1, 2)) * scale_nll


def _standardize(plane: Tensor, valid: Tensor) -> Tensor:
    mean = compute_masked_mean(plane, valid)[:, None, None]
    deviation = compute_masked_mean((plane - mean).abs(), valid)[:, None, None]
    return (plane - mean) / (deviation + 1e-3 * mean + 1e-6)
