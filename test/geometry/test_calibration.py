from dataclasses import astuple, replace

import numpy as np
import pytest
from builders import VGA_CAMERA
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros import Calibration, Camera, FieldOfView, MonodepthError
from monodepth_ros.geometry.rectification import Rectifier
from monodepth_ros.image_proc.resize import compute_patch_grid

PINHOLE = Calibration.from_camera(VGA_CAMERA)
SIDE_LENGTHS = st.integers(2, 5000)


@given(SIDE_LENGTHS, SIDE_LENGTHS)
def test_resizing_keeps_the_rays_through_the_image_corners(width, height):
    resized = VGA_CAMERA.resized(width, height)
    assert resized.unproject(-0.5, -0.5, 1) == pytest.approx(VGA_CAMERA.unproject(-0.5, -0.5, 1))
    assert resized.unproject(width - 0.5, height - 0.5, 1) == pytest.approx(
        VGA_CAMERA.unproject(639.5, 479.5, 1)
    )


@given(st.floats(0.2, 5), st.integers(100, 600))
def test_patch_grid_has_aspect_ratio_of_image(aspect, tokens):
    columns, rows = compute_patch_grid(aspect, tokens)
    assert columns / rows == pytest.approx(aspect, rel=0.05)
    assert columns * rows == pytest.approx(tokens, rel=0.25)


def test_90_degree_fov_has_focal_length_of_half_width():
    assert astuple(Camera.from_fov(640, 480, 90))[:6] == pytest.approx(
        (640, 480, 320, 320, 319.5, 239.5)
    )


def test_fov_in_radians_is_rejected():
    with pytest.raises(MonodepthError, match='radians'):
        FieldOfView(1.2)


@pytest.mark.parametrize(
    ('change', 'message'),
    [
        ({'k': (0.0,) * 9}, 'all zero'),
        ({'k': (float('nan'), *PINHOLE.k[1:])}, 'NaN'),
        ({'k': (-1.0, *PINHOLE.k[1:])}, 'positive'),
        ({'p': (1.0,) * 9}, 'P has 9 numbers'),
        ({'d': (0.1,), 'distortion_model': 'omni'}, 'omni'),
    ],
)
def test_invalid_calibration_error_names_cause(change, message):
    with pytest.raises(MonodepthError, match=message):
        replace(PINHOLE, **change)


def test_calibration_with_only_k_needs_no_rectification(sample_image):
    rectifier = Rectifier(replace(PINHOLE, r=(0.0,) * 9, p=(0.0,) * 12), 640, 480, False)
    assert rectifier.camera == VGA_CAMERA
    assert rectifier.rectify_image(sample_image) is sample_image


def test_roi_and_binning_apply_to_intrinsics():
    window = replace(PINHOLE, roi=(100, 40, 400, 200), binning=(2, 2))
    assert astuple(window.get_rectified_camera(200, 100))[:6] == pytest.approx(
        (200, 100, 260, 257.5, 112.25, 102.25)
    )


def test_calibration_scales_to_resized_image():
    assert PINHOLE.get_rectified_camera(320, 240).fx == 260


def test_image_of_other_aspect_ratio_is_rejected():
    with pytest.raises(MonodepthError, match=r'640x480.*1280x720'):
        PINHOLE.get_rectified_camera(1280, 720)


def test_corners_that_the_sensor_does_not_cover_have_no_depth():
    rectifier = Rectifier(replace(PINHOLE, d=(0.4,)), 640, 480, False)
    depth = rectifier.mask_invalid_pixels(np.ones((120, 160), np.float32))
    assert np.isnan(depth[0, 0])
    assert depth[60, 80] == 1
