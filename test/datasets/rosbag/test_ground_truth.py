import math

import bag_builders as make
import numpy as np
import pytest
from bag_builders import BODY_TO_OPTICAL, open_bag_recorder, to_stamp_ns
from builders import VGA_CAMERA, compute_plane_depth
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros import Camera, MonodepthError
from monodepth_ros.config import GroundTruthSettings
from monodepth_ros.datasets.factory import DatasetConfig, open_dataset
from monodepth_ros.geometry.projection import points_to_depth_image, register_depth
from monodepth_ros.geometry.transforms import make_transform

CAMERA = VGA_CAMERA.resized(160, 120)
BLACK_IMAGE = np.zeros((120, 160, 3), np.uint8)


def record_camera(record, seconds=0.0, receive_time_ns=None):
    record(
        '/cam/camera_info', make.build_camera_info(CAMERA, to_stamp_ns(seconds)), receive_time_ns
    )
    record('/cam/image_raw', make.build_image(BLACK_IMAGE, to_stamp_ns(seconds)), receive_time_ns)


def load_ground_truths(path, **settings):
    """Decode only after the end of the bag, so that a frame cannot depend on reader state."""
    frames = list(open_dataset(path, DatasetConfig(ground_truth=GroundTruthSettings(**settings))))
    return [frame.load().ground_truth for frame in frames]


def build_constant_depth(depth_m, seconds, frame='optical'):
    return make.build_image(
        np.full((60, 80), depth_m, np.float32), to_stamp_ns(seconds), frame, '32FC1'
    )


@given(st.tuples(*[st.floats(-0.1, 0.1)] * 3), st.tuples(*[st.floats(-0.05, 0.05)] * 3))
def test_registered_plane_matches_the_transformed_plane(translation, rotation):
    depth_camera = Camera.from_fov(200, 150, 85)
    normal = np.array([0.2, -0.1, 1])
    pose = make_transform(translation, (*rotation, 1))
    rotated_normal = pose[:3, :3] @ normal
    depth = register_depth(
        compute_plane_depth(depth_camera, normal, 2), depth_camera, pose, VGA_CAMERA
    )
    expected = compute_plane_depth(
        VGA_CAMERA.resized(*depth.shape[::-1]), rotated_normal, 2 + rotated_normal @ translation
    )
    assert np.isfinite(depth).mean() > 0.75
    assert np.nanmax(abs(depth / expected - 1)) < 0.005


def test_projection_keeps_the_nearest_point_in_front_of_the_camera():
    points = np.array([(0, 0, 5), (0, 0, 2), (0, 0, 3), (0, 0, -1), (9, 0, 1)], np.float32).T
    depth = points_to_depth_image(points, np.eye(4), VGA_CAMERA)
    assert depth[245, 325] == 2
    assert np.isfinite(depth).sum() == 1


@pytest.mark.parametrize('storage', ['mcap', 'ros1'])
def test_depth_camera_is_registered_through_tf(tmp_path, storage):
    depth_camera = Camera.from_fov(200, 150, 85)
    with open_bag_recorder(tmp_path / 'run.bag', storage) as record:
        record(
            '/tf_static', make.build_tf_message('/body', '/optical', (0.1, 0, 0), BODY_TO_OPTICAL)
        )
        record('/tf_static', make.build_tf_message('body', 'tof', (0.3, -0.2, 0), BODY_TO_OPTICAL))
        record('/tof/camera_info', make.build_camera_info(depth_camera, frame='tof'))
        record(
            '/tof/image',
            make.build_image(
                compute_plane_depth(depth_camera, (0.3, 0, 1), 2), to_stamp_ns(0), 'tof', '32FC1'
            ),
        )
        record_camera(record)
    (depth,) = load_ground_truths(tmp_path / 'run.bag')
    expected = compute_plane_depth(
        CAMERA.resized(*depth.shape[::-1]), (0.3, 0, 1), 2 + 0.3 * 0.2 + 0.2
    )
    assert np.nanmax(abs(depth / expected - 1)) < 0.005


def test_ground_truth_is_matched_by_stamp_despite_recording_delay(tmp_path):
    with open_bag_recorder(tmp_path / 'run', 'sqlite3') as record:
        for index in range(8):
            record_camera(record, index / 10)
            if index not in (3, 4):
                record(
                    '/depth',
                    build_constant_depth(1 + index, index / 10 + 0.02),
                    to_stamp_ns(index / 10 + 1.5),
                )
    depths = [
        None if depth is None else depth[0, 0] for depth in load_ground_truths(tmp_path / 'run')
    ]
    assert depths == [1, 2, 3, None, None, 6, 7, 8]


def test_ground_truth_is_matched_after_a_backward_time_jump(tmp_path):
    with open_bag_recorder(tmp_path / 'run') as record:
        for index in range(20):
            record_camera(record, index % 10, to_stamp_ns(index))
            record(
                '/depth',
                build_constant_depth(1 + index, index % 10 - 0.01),
                to_stamp_ns(index + 0.1),
            )
    assert [depth[0, 0] for depth in load_ground_truths(tmp_path / 'run')] == list(range(1, 21))


def test_scan_is_motion_compensated_to_the_image_stamp(tmp_path):
    """At 5 m/s towards a wall that is 10 m from the lidar 40 ms before the image."""
    angles = np.radians(np.arange(-60.0, 60))
    with open_bag_recorder(tmp_path / 'run', 'sqlite3') as record:
        record(
            '/tf_static', make.build_tf_message('lidar', 'optical', (0.5, 0, 0.2), BODY_TO_OPTICAL)
        )
        for tick in range(20):
            rotation = (0, 0, math.sin(0.4) * (-1) ** tick, math.cos(0.4) * (-1) ** tick)
            translation = (0.5 * tick * math.cos(0.8), 0.5 * tick * math.sin(0.8), 0)
            record(
                '/tf',
                make.build_tf_message(
                    'odom', 'lidar', translation, rotation, to_stamp_ns(tick / 10)
                ),
            )
        record('/scan', make.build_laser_scan(10 / np.cos(angles), angles, to_stamp_ns(0.98)))
        record_camera(record, 1.02)
    (depth,) = load_ground_truths(tmp_path / 'run')
    rows, _ = np.nonzero(np.isfinite(depth))
    assert np.allclose(depth[np.isfinite(depth)], 10 - 0.5 - 0.2, atol=1e-3)
    assert set(rows) == {round(CAMERA.cy + CAMERA.fy * 0.2 / 9.3)}


@pytest.mark.parametrize(
    ('message', 'cause'),
    [
        (make.build_point_cloud([(1, 0, 0)]), "no transform from 'lidar' to 'optical'"),
        (build_constant_depth(1, 0, 'tof'), '/other/camera_info'),
    ],
)
def test_ground_truth_without_extrinsics_is_rejected(tmp_path, message, cause):
    with open_bag_recorder(tmp_path / 'run') as record:
        record('/other/data', message)
        record_camera(record)
    with pytest.raises(MonodepthError, match=cause):
        load_ground_truths(tmp_path / 'run')
    assert load_ground_truths(tmp_path / 'run', truth_topic='none') == [None]


def test_sensors_on_different_clocks_are_reported(tmp_path, capsys):
    with open_bag_recorder(tmp_path / 'run') as record:
        record('/depth', build_constant_depth(1, -500), to_stamp_ns(0))
        record_camera(record)
    assert load_ground_truths(tmp_path / 'run') == [None]
    assert 'share a clock' in capsys.readouterr().err
