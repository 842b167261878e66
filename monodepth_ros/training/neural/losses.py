"""Training losses on log depth. Unlabeled pixels, and images without labels, contribute nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from monodepth_ros.training.neural.network import RawPlane

SCALE_WEIGHT = 0.5
GRADIENT_WEIGHT = 0.5
UNCERTAINTY_WEIGHT = 0.03
SKY_WEIGHT = 0.3
GROUND_WEIGHT = 0.15
SKY_DEPTH_WEIGHT = 0.05
PSEUDO_LABEL_WEIGHT = 0.2
GRADIENT_STRIDES = (1, 2, 4, 8)
MAX_INLIER_LOG_ERROR = 0.5
"""Labels farther than this from an image's median log error do not affect its scale term."""
MIN_SKY_LOG_DEPTH = math.log(100)
"""Sky that the classifier misses is trained to be at least this far away."""
MAX_SMALL_OBJECT_WIDTH_PX = 21
MIN_SMALL_OBJECT_LOG_STEP = 0.03
RANKING_MARGIN = 0.05
"""In log depth. A pair that is correctly ordered by much more than this has no loss."""


def depth_loss(
    output: Tensor,
    target: Tensor,
    measured: Tensor | bool = True,
    label_scale_error: Tensor | float = 0.0,
) -> Tensor:
    """Shape, scale, gradient and sky terms, and the likelihood of the predicted error.

    A target that is not `measured` is a pseudo-label: it constrains the shape only weakly.
    `label_scale_error` is the error of the target's own scale, which the prediction must include.
    """
    log_depth, log_error, sky_logit, *optional = output.unbind(1)
    valid = target.isfinite()
    is_sky = target.isposinf()
    error = _compute_log_error(log_depth, target)
    median = error.detach().masked_fill(~valid, math.nan).flatten(1).nanmedian(1).values
    is_inlier = valid & ((error - median[:, None, None]).abs() < MAX_INLIER_LOG_ERROR)
    scale_error = compute_masked_mean(error, is_inlier)
    residual = error - scale_error[:, None, None]
    shape_loss = compute_masked_mean(residual.abs(), valid)
    gradient_loss = compute_gradient_error(error, valid, GRADIENT_STRIDES)
    nll = compute_masked_mean(
        compute_laplace_nll(residual if optional else error, log_error), valid
    )
    if optional:
        total_scale_error = (scale_error.detach() ** 2 + label_scale_error**2).sqrt()
        log_scale_error = output[:, RawPlane.LOG_SCALE_ERROR, 0, 0]
        nll = nll + valid.any((1, 2)) * compute_laplace_nll(total_scale_error, log_scale_error)
    sky_loss = functional.binary_cross_entropy_with_logits(
        sky_logit, is_sky.float(), reduction='none'
    )
    label_weight = PSEUDO_LABEL_WEIGHT + (1 - PSEUDO_LABEL_WEIGHT) * measured
    return (
        label_weight * (shape_loss + GRADIENT_WEIGHT * gradient_loss)
        + SKY_WEIGHT * compute_masked_mean(sky_loss, valid | is_sky)
        + SKY_DEPTH_WEIGHT * compute_masked_mean((MIN_SKY_LOG_DEPTH - log_depth).relu(), is_sky)
        + SCALE_WEIGHT * scale_error.abs()
        + UNCERTAINTY_WEIGHT * measured * nll
    ).mean()


def ground_loss(output: Tensor, probability: Tensor) -> Tensor:
    """Cross entropy of the ground mask. `probability` is NaN where it is unlabeled."""
    losses = functional.binary_cross_entropy_with_logits(
        output[:, RawPlane.GROUND_LOGIT], probability.nan_to_num(), reduction='none'
    )
    return GROUND_WEIGHT * compute_masked_mean(losses, probability.isfinite()).mean()


def ranking_loss(log_depth: Tensor, pairs: Tensor) -> Tensor:
    """`pairs` is (images, rows, 5): two normalized points and their order, or NaN padding."""
    orders = pairs[..., 4]
    grid = 2 * pairs[..., :4].nan_to_num().unflatten(2, (2, 2)) - 1
    sampled = functional.grid_sample(
        log_depth[:, None], grid, padding_mode='border', align_corners=False
    )
    differences = sampled[:, 0, :, 0] - sampled[:, 0, :, 1]
    violations = -orders.nan_to_num() * differences / RANKING_MARGIN
    order_losses = RANKING_MARGIN * functional.softplus(violations)
    tie_losses = (differences.abs() - RANKING_MARGIN).relu() / 2
    losses = torch.where(orders == 0, tie_losses, order_losses)
    return compute_masked_mean(losses[..., None], orders.isfinite()[..., None]).mean()


def small_object_loss(log_depth: Tensor, target: Tensor) -> Tensor:
    """The error of narrow objects relative to their surroundings, which an area mean neglects."""
    width = MAX_SMALL_OBJECT_WIDTH_PX

    def dilate(plane: Tensor, rows: int, columns: int) -> Tensor:
        return functional.max_pool2d(plane, (rows, columns), 1, (rows // 2, columns // 2))

    def blur_rows(plane: Tensor) -> Tensor:
        return functional.avg_pool1d(plane, 2 * width + 1, 1, width)

    valid = target.isfinite()
    error = _compute_log_error(log_depth, target)
    finite_target = target.nan_to_num(-MIN_SKY_LOG_DEPTH, MIN_SKY_LOG_DEPTH)
    background = -dilate(-dilate(finite_target, 1, width), 1, width)  # morphological closing
    is_small = (valid & (background - target > MIN_SMALL_OBJECT_LOG_STEP)).float()
    weights = (is_small + dilate(is_small, 3, 5) / 2) * valid
    surrounding_error = blur_rows(error) / blur_rows(valid.float()).clamp(min=1e-3)
    # Normalizing by the root of the objects' area gives a single box a large weight.
    normalizer = ((weights.sum((1, 2)) + 50) * valid.sum((1, 2))).sqrt().clamp(min=1) / 4
    return (((error - surrounding_error).abs() * weights).sum((1, 2)) / normalizer).mean()


def compute_laplace_nll(error: Tensor, log_expected_error: Tensor) -> Tensor:
    """Negative log likelihood. Only `log_expected_error` receives a gradient."""
    return error.detach().abs() * (-log_expected_error).exp() + log_expected_error


def compute_gradient_error(error: Tensor, valid: Tensor, strides: Sequence[int]) -> Tensor:
    """The mean absolute gradient of `error` in each image, summed over both axes and `strides`."""
    total = torch.zeros_like(error[:, 0, 0])
    for stride in strides:
        plane = error[:, ::stride, ::stride]
        mask = valid[:, ::stride, ::stride]
        along_v = compute_masked_mean(plane.diff(dim=1).abs(), mask[:, 1:] & mask[:, :-1])
        along_u = compute_masked_mean(plane.diff(dim=2).abs(), mask[..., 1:] & mask[..., :-1])
        total = total + (along_v + along_u)
    return total


def compute_masked_mean(values: Tensor, valid: Tensor) -> Tensor:
    """One mean per image; 0 for an image without valid pixels."""
    return (values * valid).sum((1, 2)) / valid.sum((1, 2)).clamp(min=1)


def _compute_log_error(log_depth: Tensor, target: Tensor) -> Tensor:
    return torch.where(target.isfinite(), log_depth - target.nan_to_num(0, 0, 0), 0)
