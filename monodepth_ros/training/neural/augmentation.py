"""Training augmentation: virtual cameras, photometric changes and cue removal.

A virtual camera has the source camera's optical center, with other intrinsics and a rotation. One
homography therefore warps the image, and depth stays exact when measured along the new axis.
"""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from monodepth_ros.datasets.frame import PointPairs, Sample
from monodepth_ros.errors import MonodepthError
from monodepth_ros.evaluation.segmentation import segment_image
from monodepth_ros.geometry.camera import ASSUMED_FOV_DEGREES, Camera
from monodepth_ros.geometry.projection import (
    denormalize_pixel_coordinates,
    normalize_pixel_coordinates,
)
from monodepth_ros.image_proc.cue_removal import CUES, remove_cue
from monodepth_ros.image_proc.resize import downsample
from monodepth_ros.training.config import NeuralRecipe
from monodepth_ros.training.neural.network import OUTPUT_PIXELS_PER_PATCH, PATCH_SIZE_PX
from monodepth_ros.utils.arrays import FloatArray, ImageArray
from monodepth_ros.utils.text_files import read_text

FULL_FRAME_PROBABILITY = 0.45
LARGE_ROLL_PROBABILITY = 0.2
OFF_CENTER_CROP_PROBABILITY = 0.25
"""Probability that a zoomed view shifts the principal point, instead of pitching and yawing."""

MAX_UPSAMPLING_FACTOR = 1.25
MAX_CUE_REPORT_BYTES = 1 << 20
MISSING_DEPTH = np.full((1, 1), np.nan, np.float32)
EMPTY_POINT_PAIRS = PointPairs(np.empty((0, 2, 2)), np.empty(0, int))
LUT_INPUT_LEVELS = np.linspace(0, 1, 256)[:, None, None]


@dataclass(frozen=True)
class AugmentationConfig:
    """Limits of the virtual cameras."""

    max_zoom: float
    max_roll_degrees: float


@dataclass(frozen=True)
class AugmentedSample:
    image: ImageArray
    focal_length: np.float32
    target: FloatArray
    """Log depth in meters: NaN without a measurement, +Inf for sky."""

    point_pairs: PointPairs


def augment_sample(
    sample: Sample,
    patch_grid: tuple[int, int],
    config: AugmentationConfig,
    rng: np.random.Generator,
    view_count: int = 1,
) -> list[AugmentedSample]:
    """Rectify `sample` and return `view_count` random virtual views of it."""
    rectifier = sample.rectifier
    camera = rectifier.camera or Camera.from_fov(*rectifier.size, ASSUMED_FOV_DEGREES)
    image = rectifier.rectify_image(sample.image)
    depth = MISSING_DEPTH if sample.ground_truth is None else sample.ground_truth
    pairs = sample.labels or EMPTY_POINT_PAIRS
    return [
        sample_virtual_view(image, depth, camera, patch_grid, config, rng, pairs)
        for _ in range(view_count)
    ]


def sample_virtual_view(
    image: ImageArray,
    depth: FloatArray,
    camera: Camera,
    patch_grid: tuple[int, int],
    config: AugmentationConfig,
    rng: np.random.Generator,
    pairs: PointPairs = EMPTY_POINT_PAIRS,
) -> AugmentedSample:
    """Warp to a random virtual camera of `patch_grid` (columns, rows), and flip at random."""
    columns, rows = patch_grid
    width, height = columns * PATCH_SIZE_PX, rows * PATCH_SIZE_PX
    virtual_camera, rotation = _sample_virtual_camera(camera, (width, height), config, rng)
    supersampled = _warp(image, camera, virtual_camera.resized(2 * width, 2 * height), rotation)
    image = downsample(supersampled, width, height)
    target_camera = virtual_camera.resized(
        columns * OUTPUT_PIXELS_PER_PATCH, rows * OUTPUT_PIXELS_PER_PATCH
    )
    depth = warp_depth(depth, camera, target_camera, rotation)
    points = _warp_points(pairs.points, camera, virtual_camera, rotation)
    if rng.random() < 0.5:
        image = image[:, ::-1]
        depth = depth[:, ::-1]
        points = points * (-1, 1) + (1, 0)
    pairs = replace(pairs, points=points).filter_in_image()
    return AugmentedSample(image, np.float32(virtual_camera.focal_length), np.log(depth), pairs)


