import numpy as np
import pytest
from box_scenes import CAMERA, make_pose
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros.geometry.triangulation import predict_matches, triangulate_matches


@given(*[st.floats(-0.2, 0.2)] * 2, st.floats(0.1, 0.5), st.floats(-10, 10))
def test_triangulation_inverts_projection(x, z, y, yaw):
    rng = np.random.default_rng(0)
    pixels = rng.uniform(0, 190, (20, 2))
    depths = rng.uniform(1, 9, 20)
    motion = np.linalg.solve(make_pose(x / 3, y, 0.8 + z, yaw), make_pose())
    points = triangulate_matches(
        pixels, predict_matches(pixels, depths, motion, CAMERA), motion, CAMERA
    )
    assert points.depth == pytest.approx(depths, rel=1e-6)
    assert points.epipolar_error_px.max() < 1e-6
