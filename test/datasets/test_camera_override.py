import cv2
import numpy as np
import pytest
from builders import VGA_CAMERA

from monodepth_ros import Camera, MonodepthError
from monodepth_ros.config import CameraSettings
from monodepth_ros.datasets.factory import DatasetConfig, open_dataset
from monodepth_ros.geometry.calibration_files import format_calibration

COLMAP_CAMERA = '1 PINHOLE 640 480 520 515 325.5 245.5\n'


@pytest.fixture
def image_directory(tmp_path):
    for name in ('a.png', 'b.png'):
        cv2.imwrite(str(tmp_path / name), np.zeros((480, 640, 3), np.uint8))
    return tmp_path


def read_frame_cameras(directory, **settings):
    dataset = open_dataset(directory, DatasetConfig(CameraSettings(**settings)))
    return [frame.load().rectifier.camera for frame in dataset]


@pytest.mark.parametrize('is_override', [False, True])
def test_implausible_calibration_is_uncalibrated_and_reported_once(
    image_directory, capsys, is_override
):
    path = image_directory / ('other.yaml' if is_override else 'camera.yaml')
    path.write_text(format_calibration(Camera(640, 480, 277, 277, 160, 120)))
    cameras = read_frame_cameras(image_directory, camera=str(path) if is_override else '')
    assert cameras == [None, None]
    assert capsys.readouterr().err.count('treated as uncalibrated: K (fx=277') == 1


def test_rescaled_calibration_is_reported_once(image_directory, capsys):
    (image_directory / 'camera.yaml').write_text(format_calibration(VGA_CAMERA.resized(1280, 960)))
    assert read_frame_cameras(image_directory) == [VGA_CAMERA, VGA_CAMERA]
    assert capsys.readouterr().err.count('1280x960 and is rescaled by 0.5') == 1


def test_camera_setting_accepts_a_file_url(image_directory):
    (image_directory / 'other.yaml').write_text(format_calibration(VGA_CAMERA))
    url = (image_directory / 'other.yaml').as_uri()
    assert read_frame_cameras(image_directory, camera=url) == [VGA_CAMERA, VGA_CAMERA]


def test_colmap_camera_beside_the_images_is_used(image_directory):
    (image_directory / 'cameras.txt').write_text(COLMAP_CAMERA)
    assert read_frame_cameras(image_directory) == [VGA_CAMERA, VGA_CAMERA]


def test_several_colmap_cameras_beside_the_images_are_rejected(image_directory):
    (image_directory / 'cameras.txt').write_text(COLMAP_CAMERA + '2 PINHOLE 64 48 50 50 32 24')
    with pytest.raises(MonodepthError, match=r'COLMAP camera list with 2 cameras.*--camera'):
        open_dataset(image_directory)
