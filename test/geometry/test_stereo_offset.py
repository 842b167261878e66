from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from monodepth_ros import Calibration, Camera
from monodepth_ros.conversions.outputs import OUTPUT_SPECS
from monodepth_ros.depth_proc.point_cloud import create_point_cloud
from monodepth_ros.geometry.projection import points_to_depth_image, register_depth

LEFT = Camera(64, 48, 50, 50, 32, 24)
P = (50, 0, 32, -6, 0, 50, 24, 2, 0, 0, 1, 0)
RIGHT = replace(Calibration.from_camera(LEFT), p=P).get_rectified_camera(64, 48)
DEPTH = np.full((48, 64), 2, np.float32)


def test_offset_comes_from_p_and_is_kept_by_resizing():
    assert RIGHT.resized(32, 24).offset_m == pytest.approx((0.12, -0.04))


def test_cloud_projects_through_p_to_its_pixels():
    cloud = create_point_cloud(DEPTH, np.zeros((48, 64, 3), np.uint8), RIGHT)
    u, v, w = np.reshape(P, (3, 4)) @ [cloud['x'], cloud['y'], cloud['z'], np.ones(len(cloud))]
    assert np.array([v / w, u / w]) == pytest.approx(np.indices((48, 64)).reshape(2, -1), abs=1e-4)


def test_published_camera_info_keeps_the_offset():
    fields = OUTPUT_SPECS['depth/camera_info'].to_fields(SimpleNamespace(camera=RIGHT))
    assert fields['p'] == pytest.approx(P)


def test_lidar_point_is_projected_through_p():
    depth = points_to_depth_image(np.array([[0.0], [0.0], [2.0]]), np.eye(4), RIGHT)
    assert np.argwhere(depth == 2).tolist() == [[25, 29]]


@pytest.mark.parametrize(
    ('depth_camera', 'image_camera', 'expected_pixel'),
    [(LEFT, RIGHT, [25, 29]), (RIGHT, LEFT, [23, 35]), (RIGHT, RIGHT, [24, 32])],
)
def test_depth_registration_uses_both_offsets(depth_camera, image_camera, expected_pixel):
    depth = np.full_like(DEPTH, np.nan)
    depth[24, 32] = 2
    registered = register_depth(depth, depth_camera, np.eye(4), image_camera)
    assert np.argwhere(registered == 2).tolist() == [expected_pixel]
