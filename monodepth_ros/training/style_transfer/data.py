"""Data for style transfer: unpaired batches, pseudo-labeled real frames and restyled images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset
from tqdm import tqdm

from monodepth_ros.datasets.base import FrameSource
from monodepth_ros.datasets.frame import Frame
from monodepth_ros.errors import MonodepthError
from monodepth_ros.image_proc.resize import compute_patch_grid, downsample, fit_size_to_pixel_count
from monodepth_ros.pipeline import Pipeline
from monodepth_ros.training.data import require_calibration
from monodepth_ros.training.neural.augmentation import AugmentationConfig, augment_sample
from monodepth_ros.training.style_transfer.networks import Generator
from monodepth_ros.training.token_budgets import TOKEN_BUDGETS
from monodepth_ros.utils.arrays import FloatArray, ImageArray

MAX_REAL_IMAGE_COUNT = 2000
MAX_FLIP_DEPTH_RATIO = 1.2
MAX_GENERATOR_PIXEL_COUNT = 100_000
"""About the input size of the largest preset, and thus the largest that a generator trains on."""

AUGMENTATION = AugmentationConfig(max_zoom=1.2, max_roll_degrees=2)


class UnpairedDataset(Dataset[list[Tensor]]):
    """Indexed by step: a real image, its focal length, its pseudo-label and an unrelated render."""

    def __init__(self, real: list[Frame], renders: list[Frame], seed: int, rank: int) -> None:
        self.real = real
        self.renders = renders
        self.seed = seed
        self.rank = rank

    def __getitem__(self, step: int) -> list[Tensor]:
        rng = np.random.default_rng([self.seed, 3, step, self.rank])
        real = self.real[rng.integers(len(self.real))].load()
        render = self.renders[rng.integers(len(self.renders))].load()
        index = rng.choice(len(TOKEN_BUDGETS), p=[b.generator_probability for b in TOKEN_BUDGETS])
        height, width = real.image.shape[:2]
        patch_grid = compute_patch_grid(width / height, TOKEN_BUDGETS[index].token_count)
        (real_view,) = augment_sample(real, patch_grid, AUGMENTATION, rng)
        (render_view,) = augment_sample(render, patch_grid, AUGMENTATION, rng)
        arrays = real_view.image, real_view.focal_length, real_view.target, render_view.image
        return [torch.from_numpy(np.stack([array])) for array in arrays]


class RestyledDataset(Dataset[list[Tensor]]):
    """`batches`, with `generator` applied to the images."""

    def __init__(self, batches: Dataset[list[Tensor]], generator: Generator) -> None:
        self.batches = batches
        self.generator = generator

    def __getitem__(self, step: int) -> list[Tensor]:
        images, *annotations = self.batches[step]
        return [self.generator.generate_uint8(images), *annotations]


@dataclass(frozen=True)
class RestyledImage:
    """An `ImageSource` that applies `generator` to the image of `frame`."""

    frame: Frame
    generator: Generator

    def load(self) -> ImageArray:
        image = self.frame.load_image()
        size = image.shape[1], image.shape[0]
        width, height = fit_size_to_pixel_count(*size, MAX_GENERATOR_PIXEL_COUNT)
        even_sized = downsample(image, width + width % 2, height + height % 2)
        (restyled,) = self.generator.generate_uint8(torch.from_numpy(even_sized)[None])
        return cv2.resize(restyled.numpy(), size)


def generate_pseudo_labels(sources: Sequence[FrameSource], teacher: Pipeline) -> list[Frame]:
    """Return evenly spaced frames with the depth of `teacher`. Measured depth is never read."""
    frames: list[Frame] = []
    for source in sources:
        source_frames = list(source)
        require_calibration(source.name, source_frames)
        frames += source_frames
    stride = max(math.ceil(len(frames) / MAX_REAL_IMAGE_COUNT), 1)
    labeled_frames = [
        replace(frame, ground_truth=depth)
        for frame in tqdm(frames[::stride], 'pseudo-labeling')
        if (depth := _predict_flip_consistent_depth(frame, teacher)) is not None
    ]
    if not labeled_frames:
        raise MonodepthError('no real image is usable: all are dark, saturated or featureless')
    return labeled_frames


def _predict_flip_consistent_depth(frame: Frame, teacher: Pipeline) -> FloatArray | None:
    """Return the geometric mean over the image and its mirror image; NaN where they disagree."""
    result = teacher.process_frame(frame)
    if result.fault:
        return None
    depth = result.estimate.depth
    flipped = teacher.method.estimate(cv2.flip(result.image, 1), result.camera).depth[:, ::-1]
    is_consistent = np.maximum(depth, flipped) <= MAX_FLIP_DEPTH_RATIO * np.minimum(depth, flipped)
    return np.where(is_consistent, np.sqrt(depth * flipped), np.float32('nan'))
