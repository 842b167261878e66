"""Random lighting: sun and sky, or lamps. Colors are linear, in arbitrary units."""

from __future__ import annotations

import math

import numpy as np

from monodepth_ros.synthetic.scene import Scene
from monodepth_ros.synthetic.shapes import normalize_vectors
from monodepth_ros.synthetic.textures import VARIANT_COUNT, TextureAtlas, get_texture_origin
from monodepth_ros.utils.arrays import FloatArray

SUN_DISTANCE_M = 3000.0


class Lighting:
    """One shadow-casting key light, and a hemispheric fill light."""

    def __init__(self, scene: Scene) -> None:
        rng = scene.rng
        self.is_outdoor = not scene.lamps
        if self.is_outdoor:
            is_sunny = rng.bernoulli(0.7)
            azimuth = rng.uniform_symmetric(math.pi)
            elevation = rng.uniform(0.25, 1.15)
            sun_direction = np.array([math.cos(azimuth), math.sin(azimuth), math.tan(elevation)])
            position = SUN_DISTANCE_M * normalize_vectors(sun_direction)
            key_intensity = rng.uniform(2.5, 7) if is_sunny else rng.uniform(0.1, 0.7)
            fill_color = (0.85, 0.97, 1.2) if is_sunny else (1, 1, 1.05)
            self.falloff_distance_m = SUN_DISTANCE_M
            self.upward_fill_fraction = 0.35
            self.occlusion_radius_m = 5.0
            self._sky_color = np.array(rng.jitter_color((0.7, 1.4, 2.9)), np.float32)
            self._cloud_cover = rng.uniform(-0.8, 0.8) if is_sunny else rng.uniform(0.6, 2)
        else:
            position = np.array(rng.choice(scene.lamps))
            key_intensity = rng.uniform(0.4, 3.5)
            fill_color = (1, 0.97, 0.92)
            self.falloff_distance_m = rng.uniform(2, 6)
            self.upward_fill_fraction = rng.uniform(0.5, 1)
            self.occlusion_radius_m = rng.uniform(0.4, 1.0)
        self.position = position.astype(np.float32)
        warmth = rng.uniform(-0.08, 0.2)
        self.key_color = key_intensity * np.array([1 + warmth, 1, 1 - warmth], np.float32)
        self.fill_color = np.array(fill_color, np.float32)
        self.cloud_color = self.fill_color * rng.uniform(1.8, 4)
        if not self.is_outdoor:
            self.cloud_color[:] = 0
        self.visibility_m = math.exp(rng.triangular(5.5, 9, 8.5))
        self._cloud_texture_origin = get_texture_origin('clouds', rng.randrange(VARIANT_COUNT))

    def render_sky(self, directions: FloatArray, atlas: TextureAtlas) -> FloatArray:
        if not self.is_outdoor:
            return np.zeros_like(directions)
        x, y, z = np.moveaxis(normalize_vectors(directions), -1, 0)
        projection_height = np.abs(z) + 0.15
        origin = (
            np.full_like(z, self._cloud_texture_origin[0]),
            np.full_like(z, self._cloud_texture_origin[1]),
        )
        density = atlas.sample(
            origin, 0.15 * x / projection_height, 0.15 * y / projection_height, 0 * z
        )
        cloud_opacity = (2.5 * (density - 1) + self._cloud_cover).clip(0, 1)
        cloud_opacity = np.maximum(cloud_opacity, np.exp(-7 * np.abs(z))[..., None] * 0.8)
        return self._sky_color + cloud_opacity * (
            self.cloud_color * (0.7 + 0.3 * density) - self._sky_color
        )
