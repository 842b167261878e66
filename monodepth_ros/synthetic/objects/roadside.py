"""Buildings, fences, poles and signs."""

from __future__ import annotations

import math

from monodepth_ros.synthetic.scene import SceneObject, get_spaced_offsets
from monodepth_ros.synthetic.shapes import CONE, CUSHION, CYLINDER, ROD, ROOF


def build_building(obj: SceneObject, width: float, story_count: int) -> None:
    """Build a building whose facade is the plane x = 0."""
    rng = obj.rng
    materials = obj.materials
    facade = materials.create_facade()
    story_height = facade.tile_size_m / 2
    plain = materials.create_material(facade[:3])
    width = max(width // story_height, 2) * story_height
    depth = story_height * rng.randint(3, 4)
    plinth_height = rng.uniform(0.2, 0.8)
    eaves_height = plinth_height + story_count * story_height
    obj.add(
        materials.create_paving(), (-depth / 2, 0, 0), (depth + 0.06, width + 0.06, plinth_height)
    )
    obj.add(facade, (-depth / 2, 0, plinth_height), (depth, width, story_count * story_height))
    obj.add(plain, (-depth / 2, 0, eaves_height), (depth + 0.6, width + 0.6, 0.2))
    if rng.bernoulli(0.7):
        tiles = materials.create_material(
            rng.jitter_color(rng.choice([(0.25, 0.08, 0.04), (0.07,) * 3])), 'bricks'
        )
        has_front_gable = rng.bernoulli(0.3) and story_count < 3
        roof_span, ridge_length = (width, depth) if has_front_gable else (depth, width)
        roof_height = roof_span * rng.uniform(0.3, 0.5)
        rotation = (0, 0, math.pi / 2 if has_front_gable else 0)
        base = -depth / 2, 0, eaves_height + 0.2
        obj.add(
            tiles, base, (roof_span + 0.8, ridge_length - 0.02, roof_height + 0.3), ROOF, rotation
        )
        obj.add(plain, base, (roof_span, ridge_length, roof_height), ROOF, rotation)
    obj.add(
        materials.create_furniture_panel(),
        (0, rng.uniform_symmetric(width / 2 - 1), 0.1),
        (0.16, rng.jitter(1.15), 2.2),
    )
    if story_count > 2 and rng.bernoulli(0.4):
        obj.add(materials.create_glass(), (0, 0, 0.5), (0.1, 0.8 * width, 2.3))
        obj.add(
            materials.create_printed_paper(),
            (0.1, 0, 2.9),
            (rng.choice([0.2, 1.8]), 0.6 * width, 0.6),
        )
    elif rng.bernoulli(0.3):
        for level in range(1, story_count):
            obj.add(plain, (0.6, 0.2 * width, plinth_height + level * story_height), (1.2, 3, 1))


def build_fence(obj: SceneObject, length: float) -> None:
    rng = obj.rng
    materials = obj.materials
    height = rng.uniform(0.8, 1.8)
    post_spacing = rng.choice([0, 0.16, 2.0])
    if not post_spacing:
        obj.add(
            rng.choice([materials.create_wall, materials.create_paving])(),
            (0, 0, 0),
            (0.25, length, height),
        )
        return
    material = rng.choice([materials.create_wood, materials.create_metal])()
    post_width = rng.uniform(0.025, 0.09)
    for y in get_spaced_offsets(length, post_spacing):
        obj.add(material, (0, y, 0), (post_width, post_width, height))
    for height_fraction in (0.3, 0.85):
        obj.add(material, (0, 0, height_fraction * height), (0.04, length, 0.06))


def build_guard_rail(obj: SceneObject, length: float) -> None:
    steel = obj.materials.create_material(obj.rng.sample_color(0.3, 0.5, 0.05), max_gloss=1)
    obj.add(steel, (0.06, 0, 0.44), (0.08, length, 0.31))
    for y in get_spaced_offsets(length, 3):
        obj.add(steel, (0, y, 0), (0.06, 0.1, 0.7))


def build_street_lamp(obj: SceneObject) -> None:
    metal = obj.materials.create_metal()
    height = obj.rng.uniform(4.5, 9)
    obj.add(metal, (0, 0, 0), (0.14, 0.14, height), ROD)
    obj.add_rod(metal, (0, 0, height), (1.2, 0, height + 0.3), 0.08)
    obj.add(metal, (1.4, 0, height + 0.22), (0.7, 0.28, 0.14), CUSHION)


def build_sign(obj: SceneObject) -> None:
    rng = obj.rng
    materials = obj.materials
    height = rng.uniform(2.2, 2.9)
    obj.add(materials.create_metal(), (0, 0, 0), (0.07, 0.07, height + 0.3), ROD)
    rim = materials.create_material(
        rng.choice([(0.6, 0.02, 0.02), (0.02, 0.12, 0.55), (0.75, 0.55, 0.03)])
    )
    if rng.bernoulli(0.2):
        obj.add(materials.create_black_plastic(), (0, 0.12, height - 0.3), (0.3, 0.25, 0.9))
    elif rng.bernoulli(0.5):
        obj.add(
            materials.create_printed_paper(),
            (0, 0, height - 0.3),
            (rng.uniform(0.45, 1), 0.09, 0.65),
        )
    else:
        for face, width, depth in ((rim, 0.6, 0.1), (materials.create_paint(), 0.4, 0.11)):
            rotation = math.pi / 2, 0, 0
            obj.add(face, (0, depth / 2, height), (width, width, depth), CYLINDER, rotation)


def build_bollard(obj: SceneObject) -> None:
    materials = obj.materials
    material, size, shape = obj.rng.choice(
        [
            (materials.create_metal(), (0.1, 0.1, 0.9), ROD),
            (materials.create_paint(), (0.1, 0.12, 1.0), ROD),
            (materials.create_material((0.8, 0.15, 0.02)), (0.3, 0.3, 0.6), CONE),
            (materials.create_plastic(), (0.6, 0.55, 1.05), CUSHION),
        ]
    )
    obj.add(material, (0, 0, 0), size, shape)
