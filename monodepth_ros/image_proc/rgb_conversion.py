"""Conversion of the Python API's `image` argument to uint8 RGB."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from monodepth_ros.errors import MonodepthError
from monodepth_ros.utils.arrays import FloatArray, ImageArray, require_image_size

COLOR_CONVERSIONS = {1: cv2.COLOR_GRAY2RGB, 4: cv2.COLOR_RGBA2RGB}
"""By channel count."""

PIL_NUMERIC_MODES = ('I', 'F')
"""Prefixes of the PIL modes with over 8 bits, which `convert` would clip."""

MAX_OVERSHOOT = 0.25
"""Fraction of the value range by which interpolation may overshoot in a floating-point image."""


def copy_as_rgb(image: Any) -> ImageArray:
    """Return a uint8 RGB copy of a gray, RGB or RGBA array, or of a PIL image."""
    if hasattr(image, 'getbands') and not image.mode.startswith(PIL_NUMERIC_MODES):
        image = image.convert('RGB')
    pixels = np.asarray(image) if hasattr(image, '__array_interface__') else None
    if pixels is None:
        raise MonodepthError(
            f'the image must be a NumPy array or a PIL image, not {type(image).__name__}; '
            'for a file, call read_image(path)'
        )
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or pixels.dtype.kind not in 'uif':
        raise MonodepthError(
            'the image must hold numbers in the shape (rows, columns) or (rows, columns, channels) '
            f'with 1, 3 or 4 channels, not {pixels.dtype} {np.shape(image)}'
        )
    require_image_size(pixels.shape[1], pixels.shape[0])
    if pixels.dtype != np.uint8:
        pixels = _convert_to_uint8(pixels[..., :3])
    if pixels.shape[2] == 3:
        return np.array(pixels, order='C')
    return cv2.cvtColor(pixels, COLOR_CONVERSIONS[pixels.shape[2]])


def _convert_to_uint8(pixels: FloatArray) -> ImageArray:
    minimum, maximum = float(pixels.min()), float(pixels.max())
    is_float = pixels.dtype.kind == 'f'
    white = 1 if is_float and maximum <= 1 + MAX_OVERSHOOT else 255
    margin = MAX_OVERSHOOT * white if is_float else 0
    if not -margin <= minimum <= maximum <= white + margin:
        raise MonodepthError(
            f'the image has {pixels.dtype} values from {minimum:g} to {maximum:g}; '
            'they must be 0 to 255, or 0 to 1 in a floating-point image'
        )
    return (pixels * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8)
