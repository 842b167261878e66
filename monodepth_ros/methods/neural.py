"""The neural and style_transfer methods: one graph, whose presets are token budgets.

A style_transfer graph also contains the generator, and outputs the restyled image.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from monodepth_ros.errors import ModelError
from monodepth_ros.geometry.camera import ASSUMED_FOV_DEGREES, Camera
from monodepth_ros.image_proc.resize import OVERSAMPLING_FACTOR, compute_patch_grid, downsample
from monodepth_ros.methods.base import DepthEstimate, DepthType
from monodepth_ros.methods.model_file import ModelCard
from monodepth_ros.utils.arrays import FloatArray, ImageArray

NetworkFunction = Callable[[ImageArray, FloatArray], Sequence[FloatArray]]
"""Maps uint8 images and focal lengths to the first one to four of `PLANE_NAMES`."""

PLANE_NAMES = ('log depth', 'log relative error', 'log scale error', 'ground logit')

MAX_LOG_SCALE_ERROR = 1.0
"""An expected error of e in the log scale, a factor of 15, already means an unknown scale."""

MAX_TOKEN_COUNT = 4096
MAX_PATCH_SIZE_PX = 64


@dataclass(frozen=True)
class NeuralMethod:
    network: NetworkFunction
    patch_size_px: int
    token_count: int
    device: str
    depth_type: DepthType = DepthType.METRIC
    predicts_uncertainty: bool = True
    name: str = 'neural'

    @classmethod
    def from_card(
        cls, card: ModelCard, preset: str, network: NetworkFunction, device: str
    ) -> NeuralMethod:
        patch_size_px = card.preprocessing['patch']
        token_count = card.preprocessing['tokens'][preset]
        if not (1 <= patch_size_px <= MAX_PATCH_SIZE_PX and 1 <= token_count <= MAX_TOKEN_COUNT):
            raise ValueError(f'input size: {token_count} patches of {patch_size_px} px')
        plane_names = tuple(card.output['planes'])
        if plane_names != PLANE_NAMES[: len(plane_names)]:
            raise ValueError(f'output.planes {plane_names} is not a prefix of {PLANE_NAMES}')
        return cls(
            network,
            int(patch_size_px),
            int(token_count),
            device,
            card.depth_type,
            predicts_uncertainty=len(plane_names) > 1,
            name=card.method,
        )

    @property
    def max_useful_pixel_count(self) -> int:
        return OVERSAMPLING_FACTOR * self.token_count * self.patch_size_px**2

    def estimate(self, image: ImageArray, camera: Camera | None) -> DepthEstimate:
        aspect_ratio = image.shape[1] / image.shape[0] * (camera.fy / camera.fx if camera else 1)
        patch_grid = compute_patch_grid(aspect_ratio, self.token_count)
        width, height = (count * self.patch_size_px for count in patch_grid)
        long_side = max(width, height)
        input_camera = (
            camera.resized(width, height)
            if camera
            else Camera.from_fov(long_side, long_side, ASSUMED_FOV_DEGREES)
        )
        focal_lengths = np.array([input_camera.focal_length], np.float32)
        outputs = self.network(downsample(image, width, height)[None], focal_lengths)
        planes = outputs[0][0]
        estimate = DepthEstimate.from_prediction(
            np.exp(planes[0]),
            self.depth_type,
            camera,
            relative_error=np.exp(planes[1]) if len(planes) > 1 else None,
            restyled=outputs[1][0] if len(outputs) > 1 else None,
        )
        return replace(
            estimate,
            scale_error=_decode_scale_error(planes[2]) if len(planes) > 2 else None,
            ground_mask=planes[3] > 0 if len(planes) > 3 else None,
        )


def _decode_scale_error(constant_plane: FloatArray) -> float:
    log_scale_error = float(constant_plane[0, 0])
    if math.isnan(log_scale_error):
        raise ModelError('the model returns NaN as its scale error')
    return math.exp(min(log_scale_error, MAX_LOG_SCALE_ERROR))