def warp_depth(
    depth: FloatArray, camera: Camera, virtual_camera: Camera, rotation: FloatArray
) -> FloatArray:
    """`rotation` maps directions from the optical frame of `virtual_camera` to that of `camera`."""
    u, v = np.arange(virtual_camera.width), np.arange(virtual_camera.height)[:, None]
    x, y, _ = virtual_camera.unproject(u, v, 1)
    source_z = rotation[2, 0] * x + rotation[2, 1] * y + rotation[2, 2]
    source_z[source_z <= 0] = np.nan
    return _warp(depth, camera, virtual_camera, rotation) / source_z.astype(np.float32)


def _warp_points(
    points: FloatArray, camera: Camera, virtual_camera: Camera, rotation: FloatArray
) -> FloatArray:
    """`points` and the result are in normalized image coordinates; NaN is behind the camera."""
    pixels = denormalize_pixel_coordinates(points, camera.size)
    homogeneous = np.dstack([pixels, np.ones(points.shape[:2])])
    warped = homogeneous @ (virtual_camera.matrix @ rotation.T @ np.linalg.inv(camera.matrix)).T
    z = np.where(warped[..., 2:] > 0, warped[..., 2:], np.nan)
    return normalize_pixel_coordinates(warped[..., :2] / z, virtual_camera.size)


