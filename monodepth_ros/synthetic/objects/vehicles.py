"""Cars, vans, trucks and bicycles."""

from __future__ import annotations

import math
from itertools import pairwise

from monodepth_ros.synthetic.scene import SceneObject, get_rectangle_corners
from monodepth_ros.synthetic.shapes import CABIN, CABIN_TAPER, CUSHION, CYLINDER, HULL


def build_vehicle(obj: SceneObject) -> None:
    obj.rng.choice([build_car] * 14 + [build_van] * 2 + [build_truck])(obj)


def build_car(obj: SceneObject) -> None:
    rng = obj.rng
    materials = obj.materials
    paint = materials.create_car_paint()
    length = rng.uniform(3.7, 4.8)
    width = rng.uniform(1.66, 1.86)
    height = rng.uniform(1.4, 1.62)
    beltline_height = 0.65 * height
    cabin_length = length * rng.uniform(0.6, 0.72)
    cabin_x = (cabin_length - length) / 2 + rng.choice([0.12, 0.15, 0.5])
    obj.add(paint, (0, 0, 0.2), (length, width, beltline_height - 0.2), HULL)
    obj.add(
        materials.create_glass(),
        (cabin_x, 0, beltline_height - 0.03),
        (cabin_length, width * 0.9, height - beltline_height),
        CABIN,
    )
    roof_length = cabin_length * CABIN_TAPER[0]
    roof_width = width * 0.9 * CABIN_TAPER[1]
    obj.add(
        paint, (cabin_x, 0, height - 0.06), (roof_length + 0.12, roof_width + 0.07, 0.07), CUSHION
    )
    for x, y in [*get_rectangle_corners(0.475, 0.46), (0, 0.49), (0, -0.49)]:
        pillar_base = cabin_x + x * cabin_length, y * width * 0.9, beltline_height - 0.03
        obj.add_rod(
            paint, pillar_base, (cabin_x + x * roof_length, y * roof_width, height - 0.04), 0.11
        )
    for y in (-1, 1):
        obj.add(
            paint,
            (cabin_x + 0.38 * cabin_length, y * 0.53 * width, beltline_height),
            (0.1, 0.18, 0.11),
            CUSHION,
        )
    _add_wheels_and_lights(obj, length, width, rng.jitter(0.63, 0.06), beltline_height - 0.27)


def build_van(obj: SceneObject) -> None:
    rng = obj.rng
    materials = obj.materials
    paint = materials.create_car_paint()
    glass = materials.create_glass()
    length = rng.uniform(4.6, 5.6)
    width = rng.jitter(1.95, 0.04)
    height = rng.uniform(1.9, 2.4)
    obj.add(paint, (0, 0, 0.25), (length, width, 0.95), HULL)
    obj.add(paint, (-0.45, 0, 0.7), (length - 0.95, width - 0.03, height - 0.7), HULL)
    obj.add(glass, (length / 2 - 1.45, 0, 1.18), (1.9, width + 0.02, 0.58), CABIN)
    obj.add(glass, (0.06 - length / 2, 0, 1.22), (0.1, 0.68 * width, 0.45))
    _add_wheels_and_lights(obj, length, width, 0.7, 0.8)


def build_truck(obj: SceneObject) -> None:
    rng = obj.rng
    materials = obj.materials
    length = rng.uniform(6, 8)
    obj.add(materials.create_car_paint(), (length / 2 - 0.9, 0, 0.4), (1.8, 2.3, 2.2), HULL)
    obj.add(materials.create_glass(), (length / 2 - 0.55, 0, 1.5), (1.12, 2.31, 0.7), HULL)
    obj.add(materials.create_paint(), (-0.95, 0, 1), (length - 1.9, 2.45, rng.jitter(2.4)))
    _add_wheels_and_lights(obj, length, 2.4, 0.92, 0.6)


def build_bicycle(obj: SceneObject) -> None:
    materials = obj.materials
    frame = materials.create_plastic()
    rubber = materials.create_black_plastic()
    for hub in (-0.53, 0.53):
        angles = (index * math.tau / 10 for index in range(11))
        rim = [(hub + 0.33 * math.cos(a), 0, 0.35 + 0.33 * math.sin(a)) for a in angles]
        for start, end in pairwise(rim):
            obj.add_rod(rubber, start, end, 0.04)
    crank = (-0.1, 0, 0.3)
    seat = (-0.26, 0, 0.9)
    head = (0.36, 0, 0.95)
    for start, end in pairwise([crank, (-0.53, 0, 0.35), seat, crank, head, (0.53, 0, 0.35)]):
        obj.add_rod(frame, start, end, 0.035)
    obj.add_rod(frame, seat, head, 0.035)
    obj.add_rod(rubber, (0.36, -0.28, 1), (0.36, 0.28, 1), 0.03)


def _add_wheels_and_lights(
    obj: SceneObject, length: float, width: float, wheel_diameter: float, light_height: float
) -> None:
    rng = obj.rng
    materials = obj.materials
    rubber = materials.create_black_plastic()._replace(gloss=0)
    alloy = materials.create_material(rng.sample_color(0.2, 0.6, 0), 'stripes')
    plate = materials.create_material((0.75, 0.75, 0.7), 'page', 0)
    tail_light = materials.create_material(rng.jitter_color((0.35, 0.01, 0.01)))
    obj.add(rubber, (0, 0, 0.17), (length * 0.97, width * 0.88, 0.17))
    for x, y in get_rectangle_corners(0.3 * length, width / 2 - 0.21):
        wheel_rotation = -math.copysign(math.pi / 2, y), 0, 0
        obj.add(
            rubber,
            (x, y, wheel_diameter / 2),
            (wheel_diameter, wheel_diameter, 0.225),
            CYLINDER,
            wheel_rotation,
        )
        obj.add(
            rubber,
            (x, y, 0.6 * wheel_diameter),
            (1.17 * wheel_diameter, wheel_diameter, 0.215),
            CYLINDER,
            wheel_rotation,
        )
        obj.add(
            alloy,
            (x, y, wheel_diameter / 2),
            (0.62 * wheel_diameter, 0.62 * wheel_diameter, 0.23),
            CYLINDER,
            wheel_rotation,
        )
    size = 0.3, rng.uniform(0.25, 0.4), rng.uniform(0.12, 0.22)
    for x, y in get_rectangle_corners(length / 2 - 0.2, 0.43 * width - size[1] / 2 + 0.03):
        obj.add(
            tail_light if x < 0 else materials.create_paint(),
            (x, y, light_height - 0.03),
            size,
            CUSHION,
        )
    obj.add(rubber, (length / 2 - 0.06, 0, light_height - 0.12), (0.12, 0.45 * width, 0.16))
    for x, z in ((length / 2, 0.38), (-length / 2, rng.choice([0.42, light_height - 0.05]))):
        obj.add(plate, (x, 0, z), (0.03, 0.52, 0.115))
