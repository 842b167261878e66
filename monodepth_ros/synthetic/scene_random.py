"""The seeded random generator of a scene. Changing the order of draws changes every render."""

from __future__ import annotations

import colorsys
from random import Random

Vector3 = tuple[float, float, float]


class SceneRandom(Random):
    """`random.Random` with the additional distributions that scene generation uses."""

    def bernoulli(self, probability: float) -> bool:
        return self.random() < probability

    def jitter(self, value: float, max_fraction: float = 0.12) -> float:
        return value * self.uniform(1 - max_fraction, 1 + max_fraction)

    def uniform_symmetric(self, limit: float) -> float:
        return self.uniform(-limit, limit)

    def sample_color(
        self,
        low: float,
        high: float,
        max_saturation: float,
        hue_range: tuple[float, float] = (0, 1),
    ) -> Vector3:
        """Return a linear RGB reflectance with an HSV value in [`low`, `high`]."""
        value = self.uniform(low**0.5, high**0.5) ** 2
        return colorsys.hsv_to_rgb(
            self.uniform(*hue_range), max_saturation * self.random() ** 2, value
        )

    def jitter_color(self, color: Vector3, max_fraction: float = 0.4) -> Vector3:
        brightness = self.jitter(1, max_fraction)
        red, green, blue = (self.jitter(channel * brightness, 0.07) for channel in color)
        return red, green, blue
