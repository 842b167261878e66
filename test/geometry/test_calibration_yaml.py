from contextlib import suppress

import cv2
import numpy as np
import pytest
from builders import VGA_CAMERA
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros import MonodepthError, read_calibration
from monodepth_ros.geometry.rectification import Rectifier

CALIBRATION = """image_width: 640
image_height: 480
camera_matrix:
  rows: 3
  data: [5.2e+02, 0., 325, 0, 515, 245, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  data: [-0.1, 1e-05, 0, 0, 0]
"""


@pytest.mark.parametrize(
    'text',
    [
        CALIBRATION,
        '\ufeff' + CALIBRATION.replace('\n', '\r\n'),
        CALIBRATION.replace('  ', '\t'),
        '%YAML:1.0\n---\n' + CALIBRATION.replace('matrix:', 'matrix: !!opencv-matrix'),
    ],
    ids=['plain', 'windows', 'tabs', 'opencv'],
)
def test_calibration_is_independent_of_text_formatting(tmp_path, text):
    (tmp_path / 'camera.yaml').write_bytes(text.encode())
    calibration = read_calibration(tmp_path / 'camera.yaml')
    assert calibration.get_raw_camera(640, 480) == VGA_CAMERA
    assert calibration.d == (-0.1, 1e-5, 0, 0, 0)


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('', 'is empty'),
        ('camera_name: front', 'no .image_width'),
        (CALIBRATION + 'image_width: 1\n', 'image_width is given twice'),
        (CALIBRATION.replace('515,', '515,5,'), 'K has 10 numbers'),
        ('[' * 5000, 'not valid YAML'),
        ('#' * 70000, 'over the limit'),
    ],
    ids=['empty', 'no_size', 'twice', 'comma', 'deep', 'huge'],
)
def test_invalid_calibration_error_names_the_cause(tmp_path, text, message):
    (tmp_path / 'camera.yaml').write_text(text)
    with pytest.raises(MonodepthError, match=message):
        read_calibration(tmp_path / 'camera.yaml')


@given(
    st.integers(0, len(CALIBRATION)), st.integers(0, 9), st.text('[]{}:,-*&! \n0e.x', max_size=4)
)
def test_corrupt_calibration_raises_only_monodepth_error(tmp_path_factory, start, length, edit):
    path = tmp_path_factory.getbasetemp() / 'edited.yaml'
    path.write_text(CALIBRATION[:start] + edit + CALIBRATION[start + length :])
    with suppress(MonodepthError):
        assert len(read_calibration(path).k) == 9


def write_with_opencv(calibration, path):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.write('image_width', calibration.width)
    storage.write('image_height', calibration.height)
    storage.write('fisheye_model', int(calibration.is_fisheye))
    storage.write('camera_matrix', np.reshape(calibration.k, (3, 3)))
    storage.write('distortion_coefficients', np.reshape(calibration.d, (-1, 1)))
    storage.write('rectification_matrix', np.reshape(calibration.r, (3, 3)))
    storage.write('projection_matrix', np.reshape(calibration.p, (3, 4)))
    storage.release()
    return path


def test_driver_calibrations_are_unchanged_by_notepad_and_opencv(data_directory, tmp_path):
    paths = sorted((data_directory / 'calibration').rglob('*.yaml'))
    assert paths
    for path in paths:
        calibration = read_calibration(path)
        assert Rectifier(calibration, calibration.width, calibration.height, False).camera.fx > 100
        (tmp_path / 'notepad.yaml').write_text(path.read_text(), 'utf-8-sig', newline='\r\n')
        assert read_calibration(tmp_path / 'notepad.yaml') == calibration
        reloaded = read_calibration(write_with_opencv(calibration, tmp_path / 'opencv.yml'))
        for field in ('width', 'height', 'is_fisheye', 'k', 'd', 'r', 'p'):
            assert getattr(reloaded, field) == getattr(calibration, field), path
