"""Conversion of 16-bit images to 8 bits. Neither messages nor files state the range in use."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from monodepth_ros.errors import MonodepthError
from monodepth_ros.utils.arrays import IntArray

SENSOR_BIT_DEPTHS = (8, 10, 12, 14, 16)
MIN_WINDOW_WIDTH = 256
SAMPLES_PER_SIDE = 64
OUTLIER_FRACTION = 0.002
"""Fraction of the samples that is ignored at each end of the histogram (stuck pixels)."""

MIN_USED_FRACTION = 1 / 8
"""A window is fitted again when an image spans less than this fraction of it."""


@dataclass(frozen=True)
class IntensityWindow:
    """The 16-bit values that become 0 and 255."""

    black: int
    white: int

    def convert_to_uint8(self, pixels: IntArray) -> IntArray:
        scale = 256 / (self.white - self.black + 1)
        # OpenCV rounds and saturates; the offset makes it truncate, as a bit shift does.
        return cv2.addWeighted(
            pixels, scale, pixels, 0, -self.black * scale - 0.499, dtype=cv2.CV_8U
        )


def fit_window(pixels: IntArray, previous: IntensityWindow | None) -> IntensityWindow:
    """Return the window for `pixels`, given the `previous` window of the same camera.

    `previous` is widened only as far as `pixels` need, so brightness is continuous between frames.
    A new window is the sensor's bit depth, or the used range if that lies far above zero, as a
    thermal camera's does.
    """
    if pixels.dtype != np.uint16:
        raise MonodepthError(f'a camera image must be uint8 or uint16, not {pixels.dtype}')
    low, high = _measure_range(pixels)
    if previous:
        widened = IntensityWindow(min(previous.black, low), max(previous.white, high))
        if high - low >= MIN_USED_FRACTION * (widened.white - widened.black):
            return widened
    if 2 * low > high >= MIN_WINDOW_WIDTH:
        margin = max(MIN_WINDOW_WIDTH - (high - low), 0) // 2
        return IntensityWindow(low - margin, high + margin)
    return IntensityWindow(0, next(2**bits for bits in SENSOR_BIT_DEPTHS if 2**bits > high) - 1)


def _measure_range(pixels: IntArray) -> tuple[int, int]:
    """Return the lowest and the highest value, ignoring outliers and the alpha channel."""
    stride = min(pixels.shape[:2]) // SAMPLES_PER_SIDE | 1  # odd, to sample every Bayer channel
    samples = np.sort(np.atleast_3d(pixels)[::stride, ::stride, :3], axis=None, kind='stable')
    outlier_count = min(int(samples.size * OUTLIER_FRACTION) + 1, (samples.size - 1) // 2)
    return int(samples[outlier_count]), int(samples[-1 - outlier_count])