def _warp(
    source: FloatArray, camera: Camera, virtual_camera: Camera, rotation: FloatArray
) -> FloatArray:
    """Color is interpolated and reflected at the border; depth is nearest-neighbor, NaN outside."""
    source_matrix = camera.resized(*source.shape[1::-1]).matrix
    is_depth = source.ndim == 2
    return cv2.warpPerspective(
        source,
        source_matrix @ rotation @ np.linalg.inv(virtual_camera.matrix),
        virtual_camera.size,
        flags=(cv2.INTER_NEAREST if is_depth else cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_CONSTANT if is_depth else cv2.BORDER_REFLECT,
        borderValue=[math.nan if is_depth else 0],
    )


def _sample_virtual_camera(
    camera: Camera, size: tuple[int, int], config: AugmentationConfig, rng: np.random.Generator
) -> tuple[Camera, FloatArray]:
    """Return the intrinsics and the rotation of a view of `size` inside `camera`'s image."""
    # The inverse focal length at which the view just fits in the source image.
    tangent_per_px = min(camera.width / camera.fx / size[0], camera.height / camera.fy / size[1])
    max_sharp_zoom = MAX_UPSAMPLING_FACTOR * camera.focal_length * tangent_per_px
    is_full_frame = rng.random() < FULL_FRAME_PROBABILITY
    if is_full_frame:
        zoom = min(rng.uniform(1, 1.07), config.max_zoom)
        roll = 0.0
    else:
        zoom = max(min(config.max_zoom, max_sharp_zoom), 1) ** rng.random()
        is_large_roll = rng.random() < LARGE_ROLL_PROBABILITY / (1 - FULL_FRAME_PROBABILITY)
        roll_factor = 1 if is_large_roll else 0.12
        roll = math.radians(rng.uniform(-1, 1) * config.max_roll_degrees * roll_factor)
    focal_length = zoom / tangent_per_px
    roll_matrix = Rotation.from_euler('z', roll).as_matrix()
    # The center and the half extents are on the source camera's z = 1 plane.
    *center, _ = camera.unproject((camera.width - 1) / 2, (camera.height - 1) / 2, 1)
    source_extent = np.array([camera.width / camera.fx, camera.height / camera.fy]) / 2
    view_extent = np.minimum(np.abs(roll_matrix[:2, :2]) @ size / (2 * focal_length), source_extent)
    offset_fraction = rng.uniform(-1, 1, 2)
    intrinsics = Camera.from_focal_length(*size, focal_length)
    if is_full_frame or rng.random() < OFF_CENTER_CROP_PROBABILITY:
        view_center = center + offset_fraction * (source_extent - view_extent)
        x, y = focal_length * roll_matrix[:2, :2].T @ view_center
        return replace(intrinsics, cx=intrinsics.cx - x, cy=intrinsics.cy - y), roll_matrix
    max_angles = np.arctan(source_extent) - np.arctan(view_extent)
    yaw, pitch = np.arctan(center) + offset_fraction * max_angles
    return intrinsics, Rotation.from_euler('YX', (yaw, -pitch)).as_matrix() @ roll_matrix


def augment_photometric(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Randomize exposure, white balance, saturation, motion blur, noise and an image border."""
    image = image.copy()
    if rng.random() < 0.85:
        saturation = 0 if rng.random() < 0.06 else rng.uniform(0.6, 1.4)
        white_balance = rng.uniform(0.88, 1.12, 3) if saturation else np.ones(3)
        gamma = rng.uniform(0.7, 1.4)
        exposure = rng.uniform(0.7, 1.3)
        tone_curves = LUT_INPUT_LEVELS**gamma * exposure * white_balance
        image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) / 3)
        image = cv2.LUT(image, np.clip(tone_curves * 255 + 0.5, 0, 255).astype(np.uint8))
    if rng.random() < 0.15:
        blur_kernel = np.zeros((7, 7), np.float32)
        x, y = rng.integers(-3, 4, 2).tolist()
        cv2.line(blur_kernel, (3 - x, 3 - y), (3 + x, 3 + y), [1])
        image = cv2.filter2D(image, -1, blur_kernel / blur_kernel.sum())
    if rng.random() < 0.2:
        noise = rng.uniform(0, 8) * rng.standard_normal(image.shape, np.float32)
        image = cv2.add(image, noise, dtype=cv2.CV_8U)
    if rng.random() < 0.12:
        # Some datasets have a border on every image. Unless zoomed views have one too, the
        # network learns it as a depth cue.
        gray_level = 255.0 if rng.random() < 0.7 else 0.0
        cv2.rectangle(image, (0, 0), (image.shape[1] - 1, image.shape[0] - 1), [gray_level] * 3, 4)
    return image


@dataclass(frozen=True)
class CueRemoval:
    """Removes at most one visual cue from each training image."""

    probabilities: dict[str, float]

    @classmethod
    def from_recipe(cls, recipe: NeuralRecipe) -> CueRemoval:
        if not recipe.cues:
            return cls({})
        weights = [1.0] * len(CUES) if recipe.cues == 'equal' else _read_cue_weights(recipe.cues)
        probabilities = (recipe.cue_share * weight / sum(weights) for weight in weights)
        return cls(dict(zip(CUES, probabilities, strict=True)))

    def apply(self, sample: Sample, rng: np.random.Generator) -> Sample:
        if not self.probabilities:
            return sample
        remainder = rng.random()
        for cue, probability in self.probabilities.items():
            remainder -= probability
            if remainder < 0:
                segments = segment_image(sample.frame, sample.image)
                return replace(sample, image=remove_cue(sample.image, segments, cue))
        return sample


def _read_cue_weights(location: str) -> list[float]:
    path = Path(location).expanduser()
    path = path / 'cues.json' if path.is_dir() else path
    try:
        report = json.loads(read_text(path, MAX_CUE_REPORT_BYTES))
        weights = [float(report['weights'][cue]) for cue in CUES]
    except (KeyError, TypeError, ValueError) as error:
        raise MonodepthError(
            f'{path} is not a cue report: it needs "weights" with a number for {", ".join(CUES)}'
        ) from error
    if not (min(weights) >= 0 and 0 < sum(weights) < np.inf):
        raise MonodepthError(
            f'the weights in {path} must be finite, non-negative and not all zero, not {weights}'
        )
    return weights
