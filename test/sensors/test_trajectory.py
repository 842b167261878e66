import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from monodepth_ros import MonodepthError
from monodepth_ros.sensors.trajectory import lookup_pose, read_trajectory

POSES = '# time x y z\n10.0 0 0 0 0 0 0 1\n10.2 2 0 0 0 0 -0.0998 -0.995\n12 5 0 0 0 0 0 1\n'


def lookup_in_text(directory, text, seconds):
    path = directory / 'poses.txt'
    path.write_text(text)
    return lookup_pose(read_trajectory(path), round(seconds * 1e9), path.name)


@pytest.mark.parametrize(
    'text', [POSES, POSES.replace('10.2', '1.02e+01'), ''.join(POSES.splitlines(True)[::-1])]
)
def test_pose_is_interpolated_along_shortest_rotation(tmp_path, text):
    pose = lookup_in_text(tmp_path, text, 10.1)
    assert pose[0, 3] == pytest.approx(1)
    assert Rotation.from_matrix(pose[:3, :3]).as_rotvec() == pytest.approx([0, 0, 0.1], abs=1e-3)


def test_isolated_pose_is_found_at_its_stamp(tmp_path):
    assert lookup_in_text(tmp_path, POSES, 12)[0, 3] == 5


@pytest.mark.parametrize('seconds', [9, 11, 13])
def test_stamp_in_gap_or_outside_trajectory_has_no_pose(tmp_path, seconds):
    with pytest.raises(MonodepthError, match=r'poses\.txt has no pose'):
        lookup_in_text(tmp_path, POSES, seconds)


@given(st.integers(0, len(POSES)), st.integers(0, 6), st.text('019.e-n \n"', max_size=5))
def test_corrupt_file_gives_finite_pose_or_monodepth_error(
    tmp_path_factory, index, removed_count, inserted
):
    text = POSES[:index] + inserted + POSES[index + removed_count :]
    try:
        pose = lookup_in_text(tmp_path_factory.getbasetemp(), text, 10.1)
    except MonodepthError:
        return
    assert np.isfinite(pose).all()
