"""Trees, bushes, hedges and potted plants."""

from __future__ import annotations

from monodepth_ros.synthetic.materials import Material
from monodepth_ros.synthetic.scene import SceneObject, get_spaced_offsets
from monodepth_ros.synthetic.scene_random import Vector3
from monodepth_ros.synthetic.shapes import LEAVES, LOW_POLY_BALL, POT


def _add_leaf_cluster(obj: SceneObject, leaves: Material, base: Vector3, size: Vector3) -> None:
    rotation = 0, 0, obj.rng.uniform_symmetric(3)
    obj.add(leaves, base, size, LEAVES, rotation)
    core_size = 0.78 * size[0], 0.78 * size[1], 0.72 * size[2]
    obj.add(
        leaves, (base[0], base[1], base[2] + 0.14 * size[2]), core_size, LOW_POLY_BALL, rotation
    )


def build_tree(obj: SceneObject, cluster_count: int = 12) -> None:
    rng = obj.rng
    materials = obj.materials
    leaves = materials.create_foliage()
    bark = materials.create_material(rng.jitter_color((0.08, 0.065, 0.045), 0.6), 'mottle', 1.5)
    trunk_height = rng.uniform(2.3, 3.6)
    crown_radius = rng.uniform(1.2, 3)
    crown_height = rng.uniform(2.5, 8)
    trunk_top = rng.uniform_symmetric(0.2), rng.uniform_symmetric(0.2), trunk_height
    trunk_width = crown_radius * rng.jitter(0.16, 0.3)
    obj.add_rod(bark, (0, 0, 0), trunk_top, trunk_width)
    for index in range(cluster_count):
        height_fraction = index / cluster_count
        radius = crown_radius * (1 - 0.7 * height_fraction**2)
        x, y, z = (
            rng.uniform_symmetric(radius),
            rng.uniform_symmetric(radius),
            trunk_height + height_fraction * crown_height,
        )
        width = rng.jitter(crown_radius * 3.6 / cluster_count**0.5 + 0.5, 0.25)
        if index < 5:
            obj.add_rod(bark, trunk_top, (x, y, z + 0.4 * width), 0.4 * trunk_width)
        _add_leaf_cluster(obj, leaves, (x, y, z), (width, width, 0.8 * width))


def build_bush(obj: SceneObject) -> None:
    rng = obj.rng
    leaves = obj.materials.create_foliage()
    size = rng.uniform(0.6, 2.6)
    for _ in range(3):
        base = rng.uniform_symmetric(0.4 * size), rng.uniform_symmetric(0.4 * size), -0.15 * size
        _add_leaf_cluster(obj, leaves, base, (size, size, rng.jitter(1.1 * size, 0.3)))


def build_hedge(obj: SceneObject, length: float) -> None:
    rng = obj.rng
    leaves = obj.materials.create_foliage()
    height = rng.uniform(0.8, 2.2)
    obj.add(leaves._replace(tile_size_m=3), (0, 0, 0), (0.7, length, 0.9 * height))
    for y in get_spaced_offsets(length, 1.1):
        obj.add(leaves, (0, y, 0), (1, 1.6, rng.jitter(height) + 0.1), LEAVES)


def build_potted_plant(obj: SceneObject) -> None:
    rng = obj.rng
    materials = obj.materials
    leaves = materials.create_foliage()
    size = rng.uniform(0.4, 0.8)
    obj.add(materials.create_plastic(), (0, 0, 0), (0.3, 0.3, 0.3), POT)
    level_count = rng.randint(1, 3)
    obj.add_rod(leaves, (0, 0, 0.3), (0, 0, 0.3 + 0.35 * level_count), 0.02)
    for level in range(level_count):
        obj.add(
            leaves, (rng.uniform_symmetric(0.1), 0, 0.3 + 0.35 * level), (size, size, size), LEAVES
        )


def build_grove(obj: SceneObject) -> None:
    """Build a low-detail group of trees for the background."""
    leaves = obj.materials.create_foliage()._replace(tile_size_m=25)
    for y in (-5, 5):
        _add_leaf_cluster(obj, leaves, (0, y, -3), (14, 14, obj.rng.uniform(10, 22)))
