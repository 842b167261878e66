"""The exemplar method, after Baig et al.: a weighted sum of stored depth maps.

The graph (see training/exemplar/network.py) computes the sum, and superpixels then refine it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from monodepth_ros.geometry.camera import Camera
from monodepth_ros.image_proc.resize import downsample, fit_size_to_pixel_count
from monodepth_ros.methods.base import DepthEstimate
from monodepth_ros.methods.neural import NeuralMethod
from monodepth_ros.utils.arrays import FloatArray, ImageArray, IntArray

REFINED_PIXEL_COUNT = 128 * 96
SUPERPIXEL_SIDE_PX = 8
SUPERPIXEL_WEIGHT = 0.5
"""Blend weight of the superpixel's mean depth. At 1, a ground plane would become stepped."""


@dataclass(frozen=True)
class ExemplarMethod(NeuralMethod):
    def estimate(self, image: ImageArray, camera: Camera | None) -> DepthEstimate:
        coarse = super().estimate(image, camera)
        return replace(coarse, depth=refine_with_superpixels(coarse.depth, image))


def refine_with_superpixels(coarse: FloatArray, image: ImageArray) -> FloatArray:
    """Blend `coarse` with its mean in each superpixel, which sharpens object boundaries."""
    size = fit_size_to_pixel_count(image.shape[1], image.shape[0], REFINED_PIXEL_COUNT)
    labels = compute_superpixels(downsample(image, *size))
    depth = cv2.resize(coarse, size)
    areas = np.maximum(np.bincount(labels.ravel()), 1)
    means = (np.bincount(labels.ravel(), depth.ravel()) / areas).astype(np.float32)
    return cv2.addWeighted(depth, 1 - SUPERPIXEL_WEIGHT, means.take(labels), SUPERPIXEL_WEIGHT, 0)


def compute_superpixels(image: ImageArray) -> IntArray:
    """Return a positive label for each pixel, from a watershed seeded on a regular grid."""
    # OpenCV leaves the outermost pixels, and those between two basins, unlabeled.
    padded = cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    basins = np.zeros(padded.shape[:2], np.int32)
    top, left = (1 + min(SUPERPIXEL_SIDE_PX, side) // 2 for side in image.shape[:2])
    seeds = basins[top:-1:SUPERPIXEL_SIDE_PX, left:-1:SUPERPIXEL_SIDE_PX]
    seeds[:] = np.arange(1, seeds.size + 1).reshape(seeds.shape)
    basins = cv2.watershed(padded, basins)[1:-1, 1:-1].clip(0).astype(np.uint16)
    return np.where(basins > 0, basins, cv2.dilate(basins, np.ones((5, 5), np.uint8)))
