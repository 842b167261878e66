import math

import numpy as np
import pytest

from monodepth_ros import Calibration, read_calibration
from monodepth_ros.geometry.distortion import find_distortion_limit
from monodepth_ros.geometry.rectification import Rectifier

K = (520, 0, 320, 0, 520, 240, 0, 0, 1)
WIDE_P = (200, 0, 320, 0, 0, 200, 240, 0, 0, 0, 1, 0)
BARREL = Calibration(640, 480, K, (-0.35, 0, 0, 0, 0), p=WIDE_P)
FOLD_RADIUS = 1 / math.sqrt(3 * 0.35)
"""Where r (1 - 0.35 r^2) has its maximum."""


@pytest.mark.parametrize(
    ('model', 'expected_angle'),
    [('plumb_bob', math.atan(FOLD_RADIUS)), ('equidistant', FOLD_RADIUS)],
)
def test_limit_is_the_maximum_of_the_distorted_radius(model, expected_angle):
    limit = find_distortion_limit(Calibration(640, 480, K, (-0.35,), model))
    assert limit == pytest.approx((expected_angle, FOLD_RADIUS * 2 / 3), abs=1e-3)


def test_pole_next_to_a_zero_is_not_a_limit():
    calibration = Calibration(640, 480, K, (-4.0002, 0, 0, 0, 0, -4), 'rational_polynomial')
    assert math.degrees(find_distortion_limit(calibration)[0]) > 89


@pytest.mark.parametrize('rectified', [False, True])
def test_depth_is_nan_where_the_polynomial_folds_back(rectified):
    depth = Rectifier(BARREL, 640, 480, rectified).mask_invalid_pixels(
        np.ones((480, 640), np.float32)
    )
    radii = np.hypot(np.arange(640) - 320, np.arange(480)[:, None] - 240) / 200
    assert np.isnan(depth[radii > FOLD_RADIUS + 0.005]).all()
    assert (depth[radii < 0.49] == 1).all()


def test_ground_truth_is_nan_where_the_polynomial_folds_back():
    depth = Rectifier(BARREL, 640, 480, False).rectify_depth(np.ones((480, 640), np.float32))
    assert np.isnan(depth[240, 600])


def test_rectified_image_is_not_mirrored():
    gradient = np.tile(np.arange(640, dtype=np.float32), (480, 1))
    row = Rectifier(BARREL, 640, 480, False).rectify_image(gradient)[240]
    assert np.diff(row).min() >= 0


def test_raw_pixel_maps_to_its_ray_before_the_fold():
    raw_x = 320 + 520 * 0.5 * (1 - 0.35 * 0.5**2)
    pixels = Rectifier(BARREL, 640, 480, False).rectify_points(np.array([[raw_x, 240]]))
    assert pixels.tolist() == [[420, 240]]


def test_only_the_folded_corner_of_a_real_calibration_is_invalid(data_directory):
    calibration = read_calibration(data_directory / 'calibration/raspicam/camerav2_1640x1232.yaml')
    is_valid = Rectifier(calibration, 1640, 1232, False).get_valid_mask((1232, 1640))
    assert not is_valid[1150:, 1550:].any()
    assert is_valid[20:940, 20:1260].all()
