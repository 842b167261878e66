from dataclasses import replace

import cv2
import numpy as np
import pytest
from box_scenes import CAMERA, FRAME_PERIOD_NS, StubMethod, make_pose, render_room
from builders import get_xyz

from monodepth_ros import Calibration, Pipeline, Sensors
from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.image_proc.padding import detect_padding

IMAGE, DEPTH = render_room(make_pose())
ROWS, COLUMNS = np.indices(DEPTH.shape)
X = COLUMNS - 127.5
Y = ROWS - 95.5
PADDINGS = {
    'letterbox': (abs(Y) > 72, 0),
    'limited range letterbox': (abs(Y) > 72, 16),
    'pillarbox': (abs(X) > 96, 0),
    'one bar': (X > 96, 0),
    'corners': (np.hypot(X, Y) > 135, 0),
    'circle': (np.hypot(X - 5, Y) > 90, 0),
    'undistortion arcs': (abs(Y) > 80 + 16 * (X / 128) ** 2, 0),
    'gray bottom': (Y > 48, 128),
    'green bottom': (Y > 48, (0, 135, 0)),
    'black bottom': (Y > 48, 0),
}


def process_padded(name, camera=CAMERA):
    """The second frame of a sequence, in which the model reads the padding as an obstacle."""
    mask, color = PADDINGS[name]
    image = np.where(mask[..., None], np.uint8(color), IMAGE)
    image = cv2.imdecode(cv2.imencode('.jpg', image)[1], cv2.IMREAD_COLOR)
    pipeline = Pipeline(method=(method := StubMethod(DEPTH)))
    pipeline.process(IMAGE, camera, sensors=Sensors(0))
    method.depth = np.where(mask, 0.5, DEPTH)
    return pipeline.process(image, camera, sensors=Sensors(FRAME_PERIOD_NS))


@pytest.mark.parametrize('name', PADDINGS)
def test_padding_is_nan_and_scene_keeps_depth(name):
    mask, _ = PADDINGS[name]
    result = process_padded(name)
    is_scene = cv2.dilate(mask.view(np.uint8), np.ones((37, 37), np.uint8)) == 0
    assert np.isnan(result.depth[mask]).mean() > 0.98
    assert np.allclose(result.depth[is_scene], DEPTH[is_scene], rtol=0.01)


@pytest.mark.parametrize('name', ['letterbox', 'pillarbox', 'corners', 'circle'])
def test_black_border_is_no_obstacle(name):
    result = process_padded(name)
    assert get_xyz(result.cloud)[:, 2].min() > 1.5
    assert np.nanmin(result.scan.ranges) == pytest.approx(5, abs=0.05)


def test_beams_in_black_bars_are_nan():
    scan = process_padded('pillarbox').scan
    assert scan.angles[-1] > 0.6
    assert np.isnan(scan.ranges[abs(scan.angles) > 0.5]).all()


@pytest.mark.parametrize('name', ['gray bottom', 'green bottom', 'black bottom'])
def test_truncated_frame_reports_no_free_space(name):
    assert np.isnan(process_padded(name).scan.ranges).all()


def test_padding_is_rectified_with_image():
    result = process_padded(
        'letterbox', replace(Calibration.from_camera(CAMERA), d=(-0.3, 0.1, 0, 0))
    )
    is_black = cv2.erode((result.image.max(2) < 8).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    assert np.isnan(result.depth[is_black]).mean() > 0.98
    assert np.isfinite(result.depth[22, 10])


SCENE_REGIONS = {
    'white border': (np.s_[:8], 255),
    'saturated sky': (np.s_[:200], 255),
    'saturated floor': (np.s_[300:], 255),
    'gray wall': (np.s_[:300], 128),
    'simulated ground plane': (np.s_[300:], 155),
    'black object in a corner': (np.s_[300:, :200], 0),
    'two black rows': (np.s_[:2], 0),
}


@pytest.mark.parametrize('name', SCENE_REGIONS)
def test_uniform_scene_region_is_not_padding(sample_image, name):
    region, level = SCENE_REGIONS[name]
    image = sample_image.copy()
    image[region] = level
    assert detect_padding(image) is None


def test_dark_scene_is_not_padding(sample_image):
    radius = np.hypot(*(np.indices(sample_image.shape[:2]).T - (240, 320)).T)
    flashlight = np.exp(-((radius / 130) ** 2))[..., None]
    assert detect_padding(sample_image // 10) is None
    assert detect_padding(np.uint8(sample_image * flashlight)) is None


@pytest.mark.parametrize('name', ['nyu_val', 'low_camera', 'street_val'])
def test_real_frames_have_no_padding(data_directory, name):
    assert [
        f.name for f in open_dataset(data_directory / name).frames if detect_padding(f.load_image())
    ] == []
