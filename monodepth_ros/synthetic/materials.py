"""Random surface materials with realistic reflectances and texture scales."""

from __future__ import annotations

from typing import NamedTuple

from monodepth_ros.synthetic.scene_random import SceneRandom, Vector3
from monodepth_ros.synthetic.textures import VARIANT_COUNT, get_texture_origin

STORY_HEIGHT_M = 3.0


class Material(NamedTuple):
    red: float
    green: float
    blue: float
    texture_x: float
    texture_y: float
    tile_size_m: float
    """Side of one texture tile; 0 stretches one tile over each face."""

    gloss: float = 0.0
    emission: float = 0.0


class MaterialFactory:
    """Creates random materials. Every method consumes values from `rng`."""

    def __init__(self, rng: SceneRandom) -> None:
        self._rng = rng

    def create_material(
        self, color: Vector3, pattern: str = 'plain', tile_size_m: float = 1, max_gloss: float = 0
    ) -> Material:
        origin = get_texture_origin(pattern, self._rng.randrange(VARIANT_COUNT))
        return Material(
            *color, *origin, self._rng.jitter(tile_size_m, 0.25), max_gloss * self._rng.random()
        )

    def create_paint(self) -> Material:
        return self.create_material(
            self._rng.sample_color(0.45, 0.85, 0.35, (0.05, 0.14)), max_gloss=0.3
        )

    def create_plastic(self) -> Material:
        return self.create_material(self._rng.sample_color(0.02, 0.8, 1), max_gloss=0.6)

    def create_black_plastic(self) -> Material:
        return self.create_material(self._rng.sample_color(0.006, 0.035, 0.2), max_gloss=0.5)

    def create_metal(self) -> Material:
        return self.create_material(self._rng.sample_color(0.03, 0.55, 0.1), max_gloss=2)

    def create_glass(self) -> Material:
        return self.create_material(self._rng.sample_color(0.004, 0.03, 0.5, (0.4, 0.6)))._replace(
            gloss=self._rng.jitter(2)
        )

    def create_wood(self, pattern: str = 'wood', tile_size_m: float = 1) -> Material:
        color = self._rng.choice([(0.55, 0.36, 0.17), (0.35, 0.16, 0.055), (0.1, 0.04, 0.02)])
        return self.create_material(self._rng.jitter_color(color), pattern, tile_size_m, 0.7)

    def create_furniture_panel(self) -> Material:
        factories = [self.create_wood] * 4 + [self.create_paint] * 3
        return self._rng.choice([*factories, self.create_black_plastic, self.create_plastic])()

    def create_fabric(self) -> Material:
        pattern = self._rng.choice(['grain', 'grain', 'plain', 'clouds', 'print', 'stripes'])
        return self.create_material(self._rng.sample_color(0.015, 0.6, 0.9), pattern, 0.6)

    def create_cardboard(self) -> Material:
        return self.create_material(
            self._rng.jitter_color((0.45, 0.29, 0.14), 0.25), self._rng.choice(['plain', 'wood'])
        )

    def create_printed_paper(self) -> Material:
        if self._rng.bernoulli(0.5):
            return self.create_material(self._rng.sample_color(0.6, 0.85, 0.2), 'page', 0)
        return self.create_material(self._rng.sample_color(0.2, 0.5, 0.3), 'photo', 0)

    def create_lamp(self) -> Material:
        return self.create_material(self._rng.sample_color(0.8, 0.9, 0.2))._replace(
            emission=self._rng.uniform(2, 8)
        )

    def create_wall(self) -> Material:
        if self._rng.bernoulli(0.06):
            return self.create_wood('planks', 2)
        pattern = self._rng.choice(
            ['plain'] * 18 + ['bricks', 'bricks', 'tiles', 'grain', 'stripes']
        )
        hue = (0.04, 0.14) if self._rng.bernoulli(0.7) else (0, 1)
        return self.create_material(self._rng.sample_color(0.35, 0.85, 0.6, hue), pattern, 1.2)

    def create_floor(self) -> Material:
        if self._rng.bernoulli(0.3):
            return self.create_wood('planks', 2)
        if self._rng.bernoulli(0.35):
            return self.create_material(self._rng.sample_color(0.04, 0.45, 0.8), 'grain', 0.8)
        pattern, tile_size_m = self._rng.choice(
            [('tiles', 1.3), ('tiles', 2.2), ('grain', 1.2), ('plain', 2)]
        )
        return self.create_material(
            self._rng.sample_color(0.12, 0.7, 0.5, (0.03, 0.6)), pattern, tile_size_m, 1
        )

    def create_asphalt(self) -> Material:
        return self.create_material(
            self._rng.sample_color(0.09, 0.32, 0.15), self._rng.choice(['grain', 'plain']), 2.5
        )

    def create_paving(self) -> Material:
        pattern = self._rng.choice(['tiles', 'bricks', 'grain'])
        return self.create_material(
            self._rng.sample_color(0.14, 0.42, 0.4, (0.02, 0.12)), pattern, 1.4
        )

    def create_soil(self) -> Material:
        color = self._rng.choice([(0.09, 0.15, 0.03)] * 3 + [(0.2, 0.2, 0.07), (0.22, 0.16, 0.1)])
        return self.create_material(self._rng.jitter_color(color), 'mottle', 3)

    def create_foliage(self) -> Material:
        color = self._rng.choice(
            [(0.05, 0.1, 0.025)] * 3 + [(0.11, 0.16, 0.03), (0.15, 0.11, 0.03)]
        )
        return self.create_material(self._rng.jitter_color(color), 'mottle', 7)

    def create_facade(self) -> Material:
        color = self._rng.sample_color(0.25, 0.8, 0.7, (0.02, 0.16))
        color = self._rng.jitter_color((0.3, 0.14, 0.1)) if self._rng.bernoulli(0.2) else color
        return self.create_material(color, 'facade')._replace(
            tile_size_m=2 * self._rng.jitter(STORY_HEIGHT_M, 0.08)
        )

    def create_car_paint(self) -> Material:
        dark = self._rng.sample_color(0.008, 0.04, 0.8)
        neutral = self._rng.sample_color(0.2, 0.8, 0.12)
        saturated = self._rng.sample_color(0.03, 0.45, 1)
        material = self.create_material(self._rng.choice([dark, neutral, saturated]))
        return material._replace(gloss=self._rng.uniform(0.8, 1.8))
