"""Procedural tiling textures, and the mipmapped atlas that holds them."""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from monodepth_ros.utils.arrays import FloatArray, ImageArray

TEXTURE_SIDE_PX = 256
_V, _U = np.mgrid[:TEXTURE_SIDE_PX, :TEXTURE_SIDE_PX].astype(np.float32) / TEXTURE_SIDE_PX

VARIANT_COUNT = 8
MAX_TEXEL_VALUE = 3.0
_MIPMAP_SIDES_PX = TEXTURE_SIDE_PX >> np.arange(8)
_MIPMAP_OFFSETS_PX = np.cumsum([0, *(_MIPMAP_SIDES_PX + 2)])


def _generate_noise(rng: Generator, smoothness: float, stretch: float = 1) -> FloatArray:
    """Return tileable unit-variance noise with the spectrum 1 / frequency ** `smoothness`."""
    frequency = np.hypot(
        np.fft.fftfreq(TEXTURE_SIDE_PX)[:, None], np.fft.rfftfreq(TEXTURE_SIDE_PX) * stretch
    )
    frequency[0, 0] = np.inf
    phases = np.exp(2j * np.pi * rng.random(frequency.shape))
    field = np.fft.irfft2(phases / frequency**smoothness)
    return (field / field.std()).astype(np.float32)


def _generate_plain(rng: Generator) -> FloatArray:
    return 1 + rng.uniform(0.005, 0.05) * _generate_noise(rng, rng.uniform(0.6, 1.6))


def _generate_grain(rng: Generator) -> FloatArray:
    return np.exp(rng.uniform(0.05, 0.22) * _generate_noise(rng, rng.uniform(0.3, 0.8)))


def _generate_mottle(rng: Generator) -> FloatArray:
    return np.exp(rng.uniform(0.3, 0.6) * _generate_noise(rng, rng.uniform(0.5, 0.9))) * 0.9


def _generate_clouds(rng: Generator) -> FloatArray:
    return 1 + 0.3 * _generate_noise(rng, rng.uniform(1.4, 1.8))


def _generate_wood(rng: Generator) -> FloatArray:
    return 1 + rng.uniform(0.06, 0.22) * _generate_noise(rng, 1.0, rng.uniform(8, 30))


def _generate_masonry(
    rng: Generator, column_count: int, row_count: int, joint_fraction: float, stagger: float
) -> FloatArray:
    """Return a grid of shaded blocks. `joint_fraction` is the joint width over the tile side."""
    row, v = np.divmod(_V * row_count, 1)
    column, u = np.divmod((_U * column_count + row * stagger) % column_count, 1)
    shades = rng.normal(1, rng.uniform(0.02, 0.17), (row_count, column_count + 1))
    in_joint = (v < joint_fraction * row_count) | (u < joint_fraction * column_count)
    mortar = rng.choice([0.35, 0.55, 0.75, 1.5])
    return np.where(in_joint, mortar, shades[row.astype(int), column.astype(int)])


def _generate_planks(rng: Generator) -> FloatArray:
    blocks = _generate_masonry(rng, int(rng.integers(1, 4)), int(rng.integers(10, 20)), 0.003, 0.37)
    return blocks * _generate_wood(rng)


def _generate_tiles(rng: Generator) -> FloatArray:
    surface = _generate_grain(rng) ** rng.random()
    return _generate_masonry(rng, 4, 4, rng.uniform(0.003, 0.012), 0) * surface


def _generate_bricks(rng: Generator) -> FloatArray:
    return _generate_masonry(rng, 4, int(rng.choice([8, 12])), 0.01, 0.5) * _generate_grain(rng)


def _generate_stripes(rng: Generator) -> FloatArray:
    wave = np.sin(16 * np.pi * (_U + rng.uniform(0, 0.02) * _generate_noise(rng, 2.5, 0.05)))
    contrast = rng.uniform(0.15, 0.45)
    bands: FloatArray = np.tanh(wave * rng.uniform(1, 4) + rng.random())
    return 1 + contrast * bands


def _generate_photo(rng: Generator) -> FloatArray:
    """Return a dead-leaves pattern, which has the statistics of a natural image."""
    colors = np.exp(rng.normal(-0.4, 0.9, (8, 1)) + rng.normal(0, 0.45, (8, 3)))
    canvas = np.full((TEXTURE_SIDE_PX, TEXTURE_SIDE_PX, 3), colors[0], np.float32)
    for radius in 110 * np.arange(1, rng.integers(6, 150)) ** -0.65:
        x, y, major_radius, minor_radius = map(
            int, (*rng.uniform(0, TEXTURE_SIDE_PX, 2), radius, radius * rng.random())
        )
        color = colors[rng.integers(8)].tolist()
        if rng.random() < 0.4:
            cv2.rectangle(
                canvas,
                (x - major_radius, y - minor_radius),
                (x + major_radius, y + minor_radius),
                color,
                -1,
            )
        else:
            cv2.ellipse(
                canvas, (x, y), (major_radius, minor_radius), rng.uniform(0, 180), 0, 360, color, -1
            )
    return canvas * _generate_grain(rng)[..., None]


