"""Preprocessing and postprocessing for an imported network, as its ModelIOSpec declares."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from monodepth_ros.errors import ModelError
from monodepth_ros.geometry.camera import Camera
from monodepth_ros.image_proc.normalization import IMAGENET_MEAN
from monodepth_ros.image_proc.resize import OVERSAMPLING_FACTOR, downsample
from monodepth_ros.methods.base import DepthEstimate, DepthType
from monodepth_ros.methods.imported.io_spec import MAX_INPUT_SIDE_PX, ModelIOSpec
from monodepth_ros.methods.model_file import ModelCard
from monodepth_ros.utils.arrays import FloatArray, ImageArray
from monodepth_ros.utils.options import require_choice

ONNX_DTYPES = {1: 'float32', 2: 'uint8', 10: 'float16'}
"""Supported input types, by their `TensorProto.DataType` value."""

INPUT_LAYOUTS = ('chw', 'hwc', 'nchw', 'nhwc', 'nnchw', 'nnhwc')
SKY_THRESHOLD = 0.5


@dataclass(frozen=True)
class ImportedMethod:
    network: Callable[[FloatArray], Sequence[FloatArray]]
    io_spec: ModelIOSpec
    layout: str
    dtype: str
    device: str
    depth_type: DepthType
    name: str
    predicts_uncertainty: bool = False

    @classmethod
    def from_card(
        cls,
        card: ModelCard,
        preset: str,
        network: Callable[[FloatArray], Sequence[FloatArray]],
        device: str,
    ) -> ImportedMethod:
        io_spec = ModelIOSpec.from_mapping(card.preprocessing['contract'])
        io_spec.require_complete()
        layout = require_choice('axes', card.preprocessing['axes'], INPUT_LAYOUTS)
        dtype = require_choice('element', card.preprocessing['element'], ONNX_DTYPES.values())
        return cls(network, io_spec, layout, dtype, device, card.depth_type, card.method)

    @property
    def max_useful_pixel_count(self) -> int:
        return OVERSAMPLING_FACTOR * math.prod(self.io_spec.input_size)

    def estimate(self, image: ImageArray, camera: Camera | None) -> DepthEstimate:
        pixel_aspect_ratio = camera.fy / camera.fx if camera else 1
        size = self._compute_resized_size(image.shape[1] * pixel_aspect_ratio, len(image))
        input_size = self.io_spec.input_size if self.io_spec.fit == 'pad' else size
        padded, image_box = _pad_image(downsample(image, *size), input_size)
        outputs = self.network(self._to_input_tensor(padded))
        depth = self._to_depth(_crop_output(outputs[0], image_box))
        if camera and self.io_spec.canonical_focal:
            # Depth Anything 3 uses the arithmetic mean; fx and fy differ in a stretched image.
            resized = camera.resized(*size)
            depth *= np.float32((resized.fx + resized.fy) / 2 / self.io_spec.canonical_focal)
        if len(outputs) > 1:
            sky = cv2.resize(_crop_output(outputs[1], image_box), depth.shape[::-1])
            depth[sky >= SKY_THRESHOLD] = np.inf
        return DepthEstimate.from_prediction(depth, self.depth_type, camera)

    def _compute_resized_size(self, width: float, height: float) -> tuple[int, int]:
        """Return the image's width and height inside the network input, without padding."""
        fit = self.io_spec.fit
        input_width, input_height = self.io_spec.input_size
        if fit == 'stretch':
            return input_width, input_height
        axis_scales = input_width / width, input_height / height
        scale = max(axis_scales) if fit == 'cover' else min(axis_scales)
        scale = min(scale, MAX_INPUT_SIDE_PX / max(width, height))
        step = 1 if fit == 'pad' else self.io_spec.multiple
        columns, rows = (max(round(side * scale / step), 1) for side in (width, height))
        return columns * step, rows * step

    def _to_input_tensor(self, image: ImageArray) -> FloatArray:
        pixels = image[..., ::-1] if self.io_spec.channels == 'bgr' else image
        if self.dtype != 'uint8':  # a uint8 graph normalizes its own input
            mean = np.array(self.io_spec.channel_means, np.float32)
            std = np.array(self.io_spec.channel_stds, np.float32)
            pixels = (pixels - mean) / std
        if self.layout.endswith('chw'):
            pixels = pixels.transpose(2, 0, 1)
        batch_axes = tuple(range(self.layout.count('n')))
        return np.ascontiguousarray(np.expand_dims(pixels, batch_axes), self.dtype)

    def _to_depth(self, output: FloatArray) -> FloatArray:
        if self.depth_type is DepthType.METRIC:
            depth = np.where(output > 0, output, np.float32('nan'))
            depth[depth >= (self.io_spec.too_far or math.inf)] = np.inf
            return depth
        finite = output[np.isfinite(output)]
        if not finite.size:
            return np.full_like(output, np.nan)
        # The shift is arbitrary, so choose one that makes every value positive.
        shifted = output - min(finite.min(), 0) + np.float32(1e-3 * (np.ptp(finite) or 1))
        return 1 / shifted if self.depth_type is DepthType.RELATIVE else shifted


def _pad_image(image: ImageArray, size: tuple[int, int]) -> tuple[ImageArray, FloatArray]:
    """Center `image` in `size`. Also return its two corners, in normalized coordinates."""
    height, width = image.shape[:2]
    left = (size[0] - width) // 2
    top = (size[1] - height) // 2
    margins = top, size[1] - height - top, left, size[0] - width - left
    padded = cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT, value=IMAGENET_MEAN)
    return padded, np.divide([(left, top), (left + width, top + height)], size)


def _crop_output(output: FloatArray, image_box: FloatArray) -> FloatArray:
    """Return the part of `output` between the normalized corners `image_box`."""
    if not isinstance(output, np.ndarray) or output.dtype.kind not in 'fiub':
        raise ModelError("the model's output is not a numeric array")
    plane = output.squeeze()
    if plane.ndim != 2 or not plane.size:
        raise ModelError(f"the model's output has the shape {output.shape}; expected one 2D map")
    (left, top), (right, bottom) = np.rint(image_box * plane.shape[::-1]).astype(int)
    return plane[top : max(bottom, top + 1), left : max(right, left + 1)].astype(np.float32)
