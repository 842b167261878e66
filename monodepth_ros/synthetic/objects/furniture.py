"""Furniture. Tables, cabinets and shelves get clutter on their surfaces."""

from __future__ import annotations

import math

from monodepth_ros.synthetic.materials import Material
from monodepth_ros.synthetic.objects.clutter import (
    build_computer,
    build_table_lamp,
    scatter_clutter,
)
from monodepth_ros.synthetic.scene import SceneObject, get_rectangle_corners, get_spaced_offsets
from monodepth_ros.synthetic.shapes import BALL, CUSHION, CYLINDER, POT, ROD


def build_chair(obj: SceneObject, seat: Material, frame: Material, is_swivel_chair: bool) -> None:
    rng = obj.rng
    height = rng.jitter(0.46, 0.05)
    width = rng.jitter(0.45, 0.08)
    back_height = rng.jitter(0.42, 0.15)
    if is_swivel_chair:
        obj.add(frame, (0, 0, 0.08), (0.05, 0.05, height - 0.1), ROD)
        for angle in get_spaced_offsets(math.tau, math.tau / 5):
            x, y = 0.3 * math.cos(angle), 0.3 * math.sin(angle)
            obj.add_rod(frame, (0, 0, 0.11), (x, y, 0.07), 0.04)
            obj.add(frame, (x, y, 0), (0.05, 0.05, 0.06), ROD)
        for y in (-0.27, 0.27):
            obj.add(frame, (0, y, height + 0.18), (0.28, 0.05, 0.03))
            obj.add_rod(frame, (0, 0.8 * y, height - 0.04), (0, y, height + 0.18), 0.03)
    else:
        leg_width = rng.uniform(0.018, 0.04)
        for x, y in get_rectangle_corners(0.19, width / 2 - 0.02):
            obj.add_rod(frame, (1.15 * x, 1.1 * y, 0), (x, y, height - 0.02), leg_width)
    obj.add(seat, (0, 0, height - 0.05), (0.45, width, 0.09 if is_swivel_chair else 0.05), CUSHION)
    for y in (-0.17, 0.17):
        obj.add_rod(frame, (-0.2, y, height - 0.03), (-0.26, y, height + 0.8 * back_height), 0.025)
    gap = rng.uniform(0.03, 0.1 if is_swivel_chair else 0.25)
    size = 0.05, width, back_height - gap + (0.12 if is_swivel_chair else 0)
    obj.add(seat, (-0.21, 0, height + gap), size, CUSHION, (0, -0.13, 0))


def _build_table(
    obj: SceneObject, depth: float, width: float, height: float, is_round: bool
) -> None:
    rng = obj.rng
    materials = obj.materials
    top = materials.create_furniture_panel()
    legs = rng.choice([top, materials.create_metal(), materials.create_black_plastic()])
    thickness = rng.uniform(0.02, 0.05)
    if is_round:
        obj.add(top, (0, 0, height - thickness), (depth, width, thickness), CYLINDER)
        obj.add(legs, (0, 0, 0), (0.08, 0.08, height - thickness), ROD)
        obj.add(legs, (0, 0, 0), (0.5, 0.5, 0.025), CYLINDER)
        depth = 0.7 * depth
        width = 0.7 * width
    else:
        obj.add(top, (0, 0, height - thickness), (depth, width, thickness))
        obj.add(legs, (0, 0, height - 0.09), (depth - 0.1, width - 0.1, 0.09 - thickness))
        leg_width = rng.uniform(0.025, 0.07)
        for x, y in get_rectangle_corners(depth / 2 - 0.06, width / 2 - 0.06):
            obj.add(legs, (x, y, 0), (leg_width, leg_width, height - thickness))
    scatter_clutter(obj, height, depth, width)
    obj.scene.points_of_interest.append(obj.to_world(0, 0, height))


