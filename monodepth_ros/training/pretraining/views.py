"""Batched geometric augmentation: virtual cameras that rotate, zoom and crop stored images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor
from torch.nn import functional

from monodepth_ros.training.neural.network import OUTPUT_PIXELS_PER_PATCH, PATCH_SIZE_PX
from monodepth_ros.training.pretraining.image_store import ImageStore

FULL_VIEW_PROBABILITY = 0.45
ROTATED_VIEW_PROBABILITY = 0.6
"""Of the zoomed views: those that pan and tilt. The others are off-center crops."""
MAX_UPSAMPLING = 1.7
ZOOM_LIMITS = (1.25, 2.5)
SMALL_ROLL_RAD = 0.08
LARGE_ROLL_RAD = 0.8
LARGE_ROLL_PROBABILITY = 0.22
ANY_ROLL_PROBABILITY = 0.04
MAX_INTERPOLATED_LOG_STEP = 0.04


@dataclass(frozen=True)
class Views:
    images: Tensor
    """(count, 3, height, width), from 0 to 1."""
    focal: Tensor
    log_depth: Tensor
    """At the network's output size, as is `auxiliary`. See `ImageStore` for both."""
    auxiliary: Tensor
    label_scale_error: Tensor

    @classmethod
    def concatenate(cls, parts: Sequence[Views]) -> Views:
        return cls(*(torch.cat([getattr(part, f.name) for part in parts]) for f in fields(cls)))


def sample_uniform(like: Tensor, low: float = 0, high: float = 1) -> Tensor:
    return torch.empty_like(like).uniform_(low, high)


def sample_views(
    draws: Sequence[tuple[ImageStore, Tensor, bool]], columns: int, rows: int
) -> Views:
    """One view, of `columns` x `rows` patches, of each drawn image.

    A draw is a store, indices into it, and whether its intrinsics are known well enough to pan.
    """
    width, height = PATCH_SIZE_PX * columns, PATCH_SIZE_PX * rows
    counts = [len(indices) for _, indices, _ in draws]
    cameras = torch.cat([_get_cameras(*draw) for draw in draws])
    homographies, focal = _sample_homographies(cameras, width, height)
    image_grid, _ = _create_grid(homographies, width, height, 2 * width, 2 * height)
    label_size = OUTPUT_PIXELS_PER_PATCH * columns, OUTPUT_PIXELS_PER_PATCH * rows
    label_grid, depth_ratio = _create_grid(homographies, width, height, *label_size)
    parts = []
    for (store, indices, _), *geometry in zip(
        draws,
        *(tensor.split(counts) for tensor in (focal, image_grid, label_grid, depth_ratio)),
        strict=True,
    ):
        parts.append(_warp_images(store, indices, *geometry))
    return Views.concatenate(parts)


def _get_cameras(store: ImageStore, indices: Tensor, can_pan: bool) -> Tensor:
    """Rows of the four intrinsics, the canvas width and `can_pan`."""
    cameras = functional.pad(store.intrinsics[indices], (0, 2), value=float(can_pan))
    cameras[:, 4] = store.images.shape[3]
    return cameras


def _warp_images(
    store: ImageStore,
    indices: Tensor,
    focal: Tensor,
    image_grid: Tensor,
    label_grid: Tensor,
    depth_ratio: Tensor,
) -> Views:
    def sample_labels(planes: Tensor, mode: str) -> Tensor:
        return functional.grid_sample(planes, label_grid, mode, 'border', False)[:, 0]

    supersampled = functional.grid_sample(
        store.images[indices].float(), image_grid, 'bilinear', 'reflection', False
    )
    stored = store.log_depth[indices][:, None].float()
    nearest, smooth = sample_labels(stored, 'nearest'), sample_labels(stored, 'bilinear')
    log_depth = torch.where((smooth - nearest).abs() < MAX_INTERPOLATED_LOG_STEP, smooth, nearest)
    auxiliary = sample_labels(store.auxiliary[indices][:, None].float(), 'bilinear')
    is_outside = label_grid.abs().amax(3) > 1
    return Views(
        functional.avg_pool2d(supersampled, 2) / 255,
        focal,
        (log_depth - depth_ratio.log()).masked_fill(is_outside, math.nan),
        auxiliary.masked_fill(is_outside, math.nan),
        store.label_scale_error[indices],
    )


