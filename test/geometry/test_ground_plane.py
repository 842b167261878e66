import pytest
from box_scenes import CAMERA, CRATE, make_pose, render_room
from hypothesis import given, settings
from hypothesis import strategies as st

from monodepth_ros.geometry.ground_plane import fit_ground_plane

TABLE = ((0.5, -0.6, 0.4), (1.6, 0.6, 0.45))


@settings(max_examples=25)
@given(st.floats(0.2, 1.5), st.floats(-5, 35), st.floats(-15, 15), st.floats(-40, 40))
def test_ground_plane_is_fitted_for_any_camera_pose(height, pitch, roll, yaw):
    pose = make_pose(-3, 0, height, yaw, pitch, roll)
    plane = fit_ground_plane(render_room(pose, CRATE)[1], CAMERA)
    assert plane.height == pytest.approx(height, rel=0.03)
    assert plane.normal == pytest.approx(-pose[2, :3], abs=0.02)


def test_dominant_table_top_is_not_selected():
    pose = make_pose(pitch=20)
    depth = render_room(pose, TABLE)[1]
    assert (depth < render_room(pose)[1]).mean() > 0.35
    assert fit_ground_plane(depth, CAMERA).height == pytest.approx(0.8, rel=0.02)


def test_wall_has_no_ground_plane():
    assert fit_ground_plane(render_room(make_pose(), end=1)[1], CAMERA) is None
