"""A random image sensor: exposure, optical blur, motion blur, vignetting, gamma and noise."""

from __future__ import annotations

import cv2
import numpy as np

from monodepth_ros.synthetic.scene_random import SceneRandom
from monodepth_ros.utils.arrays import FloatArray, ImageArray


class ImageSensor:
    def __init__(self, rng: SceneRandom, has_motion_blur: bool) -> None:
        self._target_brightness = rng.uniform(0.33, 0.62)
        self._gamma = rng.uniform(1.35, 2.3)
        self._vignetting = rng.uniform(0, 0.45)
        self._noise_std = 7 * rng.random() ** 3
        self._blur_kernel = _sample_blur_kernel(rng, has_motion_blur)

    def expose(self, radiance: FloatArray, noise_rng: np.random.Generator) -> ImageArray:
        """Convert linear `radiance` to an auto-exposed uint8 RGB image."""
        y_squared, x_squared = (
            np.linspace(-1, 1, side, dtype=np.float32) ** 2 for side in radiance.shape[:2]
        )
        falloff = 1 - self._vignetting / 2 * (y_squared[:, None] + x_squared)
        image = cv2.pow(radiance * falloff[..., None] + 1e-6, 1 / self._gamma)
        metered = image[::8, ::8]
        brightness = float(np.minimum(metered, 3 * np.median(metered)).mean())
        image = np.minimum(image * (255 * self._target_brightness / brightness), 290)
        image = cv2.filter2D(image, -1, self._blur_kernel)
        noise = self._noise_std * (noise_rng.random(image.shape, np.float32) - 0.5) * 12**0.5
        return cv2.convertScaleAbs(np.maximum(image + noise, 0))


def _sample_blur_kernel(rng: SceneRandom, has_motion_blur: bool) -> FloatArray:
    """Return a line (motion blur) convolved with a Gaussian (optical blur)."""
    x = rng.randint(-2, 2) if has_motion_blur else 0
    y = rng.randint(-2, 2) if has_motion_blur else 0
    line = np.zeros((7, 7), np.float32)
    cv2.line(line, (3 - x, 3 - y), (3 + x, 3 + y), [1])
    kernel = cv2.GaussianBlur(line / line.sum(), (3, 3), rng.uniform(0.42, 0.6))
    return kernel[2 - abs(y) : 5 + abs(y), 2 - abs(x) : 5 + abs(x)]
