"""The frozen encoder's features of a recording, computed once and cached with the labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from monodepth_ros.datasets.frame import Frame, Sample
from monodepth_ros.geometry.projection import normalize_pixel_coordinates
from monodepth_ros.scale.alignment import MIN_MEASUREMENT_COUNT
from monodepth_ros.training.neural.network import DepthNetwork, RawPlane
from monodepth_ros.training.neural.packaging import create_torch_pipeline

MAX_DEPTH_M = 80.0
MAX_ENCODED_FRAME_COUNT = 300
MAX_MEASUREMENT_COUNT = 2000
MEASUREMENT_RADIUS_FRACTION = 0.02
"""Pixels within this fraction of the image width of a measurement count as measured."""

VALIDATION_PRESET = 'balanced'
EXTRA_PRESETS = ('fast', None, None, 'fast', None, 'accurate', None, None)
"""A second preset for successive frames, because all presets share the head."""


@dataclass(frozen=True)
class EncodedView:
    """One frame at one preset. Coordinates are normalized to [0, 1]."""

    preset: str
    image: Tensor
    focal_length: Tensor
    features: list[Tensor]
    initial_planes: Tensor
    """The raw planes of the initial network."""

    coordinates: Tensor
    log_depths: Tensor
    """One measurement per row of `coordinates`; empty if the frame has only ordinal labels."""

    is_unmeasured: Tensor
    """Per output pixel."""

    pairs: Tensor
    """Rows of (x1, y1, x2, y2, order)."""

    @property
    def has_depth(self) -> bool:
        return len(self.log_depths) > 0

    def decode(self, network: DepthNetwork) -> Tensor:
        """Return the raw planes that the head of `network` predicts."""
        features = [layer.float() for layer in self.features]
        return network.decode(features, self.image, self.focal_length)[0]

    def compute_log_errors(self, planes: Tensor) -> Tensor:
        """Return log(predicted / measured) for each measurement."""
        predicted = sample_log_depth(planes, self.coordinates)
        return predicted - self.log_depths


def sample_log_depth(planes: Tensor, coordinates: Tensor) -> Tensor:
    """Interpolate log depth at `coordinates`, which have x and y in the last axis."""
    sampled = functional.grid_sample(
        planes[None, None, RawPlane.LOG_DEPTH],
        2 * coordinates.reshape(1, 1, -1, 2) - 1,
        padding_mode='border',
        align_corners=False,
    )
    return sampled.reshape(coordinates.shape[:-1])


@torch.no_grad()
def encode_frames(frames: Sequence[Frame], network: DepthNetwork) -> list[list[EncodedView]]:
    """Return the views of each usable frame, thinning those without ordinal labels."""
    stride = math.ceil(len(frames) / MAX_ENCODED_FRAME_COUNT)
    frames = [frame for i, frame in enumerate(frames) if frame.has_labels or i % stride == 0]
    encoder = _ViewEncoder(network)
    encoded_frames = []
    for index, frame in enumerate(tqdm(frames, 'encoding')):
        sample = frame.load()
        presets = VALIDATION_PRESET, EXTRA_PRESETS[index % len(EXTRA_PRESETS)]
        views = [encoder.encode_view(sample, preset) for preset in presets if preset]
        if views[0]:
            encoded_frames.append([view for view in views if view])
    return encoded_frames


class _ViewEncoder(torch.nn.Module):
    """Records the network's tensors inside a pipeline, whose preprocessing it thus reuses."""

    def __init__(self, network: DepthNetwork) -> None:
        super().__init__()
        self.network = network
        self._recorded: tuple[Tensor, Tensor, list[Tensor], Tensor]

    def forward(self, image: Tensor, focal_length: Tensor) -> Tensor:
        features = self.network.encoder(image)
        planes = self.network.decode(features, image, focal_length)
        self._recorded = image, focal_length, [layer.half() for layer in features], planes[0]
        return self.network.estimate(planes)

    def encode_view(self, sample: Sample, preset: str) -> EncodedView | None:
        """Return None if the image is invalid or has no usable label."""
        if create_torch_pipeline(self, preset).process_sample(sample).fault:
            return None
        image, focal_length, features, planes = self._recorded
        coordinates, log_depths, is_unmeasured = _sample_measurements(sample, planes.shape[1:])
        pairs = np.empty((0, 5))
        if labels := sample.labels:
            pairs = np.column_stack([labels.points.reshape(-1, 4), labels.orders])
        if not (len(log_depths) or len(pairs)):
            return None
        return EncodedView(
            preset,
            image,
            focal_length,
            features,
            planes,
            coordinates.to(planes),
            log_depths.to(planes),
            is_unmeasured.to(planes.device),
            torch.from_numpy(pairs).to(planes),
        )


def _sample_measurements(sample: Sample, shape: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """Return coordinates, their log depths, and the mask of unmeasured pixels with `shape`."""
    depth = sample.ground_truth
    if depth is None or np.count_nonzero(depth <= MAX_DEPTH_M) < MIN_MEASUREMENT_COUNT:
        return torch.empty(0, 2), torch.empty(0), torch.ones(*shape, dtype=torch.bool)
    is_measured = depth <= MAX_DEPTH_M
    pixels = np.argwhere(is_measured)
    count = min(len(pixels), MAX_MEASUREMENT_COUNT)
    pixels = np.random.default_rng(0).choice(pixels, count, replace=False)
    coordinates = normalize_pixel_coordinates(pixels[:, ::-1], depth.shape[::-1])
    kernel_side = 1 + 2 * math.ceil(MEASUREMENT_RADIUS_FRACTION * depth.shape[1])
    is_covered = cv2.dilate(is_measured.view(np.uint8), np.ones((kernel_side,) * 2, np.uint8))
    is_unmeasured = cv2.resize(is_covered, (shape[1], shape[0])) == 0
    return (
        torch.from_numpy(coordinates),
        torch.from_numpy(np.log(depth[tuple(pixels.T)])),
        torch.from_numpy(is_unmeasured),
    )