def _sample_homographies(cameras: Tensor, width: int, height: int) -> tuple[Tensor, Tensor]:
    """Maps from a view's centered pixel coordinates to `grid_sample`'s, and the focal lengths."""
    fx, fy, cx, cy, canvas_width, can_pan = cameras.unbind(1)
    zero, one = torch.zeros_like(fx), torch.ones_like(fx)
    is_full = sample_uniform(fx) < FULL_VIEW_PROBABILITY
    widest_focal = torch.maximum(width * fx, height * fy)
    max_zoom = (MAX_UPSAMPLING * fx * canvas_width / widest_focal).clamp(*ZOOM_LIMITS)
    zoom = torch.where(is_full, sample_uniform(fx, 1, 1.06), max_zoom ** sample_uniform(fx))
    focal = widest_focal * zoom

    is_large_roll = sample_uniform(fx) < LARGE_ROLL_PROBABILITY
    max_roll = ~is_full * torch.where(is_large_roll, LARGE_ROLL_RAD, SMALL_ROLL_RAD)
    max_roll = torch.where(sample_uniform(fx) < ANY_ROLL_PROBABILITY, math.pi, max_roll)
    roll = max_roll * sample_uniform(fx, -1, 1)
    cos, sin = roll.cos(), roll.sin()

    # The view's center, in tangents from the stored optical axis, keeps it inside where possible.
    extent_x = (cos.abs() * width + sin.abs() * height) / focal
    extent_y = (sin.abs() * width + cos.abs() * height) / focal
    x = (0.5 - cx) / fx + (1 / fx - extent_x).relu() * sample_uniform(fx, -0.5, 0.5)
    y = (0.5 - cy) / fy + (1 / fy - extent_y).relu() * sample_uniform(fx, -0.4, 0.4)
    is_panned = ~is_full & (sample_uniform(fx) < ROTATED_VIEW_PROBABILITY * can_pan)
    yaw, pitch = 0.8 * is_panned * x.atan(), 0.8 * is_panned * y.atan()
    mirror = torch.where(sample_uniform(fx) < 0.5, -1, 1)

    def stack_rows(*rows: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        return torch.stack([entry for row in rows for entry in row], 1).unflatten(1, (3, 3))

    to_ray = stack_rows(
        (mirror * cos / focal, -sin / focal, ~is_panned * x),
        (mirror * sin / focal, cos / focal, ~is_panned * y),
        (zero, zero, one),
    )
    tilt = stack_rows(
        (one, zero, zero), (zero, pitch.cos(), pitch.sin()), (zero, -pitch.sin(), pitch.cos())
    )
    pan = stack_rows((yaw.cos(), zero, yaw.sin()), (zero, one, zero), (-yaw.sin(), zero, yaw.cos()))
    to_canvas = stack_rows(
        (2 * fx, zero, 2 * cx - 1), (zero, 2 * fy, 2 * cy - 1), (zero, zero, one)
    )
    return to_canvas @ pan @ tilt @ to_ray, focal


def _create_grid(
    homographies: Tensor, width: int, height: int, column_count: int, row_count: int
) -> tuple[Tensor, Tensor]:
    """The sampling grid, and each ray's stored depth divided by its depth in the view."""
    u, v = (
        ((torch.arange(count, device=homographies.device) + 0.5) / count - 0.5) * side
        for count, side in ((column_count, width), (row_count, height))
    )
    along_u, along_v, center = homographies[:, None, None].unbind(4)
    points = (along_u * u[:, None] + center) + along_v * v[:, None, None]
    depth_ratio = points[..., 2:].clamp(min=1e-3)
    return points[..., :2] / depth_ratio, depth_ratio[..., 0]
