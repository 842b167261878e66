"""People."""

from __future__ import annotations

from monodepth_ros.synthetic.scene import SceneObject
from monodepth_ros.synthetic.shapes import BALL, CUSHION, POT


def build_person(obj: SceneObject) -> None:
    rng = obj.rng
    materials = obj.materials
    height = rng.uniform(1.55, 1.9)
    stride = rng.choice([0, rng.uniform_symmetric(0.3)])
    shirt = materials.create_fabric()
    trousers = materials.create_material(rng.sample_color(0.01, 0.2, 0.7))
    dark = materials.create_black_plastic()
    skin = materials.create_material(rng.jitter_color((0.36, 0.2, 0.14), 0.75))
    hip_height = 0.5 * height
    shoulder_height = 0.82 * height
    for side in (-1, 1):
        step = side * stride
        foot = (step, 0.1 * side, 0.05)
        knee = (0.6 * step + 0.04, 0.1 * side, 0.28 * height)
        obj.add_rod(trousers, foot, knee, 0.135, POT)
        obj.add_rod(trousers, knee, (0, 0.085 * side, hip_height + 0.05), 0.19, POT)
        obj.add(dark, (step + 0.05, 0.1 * side, 0), (0.27, 0.1, 0.08), CUSHION)
        elbow = -0.4 * step, 0.25 * side, 0.63 * height
        hand = -0.7 * step + rng.uniform(0, 0.2), 0.24 * side, 0.48 * height
        obj.add_rod(shirt, elbow, (0, 0.2 * side, shoulder_height - 0.03), 0.115, POT)
        obj.add_rod(rng.choice([shirt, skin]), hand, elbow, 0.085, POT)
        obj.add(skin, (hand[0], hand[1], hand[2] - 0.1), (0.07, 0.05, 0.12), BALL)
    torso_size = rng.jitter(0.24), rng.jitter(0.38, 0.08), shoulder_height - hip_height + 0.02
    obj.add(shirt, (0, 0, hip_height), torso_size, CUSHION)
    obj.add_rod(skin, (0, 0, shoulder_height), (0.01, 0, height - 0.18), 0.1)
    obj.add(skin, (0.02, 0, height - 0.24), (0.19, 0.155, 0.23), BALL)
    obj.add(
        rng.choice([dark, materials.create_wood()]),
        (-0.01, 0, height - 0.17),
        (0.2, 0.175, 0.17),
        BALL,
    )
