import numpy as np
import pytest
from box_scenes import make_pose
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros import MonodepthError
from monodepth_ros.config import AnchorSettings
from monodepth_ros.sensors.extrinsics import Extrinsics

ANGLES_RAD = st.floats(-3, 3)


@given(ANGLES_RAD, ANGLES_RAD, ANGLES_RAD)
def test_pose_follows_urdf_convention(roll, pitch, yaw):
    extrinsics = Extrinsics(AnchorSettings(camera_pose=f'1 2 3 {roll} {pitch} {yaw}'))
    expected = make_pose(1, 2, 3, *np.degrees([yaw, pitch, roll]))
    assert extrinsics.camera_in_base == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ('text', 'message'), [('1 2', 'x y z'), ('0 0 0 0 nan 0', 'x y z'), ('0 0 0 0 0 90', 'radians')]
)
def test_invalid_pose_names_parameter(text, message):
    with pytest.raises(MonodepthError, match=f'range_pose.*{message}'):
        Extrinsics(AnchorSettings(range_pose=text))
