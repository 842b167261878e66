"""Unit shapes. Each spans -0.5 to 0.5 in x and y and 0 to 1 in z, with outward winding."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monodepth_ros.utils.arrays import FloatArray, IntArray

CABIN_TAPER = (0.66, 0.8)
"""Size of the top of `CABIN` in x and y, as a fraction of its base."""


@dataclass(frozen=True, eq=False)
class Shape:
    vertices: FloatArray
    """Shape (triangle_count, 3, 3)."""

    normals: FloatArray
    """One unit normal per vertex."""

    @cached_property
    def texture_axes(self) -> IntArray:
        """For each triangle, the two axes of its planar texture projection."""
        dominant_axis = np.abs(_compute_face_normals(self.vertices)).argmax(1)
        return np.array([(1, 2), (0, 2), (0, 1)])[dominant_axis]

    @cached_property
    def texture_coordinates(self) -> FloatArray:
        from_corner = self.vertices + np.array([0.5, 0.5, 0], np.float32)
        return np.take_along_axis(from_corner, self.texture_axes[:, None], 2)


def normalize_vectors(vectors: FloatArray) -> FloatArray:
    lengths = np.sqrt(np.einsum('...i,...i', vectors, vectors))
    return vectors / np.maximum(lengths, 1e-20)[..., None]


def _compute_face_normals(vertices: FloatArray) -> FloatArray:
    return np.cross(vertices[:, 1] - vertices[:, 0], vertices[:, 2] - vertices[:, 0])


def _create_lofted_shape(
    outline: FloatArray, rings: list[tuple[float, float, float]], crease_angle_deg: float = 50
) -> Shape:
    """Sweep `outline` through `rings` of (x scale, y scale, z).

    Normals are smoothed across edges whose angle is below `crease_angle_deg`.
    """
    closed = np.array([(0, 0, rings[0][2]), *rings, (0, 0, rings[-1][2])])
    grid = closed[:, None] * np.column_stack([outline, np.ones(len(outline))])
    next_grid = np.roll(grid, -1, axis=1)
    halves = (grid[:-1], next_grid[:-1], next_grid[1:]), (grid[:-1], next_grid[1:], grid[1:])
    vertices = np.concatenate([np.stack(half, 2).reshape(-1, 3, 3) for half in halves])
    vertices = vertices[np.abs(_compute_face_normals(vertices)).sum(1) > 1e-9]
    face_normals = _compute_face_normals(vertices).repeat(3, axis=0)
    points = vertices.reshape(-1, 3)
    is_same_vertex = np.abs(points[:, None] - points).sum(2) < 1e-6
    is_smooth_edge = normalize_vectors(face_normals) @ normalize_vectors(face_normals).T > np.cos(
        np.radians(crease_angle_deg)
    )
    normals = normalize_vectors((is_same_vertex & is_smooth_edge) @ face_normals).reshape(
        vertices.shape
    )
    return Shape(vertices.astype(np.float32), normals.astype(np.float32))


def _create_circle(side_count: int) -> FloatArray:
    angles = np.arange(side_count) * 2 * np.pi / side_count
    return np.column_stack([np.cos(angles), np.sin(angles)]) / 2


def _create_rounded_square(x: float, y: float) -> FloatArray:
    """Return the outline of a unit square with corner radii `x` and `y`."""
    arc = np.array([(0.5, 0.5 - y), (0.5 - 0.3 * x, 0.5 - 0.3 * y), (0.5 - x, 0.5)])
    half = np.concatenate([arc, arc[::-1] * (-1, 1)])
    return np.concatenate([half, -half])


def _create_leaves(count: int, size: float) -> Shape:
    rng = np.random.default_rng(count)
    radial_directions = normalize_vectors(rng.normal(size=(count, 1, 3)))
    centers = radial_directions * rng.uniform(0.28, 0.5, (count, 1, 1)) + (0, 0, 0.5)
    vertices = centers + size * normalize_vectors(rng.normal(size=(count, 3, 3)))
    normals = normalize_vectors(
        radial_directions + normalize_vectors(_compute_face_normals(vertices))[:, None]
    ).repeat(3, axis=1)
    return Shape(vertices.astype(np.float32), normals.astype(np.float32))


_SQUARE = np.array([(0.5, -0.5), (0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5)])
_PRISM_RINGS = [(1.0, 1.0, 0.0), (1.0, 1.0, 1.0)]
_SPHERE_RINGS = [
    (math.sin(a), math.sin(a), 0.5 - math.cos(a) / 2) for a in np.linspace(0.3, math.pi - 0.3, 6)
]

BOX = _create_lofted_shape(_SQUARE, _PRISM_RINGS)
ROOF = _create_lofted_shape(_SQUARE, [(1, 1, 0), (0, 1, 1)], crease_angle_deg=1)
CABIN = _create_lofted_shape(_create_rounded_square(0.08, 0.14), [(1, 1, 0), (*CABIN_TAPER, 1)])
CUSHION = _create_lofted_shape(
    _create_rounded_square(0.14, 0.14), [(0.9, 0.9, 0), (1, 1, 0.2), (1, 1, 0.7), (0.88, 0.88, 1)]
)
HULL = _create_lofted_shape(
    _create_rounded_square(0.09, 0.2),
    [(0.96, 0.95, 0), (1, 1, 0.3), (0.99, 1, 0.7), (0.9, 0.92, 1)],
)
ROD = _create_lofted_shape(_create_circle(6), _PRISM_RINGS, crease_angle_deg=70)
CYLINDER = _create_lofted_shape(_create_circle(14), _PRISM_RINGS)
POT = _create_lofted_shape(_create_circle(10), [(0.7, 0.7, 0), (1, 1, 1)])
CONE = _create_lofted_shape(_create_circle(10), [(1, 1, 0), (0.12, 0.12, 1)])
BOTTLE = _create_lofted_shape(
    _create_circle(8), [(1, 1, 0), (1, 1, 0.6), (0.35, 0.35, 0.8), (0.35, 0.35, 1)]
)
BALL = _create_lofted_shape(_create_circle(10), _SPHERE_RINGS)
LOW_POLY_BALL = _create_lofted_shape(
    _create_circle(5), [(0.55, 0.55, 0), (1, 1, 0.5), (0.55, 0.55, 1)], crease_angle_deg=80
)
LEAVES = _create_leaves(130, 0.085)