def _generate_print(rng: Generator) -> FloatArray:
    return (
        np.tile(
            cv2.resize(_generate_photo(rng), (TEXTURE_SIDE_PX // 4, TEXTURE_SIDE_PX // 4)),
            (4, 4, 1),
        )
        ** 0.6
    )


def _generate_page(rng: Generator) -> FloatArray:
    margin = (abs(_U - 0.5) < 0.42) & (abs(_V - 0.5) < 0.44)
    ink = margin & (_V * rng.integers(14, 36) % 1 < 0.4) & (_generate_noise(rng, 0.7) > -0.5)
    page: FloatArray = np.where(ink, rng.uniform(0.15, 0.6), 1)[..., None].repeat(3, 2)
    figures = np.minimum(0.5 * _generate_photo(rng), 1)
    for left, bottom in rng.integers(15, 160, (rng.integers(0, 5), 2)):
        window = np.s_[bottom : bottom + rng.integers(25, 85), left : left + 80]
        page[window] = figures[window]
    if rng.random() < 0.6:
        page[215:245, 12:-12] = rng.random(3) ** 2
    return page


def _generate_spines(rng: Generator) -> FloatArray:
    book_index = np.cumsum(rng.random(TEXTURE_SIDE_PX) < 0.1)
    colors = np.exp(
        rng.normal(-0.4, 0.8, (TEXTURE_SIDE_PX, 1)) + rng.normal(0, 0.5, (TEXTURE_SIDE_PX, 3))
    )
    book_mask = (rng.uniform(0.7, 1.05, TEXTURE_SIDE_PX)[book_index] > _V) & (
        np.diff(book_index, prepend=0) == 0
    )
    return np.where(
        book_mask[..., None], colors[book_index] * _generate_mottle(rng)[..., None] ** 0.5, 0.04
    )


def _generate_keys(rng: Generator) -> FloatArray:
    return np.where((_U * 6 % 1 < 0.2) | (_V * 20 % 1 < 0.2), rng.uniform(0.1, 0.5), 1)


def _generate_facade(rng: Generator) -> FloatArray:
    """Return a tile of two stories with two windows each."""
    u = abs(_U * 2 % 1 - 0.5)
    v = _V * 2 % 1 - 0.56
    window_distance = np.maximum(u - rng.uniform(0.14, 0.33), abs(v) - rng.uniform(0.2, 0.3))
    wall = _generate_masonry(rng, 20, 64, 0.003, 0.5) ** rng.choice([0, 0.5]) * _generate_plain(rng)
    wall = np.where(v < -0.52, wall * rng.uniform(0.6, 1.2), wall)
    wall = np.where(window_distance < rng.uniform(0, 0.08), rng.choice([0.4, 1, 1.8]), wall)
    bars = (window_distance > -0.02) | (u < 0.012) | (abs(v - rng.uniform(0.08, 0.5)) < 0.01)
    glass = rng.uniform(0.04, 0.2) * np.exp(0.8 * _generate_noise(rng, 1.8))
    return np.where(window_distance < 0, np.where(bars, rng.choice([0.3, 2.2, 2.2]), glass), wall)


PATTERNS: dict[str, Callable[[Generator], FloatArray]] = {
    'plain': _generate_plain,
    'grain': _generate_grain,
    'mottle': _generate_mottle,
    'clouds': _generate_clouds,
    'wood': _generate_wood,
    'planks': _generate_planks,
    'tiles': _generate_tiles,
    'bricks': _generate_bricks,
    'stripes': _generate_stripes,
    'photo': _generate_photo,
    'print': _generate_print,
    'page': _generate_page,
    'spines': _generate_spines,
    'keys': _generate_keys,
    'facade': _generate_facade,
}
_PATTERN_ROWS = {name: row * (TEXTURE_SIDE_PX + 2) for row, name in enumerate(PATTERNS)}


def get_texture_origin(pattern: str, variant: int) -> tuple[int, int]:
    return variant * int(_MIPMAP_OFFSETS_PX[-1]), _PATTERN_ROWS[pattern]


class TextureAtlas:
    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        rows = [
            [_build_mipmaps(generate(rng)) for _ in range(VARIANT_COUNT)]
            for generate in PATTERNS.values()
        ]
        self._image = np.vstack([np.hstack(row) for row in rows])

    def sample(
        self,
        origin: tuple[FloatArray, FloatArray],
        u: FloatArray,
        v: FloatArray,
        footprint: FloatArray,
    ) -> FloatArray:
        """Return RGB albedo factors. `u`, `v` and the pixel `footprint` are in tile units."""
        level = np.log2(np.clip(footprint * TEXTURE_SIDE_PX * 1.3, 1, TEXTURE_SIDE_PX // 2)).astype(
            np.intp
        )
        side, start = (
            table.astype(np.float32).take(level) for table in (_MIPMAP_SIDES_PX, _MIPMAP_OFFSETS_PX)
        )
        x = origin[0] + start + (u - np.floor(u)) * side + 0.5
        y = origin[1] + (v - np.floor(v)) * side + 0.5
        texels = cv2.remap(self._image, x, y, cv2.INTER_LINEAR)
        return cv2.LUT(texels, (np.linspace(0, 1, 256) ** 2 * MAX_TEXEL_VALUE).astype(np.float32))


def _build_mipmaps(pattern: FloatArray) -> ImageArray:
    """Return the mipmap levels side by side, each with a 1 px wrapped border."""
    colors: FloatArray = np.broadcast_to(
        pattern.reshape(TEXTURE_SIDE_PX, TEXTURE_SIDE_PX, -1), (TEXTURE_SIDE_PX, TEXTURE_SIDE_PX, 3)
    ).astype(np.float32)
    strip = np.zeros((TEXTURE_SIDE_PX + 2, _MIPMAP_OFFSETS_PX[-1], 3), np.uint8)
    for side, start in zip(_MIPMAP_SIDES_PX, _MIPMAP_OFFSETS_PX, strict=False):
        colors = cv2.resize(colors.clip(0), (int(side), int(side)), interpolation=cv2.INTER_AREA)
        level = cv2.convertScaleAbs(np.sqrt(colors / MAX_TEXEL_VALUE), alpha=255)
        wrapped = cv2.copyMakeBorder(level, 1, 1, 1, 1, cv2.BORDER_WRAP)
        strip[: side + 2, start : start + side + 2] = wrapped
    return strip