def build_dining_set(obj: SceneObject) -> None:
    rng = obj.rng
    materials = obj.materials
    is_round = rng.bernoulli(0.3)
    depth = rng.uniform(0.75, 1.1)
    width = depth if is_round else rng.uniform(1.0, 2.2)
    _build_table(obj, depth, width, rng.jitter(0.745, 0.03), is_round)
    seat = rng.choice(
        [materials.create_furniture_panel, materials.create_fabric, materials.create_black_plastic]
    )()
    frame = materials.create_metal()
    frame = rng.choice([frame, seat])
    for y in get_spaced_offsets(width, 0.65):
        for side, yaw in ((1, math.pi), (-1, 0)):
            if rng.bernoulli(0.8):
                x = side * (depth / 2 + rng.uniform(-0.05, 0.3))
                build_chair(
                    obj.add_relative_object(x, y, 0, yaw + rng.gauss(0, 0.25)),
                    seat,
                    frame,
                    is_swivel_chair=False,
                )


def build_coffee_table(obj: SceneObject) -> None:
    rng = obj.rng
    _build_table(obj, rng.jitter(0.6), rng.jitter(1.0, 0.3), rng.jitter(0.43), is_round=False)


def build_random_chair(obj: SceneObject) -> None:
    rng = obj.rng
    materials = obj.materials
    seat = rng.choice([materials.create_fabric, materials.create_black_plastic])()
    build_chair(
        obj,
        seat,
        rng.choice([materials.create_metal, materials.create_black_plastic])(),
        rng.bernoulli(0.5),
    )


def build_desk(obj: SceneObject, width: float) -> None:
    rng = obj.rng
    height = rng.jitter(0.74, 0.03)
    _build_table(obj.add_relative_object(0.4), 0.76, width, height, is_round=False)
    for y in get_spaced_offsets(width, 0.8):
        if rng.bernoulli(0.7):
            build_computer(obj.add_relative_object(0.22, y, height, rng.uniform_symmetric(0.35)))
    if rng.bernoulli(0.5):
        build_cabinet(obj.add_relative_object(0.1, width / 2 - 0.3), 0.42, 0.62)
    if rng.bernoulli(0.8):
        build_random_chair(
            obj.add_relative_object(
                rng.uniform(0.85, 1.1), rng.uniform_symmetric(0.3), 0, rng.gauss(3.1, 0.6)
            )
        )


def build_cabinet(
    obj: SceneObject, width: float, height: float = 0, body: Material | None = None
) -> None:
    rng = obj.rng
    materials = obj.materials
    body = body or materials.create_furniture_panel()
    handle = materials.create_metal()
    height = height or rng.jitter(rng.choice([0.55, 0.8, 0.9, 1.2, 1.95]), 0.06)
    depth = rng.uniform(0.4, 0.6)
    obj.add(body, (depth / 2, 0, 0.07), (depth, width, height - 0.07))
    obj.add(
        materials.create_black_plastic(),
        (depth / 2 - 0.03, 0, 0),
        (depth - 0.04, width - 0.04, 0.07),
    )
    columns = get_spaced_offsets(width, 0.5)
    rows = get_spaced_offsets(height - 0.1, rng.choice([0.24, 2]) if height < 1.4 else 2)
    front_size = 0.018, width / len(columns) - 0.014, (height - 0.1) / len(rows) - 0.014
    for y in columns:
        for row in rows:
            center_z = row + height / 2 + 0.035
            obj.add(body, (depth + 0.009, y, center_z - front_size[2] / 2), front_size)
            handle_y = y if len(rows) > 1 else y + 0.35 * front_size[1]
            handle_size = (0.03, 0.14, 0.015) if len(rows) > 1 else (0.03, 0.015, 0.14)
            obj.add(handle, (depth + 0.03, handle_y, center_z), handle_size)
    scatter_clutter(obj.add_relative_object(depth / 2), height, depth, width)
    if 0.7 < height < 1.3:
        obj.scene.points_of_interest.append(obj.to_world(depth / 2, 0, height))


