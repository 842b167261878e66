"""Resizing of images and depth images, and the patch grid of a network's input."""

from __future__ import annotations

import math

import cv2
import numpy as np

from monodepth_ros.utils.arrays import FloatArray, ImageArray

MAX_GROUND_TRUTH_PIXEL_COUNT = 480_000
"""Covers NYU and KITTI at full resolution. Denser ground truth only slows evaluation."""

OVERSAMPLING_FACTOR = 3
"""Input pixels per output pixel of `downsample`, beyond which the result barely changes."""


def fit_size_to_pixel_count(width: int, height: int, max_pixel_count: float) -> tuple[int, int]:
    """Scale a size down to about `max_pixel_count`, keeping its aspect ratio."""
    scale = min(math.sqrt(max_pixel_count / (width * height)), 1)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def resize_depth(depth: FloatArray, size: tuple[int, int]) -> FloatArray:
    """Resize bilinearly, but by nearest neighbor next to NaN or infinite pixels."""
    if depth.shape[::-1] == size:
        return depth
    bilinear = cv2.resize(depth, size, interpolation=cv2.INTER_LINEAR)
    if np.isfinite(depth).all():
        return bilinear
    nearest = cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.copyTo(bilinear, np.isfinite(bilinear).view(np.uint8), nearest)


def subsample_ground_truth(depth: FloatArray) -> FloatArray:
    """Subsample `depth` uniformly if it exceeds MAX_GROUND_TRUTH_PIXEL_COUNT."""
    size = fit_size_to_pixel_count(depth.shape[1], depth.shape[0], MAX_GROUND_TRUTH_PIXEL_COUNT)
    if size == depth.shape[::-1]:
        return depth
    return cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)


def compute_patch_grid(aspect_ratio: float, token_count: int) -> tuple[int, int]:
    """Return the columns and rows of a grid of about `token_count` patches with `aspect_ratio`.

    The short side is rounded first, so the long side is within half a patch of the exact ratio.
    """
    elongation = max(aspect_ratio, 1 / aspect_ratio)
    short_side = max(round(math.sqrt(token_count / elongation)), 1)
    long_side = min(round(short_side * elongation), 2 * token_count)
    return (long_side, short_side) if aspect_ratio >= 1 else (short_side, long_side)


def downsample(image: ImageArray, width: int, height: int) -> ImageArray:
    """Resize with 2x2 supersampling: little aliasing, at a cost independent of the input size."""
    doubled = cv2.resize(image, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(doubled, (width, height), interpolation=cv2.INTER_AREA)
