import cv2
import numpy as np
import pytest
from builders import VGA_CAMERA, compute_plane_depth, get_xyz
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros import Camera
from monodepth_ros.depth_proc.point_cloud import create_point_cloud

SMALL_CAMERA = VGA_CAMERA.resized(160, 120)
GRAY_IMAGE = np.full((480, 640, 3), 128, np.uint8)


@given(st.floats(-0.5, 0.5), st.floats(-0.5, 0.5), st.floats(0.3, 30), st.floats(40, 90))
def test_plane_is_unprojected_completely(a, b, offset, fov):
    camera = Camera.from_fov(640, 480, fov)
    cloud = create_point_cloud(
        compute_plane_depth(camera.resized(160, 120), (a, b, 1), offset), GRAY_IMAGE, camera
    )
    assert len(cloud) == 160 * 120
    assert np.allclose(get_xyz(cloud) @ (a, b, 1), offset, rtol=1e-4)


def test_sphere_keeps_radius_and_color():
    center = np.array([0.4, -0.2, 3.0])
    radius = 0.7
    v, u = np.mgrid[:120, :160]
    rays = np.dstack(
        [
            (u - SMALL_CAMERA.cx) / SMALL_CAMERA.fx,
            (v - SMALL_CAMERA.cy) / SMALL_CAMERA.fy,
            np.ones_like(u),
        ]
    )
    projections = rays @ center
    squared_norms = (rays**2).sum(2)
    with np.errstate(invalid='ignore'):
        depth = (
            projections - np.sqrt(projections**2 - squared_norms * (center @ center - radius**2))
        ) / squared_norms
    cloud = create_point_cloud(
        depth.astype(np.float32), np.full_like(GRAY_IMAGE, (200, 100, 50)), VGA_CAMERA
    )
    assert len(cloud) > 0.95 * np.isfinite(depth).sum()
    assert np.allclose(np.linalg.norm(get_xyz(cloud) - center, axis=1), radius, atol=1e-4)
    assert {tuple(point) for point in cloud[['red', 'green', 'blue']].tolist()} == {(200, 100, 50)}


@pytest.mark.parametrize('blur', [0.5, 1, 2])
@pytest.mark.parametrize('far_side', [np.s_[:, 80:], np.s_[:60], np.tri(120, 160, dtype=bool)])
def test_flying_pixels_at_depth_edge_are_removed(blur, far_side):
    depth = np.ones((120, 160), np.float32)
    depth[far_side] = 4
    blurred = np.exp(cv2.GaussianBlur(np.log(depth), (0, 0), blur))
    z = create_point_cloud(blurred, GRAY_IMAGE, VGA_CAMERA)['z']
    assert not ((z > 1.15) & (z < 3.5)).any()
    assert len(z) > 0.88 * depth.size


@pytest.mark.parametrize('height', [0.1, 0.3, 1.5])
def test_ground_at_grazing_angle_is_kept(height):
    depth = compute_plane_depth(SMALL_CAMERA, (0, 1, 0), height)
    z = create_point_cloud(depth, GRAY_IMAGE, VGA_CAMERA)['z']
    max_depth = height * SMALL_CAMERA.fy / 6  # six rows below the horizon: 2 m away from 10 cm up
    assert (z < max_depth).sum() == (depth < max_depth).sum()


@pytest.mark.parametrize('width', [1, 2, 3])
def test_thin_pole_is_kept(width):
    depth = np.full((120, 160), 4, np.float32)
    depth[:, 50 : 50 + width] = 1
    assert (create_point_cloud(depth, GRAY_IMAGE, VGA_CAMERA)['z'] == 1).sum() == 120 * width


def test_sky_unknown_and_distant_pixels_give_no_points():
    depth = np.full((120, 160), 2, np.float32)
    depth[:20] = np.inf
    depth[20:40] = np.nan
    depth[40:60] = 9
    assert len(create_point_cloud(depth, GRAY_IMAGE, VGA_CAMERA)) == 80 * 160
    assert len(create_point_cloud(depth, GRAY_IMAGE, VGA_CAMERA, stride=2, max_range=5)) == 30 * 80
