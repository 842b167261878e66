"""The node and the bag reader give the same anchored depth for the same messages."""

import bag_builders
import numpy as np
import pytest
from bag_builders import BODY_TO_OPTICAL, open_bag_recorder, to_stamp_ns
from box_scenes import CAMERA, StubMethod, make_pose, render_room

from monodepth_ros import Pipeline
from monodepth_ros.config import DatasetAnchorSettings
from monodepth_ros.datasets.factory import DatasetConfig, open_dataset

pytest.importorskip('rclpy')

from rclpy.serialization import deserialize_message
from ros_rig import LATCHED, RELIABLE, to_array
from rosbags.rosbag2 import Reader
from sensor_msgs.msg import CameraInfo, Image, LaserScan

ANGLES = np.linspace(-0.5, 0.5, 60)
WALL_X_M = 5.0
IMAGE_TIMES_S = (0.2, 0.5, 0.8, 1.1)
IMAGE_LATENCY_S = 0.15
SCAN_TIMES_S = (0.12, 0.4, 0.55, 0.74, 0.9, 1.0, 1.14)
"""The nearest scan precedes some images and follows others."""

MODEL_DEPTH = 1.3 * render_room(make_pose())[1]


def record_drive(path):
    """Record a camera and a lidar at the origin of `base`, which moves along x at 1 m/s."""
    records = [
        ('/tf_static', bag_builders.build_tf_message('base', 'camera', rotation=BODY_TO_OPTICAL)),
        ('/tf_static', bag_builders.build_tf_message('base', 'lidar')),
    ]
    with open_bag_recorder(path, 'sqlite3') as record:
        for topic, message in records:
            record(topic, message)
        for time_s in np.arange(0, 1.25, 0.1):
            stamp = to_stamp_ns(time_s)
            record(
                '/tf', bag_builders.build_tf_message('odom', 'base', (time_s, 0, 0), stamp=stamp)
            )
        for time_s in SCAN_TIMES_S:
            ranges = (WALL_X_M - time_s) / np.cos(ANGLES)
            record('/scan', bag_builders.build_laser_scan(ranges, ANGLES, to_stamp_ns(time_s)))
        for time_s in IMAGE_TIMES_S:
            stamp = to_stamp_ns(time_s)
            image = bag_builders.build_image(render_room(make_pose(time_s))[0], stamp, 'camera')
            record('/cam/camera_info', bag_builders.build_camera_info(CAMERA, stamp, 'camera'))
            record('/cam/image_raw', image, to_stamp_ns(time_s + IMAGE_LATENCY_S))
    return path


def replay_drive(rig, path, uses_tf):
    """Publish the bag in recording order, and yield the node's depth for each image."""
    inputs = {
        '/cam/image_raw': (Image, rig.image_publisher),
        '/cam/camera_info': (CameraInfo, rig.info_publisher),
        '/scan': (LaserScan, rig.node.create_publisher(LaserScan, 'scan', RELIABLE)),
    }
    if uses_tf:
        from tf2_msgs.msg import TFMessage

        inputs['/tf'] = TFMessage, rig.node.create_publisher(TFMessage, '/tf', RELIABLE)
        inputs['/tf_static'] = (
            TFMessage,
            rig.node.create_publisher(TFMessage, '/tf_static', LATCHED),
        )
    rig.wait_for_subscribers(*(publisher for _, publisher in inputs.values()))
    with Reader(path) as reader:
        for connection, _, data in reader.messages():
            if connection.topic not in inputs:
                continue
            message_type, publisher = inputs[connection.topic]
            message = deserialize_message(data, message_type)
            publisher.publish(message)
            rig.spin(0.03)  # the scan and CameraInfo queues have a depth of 1
            if message_type is Image:
                yield to_array(rig.wait_for_output('image', message), '<f4')


@pytest.mark.parametrize(
    ('extrinsics', 'expected_wall_depth_m'),
    [({'range_pose': '0 0 0 0 0 0'}, WALL_X_M - 1.14), ({}, WALL_X_M - 1.1)],
    ids=['parameter', 'tf_with_motion_compensation'],
)
def test_node_and_bag_reader_give_same_anchored_depth(
    rig, tmp_path, extrinsics, expected_wall_depth_m
):
    if not extrinsics:
        pytest.importorskip('tf2_ros')
    path = record_drive(tmp_path / 'drive')
    config = DatasetConfig(anchors=DatasetAnchorSettings(range_topic='/scan', **extrinsics))
    frames = list(open_dataset(path, config))
    assert frames[-1].load().load_ranges()[2] == pytest.approx(expected_wall_depth_m, abs=1e-4)
    pipeline = Pipeline(method=StubMethod(MODEL_DEPTH))
    results = [pipeline.process_frame(frame) for frame in frames]
    assert [result.scale.anchor for result in results] == ['range'] * len(IMAGE_TIMES_S)

    rig.connect_node('image', method=StubMethod(MODEL_DEPTH), range_topic='scan', **extrinsics)
    node_depths = list(replay_drive(rig, path, uses_tf=not extrinsics))
    np.testing.assert_allclose(node_depths, [result.depth for result in results], rtol=1e-5)
