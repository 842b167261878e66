"""Wall-mounted objects. The wall surface is the plane x = 0."""

from __future__ import annotations

from monodepth_ros.synthetic.scene import SceneObject, get_spaced_offsets
from monodepth_ros.synthetic.shapes import CUSHION, CYLINDER

DOOR_HEIGHT_M = 2.04


def build_door_frame(obj: SceneObject, width: float) -> None:
    trim = obj.materials.create_furniture_panel()
    for y in (-width / 2, width / 2):
        obj.add(trim, (-0.05, y, 0), (0.16, 0.08, DOOR_HEIGHT_M))
    obj.add(trim, (-0.05, 0, DOOR_HEIGHT_M), (0.16, width + 0.08, 0.07))


def build_door(obj: SceneObject, width: float) -> None:
    rng = obj.rng
    materials = obj.materials
    leaf = materials.create_furniture_panel()
    metal = materials.create_metal()
    build_door_frame(obj, width)
    obj.add(leaf, (0, 0, 0.01), (0.03, width - 0.09, DOOR_HEIGHT_M - 0.016))
    side = rng.choice([-1, 1])
    obj.add(metal, (0.06, side * (width / 2 - 0.16), 1.02), (0.02, 0.13, 0.022))
    obj.add(metal, (0.02, side * (width / 2 - 0.11), 0.94), (0.02, 0.045, 0.17))
    if rng.bernoulli(0.35):
        inset = rng.choice([leaf, leaf, materials.create_glass()])
        for z, height in ((0.2, 0.65), (1.1, 0.75)):
            obj.add(inset, (0.015, 0, z), (0.016, width - 0.4, height))
    obj.add_relative_object().add(
        materials.create_paint(), (0, side * (width / 2 + 0.2), 1.1), (0.025, 0.08, 0.08)
    )


def build_window(obj: SceneObject, width: float) -> None:
    rng = obj.rng
    materials = obj.materials
    frame = materials.create_paint()
    sill_height = rng.uniform(0.8, 1.0)
    height = rng.uniform(1.1, 1.35)
    daylight = materials.create_material(
        rng.jitter_color((0.8, 0.87, 0.95)), rng.choice(['clouds', 'plain']), 3
    )
    obj.add(
        daylight._replace(emission=rng.uniform(1, 6)), (0, 0, sill_height), (0.01, width, height)
    )
    pane_count = max(round(width / 0.7), 1)
    for index in range(pane_count + 1):
        obj.add(
            frame, (0.01, width * (index / pane_count - 0.5), sill_height), (0.05, 0.07, height)
        )
    obj.add(frame, (0.03, 0, sill_height - 0.04), (0.16, width + 0.12, 0.045))
    obj.add(frame, (0.01, 0, sill_height + height), (0.05, width + 0.07, 0.06))
    if rng.bernoulli(0.4):
        cloth = materials.create_fabric()
        hem_height = rng.choice([0.05, sill_height - 0.15])
        curtain = obj.add_relative_object()
        opening = rng.choice([0, 0.3, 0.35]) * width
        for y in get_spaced_offsets(width + 0.3, 0.11):
            if abs(y) >= opening:
                size = rng.jitter(0.1, 0.4), 0.14, sill_height + height + 0.1 - hem_height
                curtain.add(cloth, (0.1, y, hem_height), size, CYLINDER)
    elif rng.bernoulli(0.5):
        radiator = materials.create_material(rng.sample_color(0.6, 0.8, 0.1), 'stripes', 0.35)
        obj.add_relative_object().add(radiator, (0.07, 0, 0.15), (0.08, 0.8 * width, 0.55))


def build_wall_hangings(obj: SceneObject, width: float) -> None:
    """Build posters, a whiteboard or a screen."""
    rng = obj.rng
    materials = obj.materials
    if rng.bernoulli(0.25):
        face = rng.choice(
            [materials.create_paint, materials.create_glass, materials.create_printed_paper]
        )()
        height = min(0.58 * width, 1.2)
        obj.add(materials.create_metal(), (0.02, 0, 1.5 - height / 2), (0.04, width, height))
        obj.add(face, (0.04, 0, 1.52 - height / 2), (0.004, width - 0.04, height - 0.04))
        return
    long_side = rng.choice([0.297, 0.42, 0.594, 0.841, 1.189])
    poster_width, height = (
        (long_side, long_side / 1.414) if rng.bernoulli(0.5) else (long_side / 1.414, long_side)
    )
    is_framed = rng.bernoulli(0.5)
    for y in get_spaced_offsets(width, 1.5 * poster_width):
        poster = obj.add_relative_object(0, y, rng.jitter(1.55, 0.1) - height / 2)
        poster.add(
            materials.create_printed_paper(),
            (0, 0, 0),
            (0.004 + 0.04 if is_framed else 0.004, poster_width, height),
        )
        if is_framed:
            poster.add(
                materials.create_furniture_panel(),
                (0, 0, -0.03),
                (0.04, poster_width + 0.06, height + 0.06),
            )


def build_wall_utilities(obj: SceneObject, width: float) -> None:
    """Build a socket, and optionally a conduit and a vent or an air conditioner."""
    rng = obj.rng
    white = obj.materials.create_paint()
    y = rng.uniform_symmetric(width / 2)
    obj.add(white, (0, y, 0.3), (0.03, rng.choice([0.08, 0.15]), 0.08))
    if rng.bernoulli(0.3):
        obj.add(white, (0, y, 0.38), (0.03, 0.025, 1.9))
    if rng.bernoulli(0.25):
        size = rng.choice([(0.42, 0.85, 0.29), (0.04, 0.4, 0.25), (0.08, 0.3, 0.3)])
        obj.add_relative_object().add(white, (0, 0, 2.05), size, CUSHION)
