"""Batched photometric augmentation: exposure, blur, noise, projector dots and masked regions."""

from __future__ import annotations

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from monodepth_ros.training.pretraining.views import Views

BLUR_RADIUS_PX = 4


def apply_sensor_effects(views: Views) -> Views:
    """Vary every image's colors, then give each rarer effect to a random fraction of the batch."""
    images = _jitter_colors(views.images)
    for effect, fraction in (
        (_blur, 0.14),
        (_vignette, 0.08),
        (_underexpose, 0.07),
        (_overexpose, 0.04),
        (_add_projector_dots, 0.035),
        (_add_noise, 0.2),
    ):
        selected = _select_images(images, fraction)
        images[selected] = effect(images[selected])
    selected = _select_images(images, 0.2)
    is_masked = torch.zeros_like(images[:, :1], dtype=torch.bool)
    is_masked[selected] = _sample_masks(images[selected])
    fill = (_sample_levels(images, -1.5, 1.5)).clamp(0, 1)
    images = torch.where(is_masked, fill, images.clamp_(0, 1))
    is_unlabeled = functional.interpolate(is_masked.float(), views.log_depth.shape[1:])[:, 0] > 0
    return replace(
        views,
        images=images,
        log_depth=views.log_depth.masked_fill(is_unlabeled, math.nan),
        auxiliary=views.auxiliary.masked_fill(is_unlabeled, math.nan),
    )


def _select_images(images: Tensor, fraction: float) -> Tensor:
    return torch.randperm(len(images), device=images.device)[: math.ceil(fraction * len(images))]


def _sample_levels(images: Tensor, low: float, high: float, channel_count: int = 1) -> Tensor:
    """One uniform value for each image, shaped to broadcast over it."""
    return images.new_empty(len(images), channel_count, 1, 1).uniform_(low, high)


def _create_coordinates(images: Tensor) -> tuple[Tensor, Tensor]:
    v, u = (torch.linspace(-1, 1, side, device=images.device) for side in images.shape[2:])
    return u, v[:, None]


def _jitter_colors(images: Tensor) -> Tensor:
    strength = _sample_levels(images, 0, 1) < 0.8
    is_color = _sample_levels(images, 0, 1) > 0.07
    images = images * (1 + strength * _sample_levels(images, -0.12, 0.12, 3))
    saturation = is_color * (1 + strength * _sample_levels(images, -0.45, 0.4))
    images = images.mean(1, keepdim=True).lerp(images, saturation).clamp_(min=1e-4)
    gamma = (strength * _sample_levels(images, -0.35, 0.35)).exp()
    return images.pow_(gamma).mul_((strength * _sample_levels(images, -0.4, 0.3)).exp())


def _blur(images: Tensor) -> Tensor:
    """An oriented Gaussian, which covers both motion blur and defocus."""
    u = torch.arange(-BLUR_RADIUS_PX, BLUR_RADIUS_PX + 1, device=images.device)
    v, angle = u[:, None], _sample_levels(images, 0, math.pi)
    major = (u * angle.cos() + v * angle.sin()) / _sample_levels(images, 0.5, 2.6)
    minor = (u * angle.sin() - v * angle.cos()) / _sample_levels(images, 0.35, 0.9)
    kernels = (-(major**2 + minor**2) / 2).flatten(1).softmax(1).view_as(major)
    padded = functional.pad(images, (BLUR_RADIUS_PX,) * 4, 'replicate')
    blurred = functional.conv2d(padded.transpose(0, 1).contiguous(), kernels, groups=len(images))
    return blurred.transpose(0, 1)


def _vignette(images: Tensor) -> Tensor:
    u, v = _create_coordinates(images)
    return images * (1 - _sample_levels(images, 0.1, 0.4) * (u**2 + v**2))


def _underexpose(images: Tensor) -> Tensor:
    return images * _sample_levels(images, 0.15, 0.6)


def _overexpose(images: Tensor) -> Tensor:
    return images * _sample_levels(images, 1.3, 2.2)


def _add_noise(images: Tensor) -> Tensor:
    return images + torch.randn_like(images) * _sample_levels(images, 0, 0.03)


def _add_projector_dots(images: Tensor) -> Tensor:
    """A gray infrared image with the pattern of an active stereo camera."""
    gray = images.mean(1, keepdim=True)
    dots = (torch.rand_like(gray) < _sample_levels(gray, 0.003, 0.05)).float()
    halos = functional.avg_pool2d(dots, 3, 1, 1) * _sample_levels(gray, 0, 2.5)
    lit = gray * _sample_levels(gray, 0.4, 1) + halos + dots * _sample_levels(gray, 0.05, 0.5)
    return lit.expand_as(images)


def _sample_masks(images: Tensor) -> Tensor:
    """A lens circle, letterbox bars, a thin frame, or part of the robot at the bottom edge."""
    u, v = _create_coordinates(images)
    circle = u**2 + v**2 > _sample_levels(images, 0.9, 1.8)
    bars = (u.abs() > _sample_levels(images, 0.7, 1.3)) | (
        v.abs() > _sample_levels(images, 0.7, 1.3)
    )
    frame = (u.abs() > 0.978) | (v.abs() > 0.975)
    robot = (u - _sample_levels(images, -1, 1)).abs() < _sample_levels(images, 0.15, 1)
    robot = robot & (v > _sample_levels(images, 0.4, 0.9))
    choice = _sample_levels(images, 0, 1)
    outline = torch.where(choice < 0.15, circle, torch.where(choice < 0.35, bars, frame))
    return torch.where(choice < 0.7, outline, robot)