def build_kitchen(obj: SceneObject, width: float) -> None:
    materials = obj.materials
    body = materials.create_furniture_panel()
    build_cabinet(obj, width, 0.9, body)
    obj.add(materials.create_furniture_panel(), (0.31, 0, 0.87), (0.62, width + 0.02, 0.033))
    obj.add(
        materials.create_material(obj.rng.sample_color(0.2, 0.8, 0.7), 'tiles', 0.5),
        (0, 0, 0.9),
        (0.02, width, 0.5),
    )
    columns = get_spaced_offsets(width, 0.5)
    for y in columns:
        obj.add(body, (0.17, y, 1.4), (0.34, width / len(columns) - 0.01, 0.72))


def build_shelves(obj: SceneObject, width: float) -> None:
    rng = obj.rng
    materials = obj.materials
    board = materials.create_furniture_panel()
    shelf_count = rng.randint(3, 6)
    shelf_spacing = rng.jitter(0.35, 0.08)
    depth = rng.uniform(0.28, 0.4)
    for y in (-width / 2, width / 2):
        obj.add(board, (depth / 2, y, 0), (depth, 0.02, shelf_count * shelf_spacing + 0.07))
    for level in range(shelf_count + 1):
        z = 0.07 + level * shelf_spacing
        obj.add(board, (depth / 2, 0, z - 0.022), (depth, width, 0.022))
        bays = get_spaced_offsets(width, 0.7)
        for y in bays:
            bay_width = width / len(bays)
            if level < shelf_count and rng.bernoulli(0.55):
                books = materials.create_material(rng.sample_color(0.2, 0.45, 0.2), 'spines', 0.3)
                size = 0.2, bay_width * rng.uniform(0.5, 0.97), rng.uniform(0.2, 0.29)
                obj.add_relative_object().add(books, (depth - 0.12, y, z), size)
            else:
                scatter_clutter(obj.add_relative_object(depth / 2, y), z, depth, bay_width)


def build_sofa(obj: SceneObject, width: float) -> None:
    rng = obj.rng
    materials = obj.materials
    cloth = materials.create_fabric()
    obj.add(cloth, (0.45, 0, 0.08), (0.85, width - 0.05, 0.24))
    for x, y in get_rectangle_corners(0.36, width / 2 - 0.08):
        obj.add(materials.create_black_plastic(), (0.45 + x, y, 0), (0.05, 0.05, 0.08))
    for y in (0.1 - width / 2, width / 2 - 0.1):
        obj.add(cloth, (0.46, y, 0.08), (0.9, 0.22, 0.54), CUSHION)
    seats = get_spaced_offsets(width - 0.36, 0.62)
    for y in seats:
        seat_width = (width - 0.34) / len(seats)
        obj.add(cloth, (0.58, y, 0.3), (0.7, seat_width, 0.16), CUSHION)
        obj.add(cloth, (0.22, y, 0.3), (0.28, seat_width, 0.57), CUSHION, (0, -0.15, 0))
        if rng.bernoulli(0.35):
            rotation = 0, -0.4, rng.uniform_symmetric(0.5)
            obj.add_relative_object().add(
                materials.create_fabric(), (0.5, y, 0.45), (0.14, 0.42, 0.4), CUSHION, rotation
            )


def build_bed(obj: SceneObject, width: float) -> None:
    rng = obj.rng
    materials = obj.materials
    frame = materials.create_furniture_panel()
    height = rng.jitter(0.56)
    obj.add(frame, (0.03, 0, 0), (0.06, width, rng.jitter(1.05)))
    obj.add(frame, (1.04, 0, 0.1), (2, width - 0.1, 0.2))
    obj.add(materials.create_fabric(), (1.06, 0, 0.22), (2.05, width, height - 0.22), CUSHION)
    for y in get_spaced_offsets(width, 0.75):
        obj.add_relative_object().add(
            materials.create_fabric(), (0.35, y, height - 0.04), (0.5, 0.7, 0.2), BALL
        )
    build_table_lamp(obj.add_relative_object(0.25, width / 2 + 0.2), 1.5)


def build_waste_bin(obj: SceneObject) -> None:
    rng = obj.rng
    width = rng.uniform(0.25, 0.42)
    obj.add(obj.materials.create_plastic(), (0, 0, 0), (width, width, width * rng.jitter(1.4)), POT)
