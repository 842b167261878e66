"""Bags in the layouts of librealsense's ROS 1 and ROS 2 writers."""

import struct
from dataclasses import replace

import bag_builders as make
import numpy as np
import pytest
from bag_builders import open_bag_recorder, to_stamp_ns
from builders import VGA_CAMERA, compute_plane_depth

from monodepth_ros import Camera
from monodepth_ros.config import GroundTruthSettings
from monodepth_ros.datasets.factory import DatasetConfig, open_dataset
from monodepth_ros.geometry.transforms import make_transform

COLOR = '/device_0/sensor_1/Color_0'
DEPTH = '/device_0/sensor_0/Depth_0'
INFRARED = '/device_0/sensor_0/Infrared_1'
DEPTH_UNITS = '/device_0/sensor_0/option/Depth_Units/value'
COLOR_CAMERA = VGA_CAMERA.resized(160, 120)
DEPTH_CAMERA = Camera.from_fov(200, 150, 85)
DEPTH_TO_COLOR = (0.15, 0.0, 0.05), (0.0, np.sin(0.02), 0.0, np.cos(0.02))
"""The translation and the quaternion."""

PLANE_NORMAL = np.array([0.3, 0, 1])
PIXELS = np.full((120, 160, 3), (200, 10, 10), np.uint8)
DISTORTION = [-0.05, 0.06, 0.0, 0.0, -0.02]


def write_ros1_bag(path, version='1', distortion=(0.0,) * 5):
    """Depth is in units of 0.25 mm. Version "1" images declare that, overriding the option."""
    depth = (compute_plane_depth(DEPTH_CAMERA, PLANE_NORMAL, 2) * 4000).round().astype('u2')
    streams = (
        (COLOR, COLOR_CAMERA, PIXELS, 'rgb8', 0, DEPTH_TO_COLOR),
        (DEPTH, DEPTH_CAMERA, depth, 'mono16', 0.00025, ((0, 0, 0), (0, 0, 0, 1))),
    )
    with open_bag_recorder(path, 'ros1') as record:
        record(
            DEPTH_UNITS,
            make.build_message('std_msgs/Float32', 0.001 if version == '1' else 0.00025),
            1,
        )
        for stream, camera, pixels, encoding, depth_units, extrinsics in streams:
            info = replace(
                make.build_camera_info(camera, 0, ''),
                distortion_model='Inverse Brown Conrady',
                d=np.array(distortion),
                r=np.zeros(9),
                p=np.zeros(12),
            )
            record(f'{stream}/info/camera_info', info, 1)
            record(
                f'{stream}/tf/0',
                make.build_tf_message('', '', *extrinsics).transforms[0].transform,
                1,
            )
            suffix = struct.pack('<f', depth_units) if version == '1' else b''
            image = make.build_image(pixels, to_stamp_ns(0), version, encoding)
            record(f'{stream}/image/data', image, 10**8, suffix)
    return path


@pytest.mark.parametrize('version', ['0', '1'])
def test_viewer_bag_gives_the_color_image_and_its_calibration(tmp_path, version):
    (frame,) = open_dataset(write_ros1_bag(tmp_path / 'a.bag', version, DISTORTION))
    assert np.array_equal(frame.load_image(), PIXELS)
    assert frame.load().rectifier.camera == COLOR_CAMERA
    assert frame.camera_model.distortion_model == 'plumb_bob'
    assert list(frame.camera_model.d) == DISTORTION


@pytest.mark.parametrize('version', ['0', '1'])
def test_viewer_bag_depth_is_registered_in_meters(tmp_path, version):
    path = write_ros1_bag(tmp_path / 'a.bag', version)
    (frame,) = open_dataset(path, DatasetConfig(ground_truth=GroundTruthSettings()))
    depth = frame.load().ground_truth
    transform = make_transform(*DEPTH_TO_COLOR)
    normal = transform[:3, :3] @ PLANE_NORMAL
    camera = COLOR_CAMERA.resized(*depth.shape[::-1])
    expected = compute_plane_depth(camera, normal, 2 + normal @ transform[:3, 3])
    assert np.nanmax(abs(depth / expected - 1)) < 0.005


def test_viewer_db3_has_depth_units_as_text_and_infrared_as_16uc1(tmp_path):
    counts = np.full((120, 160), 20_000, 'u2')
    with open_bag_recorder(tmp_path / 'run', 'sqlite3') as record:
        record(DEPTH_UNITS, make.build_message('std_msgs/String', '0.000100'), 1)
        for stream, encoding in ((INFRARED, '16UC1'), (DEPTH, 'mono16')):
            record(f'{stream}/image/camera_info', make.build_camera_info(COLOR_CAMERA))
            record(f'{stream}/image/data', make.build_image(counts, encoding=encoding))
    source = open_dataset(tmp_path / 'run', DatasetConfig(ground_truth=GroundTruthSettings()))
    (frame,) = source
    assert source.topics['image'] == f'{INFRARED}/image/data'
    assert np.allclose(frame.load().ground_truth, 2)
