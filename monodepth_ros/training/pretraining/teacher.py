"""The teacher network, and the pseudo-labels that it gives real images."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from monodepth_ros.training.distributed import autocast
from monodepth_ros.training.neural.losses import compute_masked_mean
from monodepth_ros.training.neural.network import (
    PATCH_SIZE_PX,
    Architecture,
    DepthNetwork,
    RawPlane,
    compute_log_zoom,
)
from monodepth_ros.training.pretraining.image_store import ImageStore, LabelSource, resize_planes

LOG_ZOOM_LIMITS = (-0.45, 0.7)
LOG_ZOOM_GAIN = 0.3
BATCH_SIZE = 64
MIN_SKY_LOGIT = 1.5
MAX_SURFACE_LOGIT = -1.0
"""Pixels that are neither sky nor surface get no depth label, unless beyond `FAR_DEPTH_M`."""
FAR_DEPTH_M = 25.0
MIN_PHOTOGRAPH_SCALE_ERROR = 0.12
MEASURED_SCALE_ERROR = 0.05
"""The student memorizes the few measured scenes, so its residual there understates its error."""
MEASUREMENT_OUTLIER_LOG_ERROR = 0.15
CORRECTION_CELL_PX = 7


class Teacher(DepthNetwork):
    """Also estimates the focal length, which photographs lack."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        width = 2 * architecture.width
        self.zoom_head = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 256), nn.GELU(), nn.Linear(256, 1)
        )

    def estimate_log_zoom(self, features: list[Tensor]) -> Tensor:
        pooled = torch.cat([features[-1][:, 0], features[-2][:, 1:].mean(1)], dim=1)
        return LOG_ZOOM_GAIN * self.zoom_head(pooled)[:, 0].float()


@torch.no_grad()
def generate_pseudo_labels(store: ImageStore, teacher: Teacher) -> None:
    """Replace the labels of `store`, and the assumed focal length of photographs."""
    is_photograph = store.label_source is LabelSource.PHOTOGRAPH
    shape = store.log_depth.shape[1:]
    token_count = math.prod(shape) // PATCH_SIZE_PX**2
    for indices, images, focal in store.iterate_whole_images(token_count, BATCH_SIZE):
        with autocast(images.device):
            features = teacher.encoder(images)
            if is_photograph:
                log_zoom = teacher.estimate_log_zoom(features).clamp(*LOG_ZOOM_LIMITS)
                focal_ratio = (log_zoom - compute_log_zoom(images, focal)).exp()
                store.intrinsics[indices, :2] *= focal_ratio[:, None]
                focal = focal * focal_ratio
            planes = teacher.decode(features, images, focal)
        log_depth = resize_planes(planes[:, RawPlane.LOG_DEPTH], shape)
        sky_logit = resize_planes(planes[:, RawPlane.SKY_LOGIT], shape)
        ground_logit = resize_planes(planes[:, RawPlane.GROUND_LOGIT], store.auxiliary.shape[1:])
        ground = ground_logit.sigmoid().half()
        if is_photograph:
            is_ambiguous = (sky_logit > MAX_SURFACE_LOGIT) & (log_depth < math.log(FAR_DEPTH_M))
            log_depth = log_depth.masked_fill(is_ambiguous, math.nan)
            log_depth = log_depth.masked_fill(sky_logit > MIN_SKY_LOGIT, math.inf)
            scale_error = planes[:, RawPlane.LOG_SCALE_ERROR, 0, 0].exp()
            store.label_scale_error[indices] = scale_error.clamp(min=MIN_PHOTOGRAPH_SCALE_ERROR)
        else:
            log_depth = correct_low_frequencies(log_depth, store.log_depth[indices].float())
            ground = torch.where(store.auxiliary[indices].isnan(), ground, store.auxiliary[indices])
            store.label_scale_error[indices] = MEASURED_SCALE_ERROR
        store.log_depth[indices] = log_depth.half()
        store.auxiliary[indices] = ground


def correct_low_frequencies(predicted: Tensor, measured: Tensor) -> Tensor:
    """Combine the dense, sharp log depth of the teacher with the accuracy of a noisy sensor."""
    valid = measured.isfinite()
    residual = torch.where(valid, measured - predicted, 0)
    offset = compute_masked_mean(residual, valid)[:, None, None]
    residual = residual - offset
    weights = valid / (1 + (residual / MEASUREMENT_OUTLIER_LOG_ERROR) ** 4)
    sums = functional.avg_pool2d(torch.stack([residual * weights, weights], 1), CORRECTION_CELL_PX)
    for _ in range(2):
        sums = functional.avg_pool2d(sums, 5, 1, 2)
    prior_weight = 0.05 * weights.mean((1, 2), keepdim=True) + 1e-6
    correction = resize_planes(sums[:, 0] / (sums[:, 1] + prior_weight), predicted.shape[1:])
    return predicted + offset + correction
