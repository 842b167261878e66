import struct
from contextlib import suppress

import cv2
import numpy as np
import pytest
from builders import VGA_CAMERA, write_camera, write_image, write_rgbd_directory
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros import Camera, FieldOfView, MonodepthError, read_image
from monodepth_ros.config import CameraSettings
from monodepth_ros.datasets.directory import read_per_image_cameras
from monodepth_ros.datasets.factory import DatasetConfig, open_dataset


def test_files_are_found_in_natural_order(tmp_path, sample_image):
    directory = tmp_path / 'Café photos'
    for name in ('frame10.JPG', 'frame2.png', '._frame2.png', 'été 1.jpg', 'été 1.png'):
        write_image(directory / name, sample_image[:20, :20])
    dataset = open_dataset(directory)
    assert [frame.name for frame in dataset] == [
        'frame2',
        'frame10',
        'été 1.jpg',
        'été 1.png',
    ]
    assert np.array_equal(dataset[0].load_image(), sample_image[:20, :20])
    assert not dataset.is_sequence


def test_exif_rotation_is_applied(tmp_path, sample_image):
    exif = b'Exif\0\0II*\0' + struct.pack('<IHHHIII', 8, 1, 0x112, 3, 1, 6, 0)
    jpeg = write_image(tmp_path / 'plain.jpg', sample_image).read_bytes()
    (tmp_path / 'rotated.jpg').write_bytes(
        jpeg[:2] + b'\xff\xe1' + struct.pack('>H', len(exif) + 2) + exif + jpeg[2:]
    )
    assert np.array_equal(
        read_image(tmp_path / 'rotated.jpg'), np.rot90(read_image(tmp_path / 'plain.jpg'), -1)
    )


def test_sequence_is_ordered_and_stamped_by_its_stems(tmp_path, sample_image):
    for stem in ('1.5', '1.25', '1305031226.000000001'):
        write_image(tmp_path / 'rgb' / f'{stem}.png', sample_image[:9, :9])
    (tmp_path / 'poses.txt').touch()
    assert [frame.stamp for frame in open_dataset(tmp_path)] == [
        1_250_000_000,
        1_500_000_000,
        1305031226_000000001,
    ]


@pytest.mark.parametrize(
    ('line', 'cause'),
    [
        ('0 128 96 90 90 63.5', 'expected "stem width height fx fy cx cy"'),
        ('0 128 96 90,5 90 63.5 47.5', 'could not convert'),
        ('0 128 96 nan 90 63.5 47.5', 'finite, positive'),
        ('0 128 96 9 9 1 1\n0 128 96 8 8 1 1', 'listed twice'),
    ],
)
def test_invalid_camera_list_error_names_the_line(tmp_path, line, cause):
    (write_rgbd_directory(tmp_path, 1) / 'cameras.txt').write_text(f'# heading\n{line}\n')
    with pytest.raises(MonodepthError, match=f'cameras.txt, line [23]: .*{cause}'):
        open_dataset(tmp_path)


def test_camera_without_an_image_is_rejected(tmp_path):
    (write_rgbd_directory(tmp_path, 1) / 'cameras.txt').write_text('000 128 96 90 91 60 40\n')
    with pytest.raises(MonodepthError, match="no image has the stem '000'"):
        open_dataset(tmp_path)


@given(
    st.lists(st.text('0123456789.-einfa", ', max_size=4) | st.just('64'), min_size=6, max_size=6)
)
def test_corrupt_camera_list_raises_only_monodepth_error(tmp_path_factory, fields):
    directory = tmp_path_factory.mktemp('cameras')
    (directory / 'cameras.txt').write_text(' '.join(['a', *fields]))
    with suppress(MonodepthError):
        assert read_per_image_cameras(directory, {'a'})['a'].focal_length > 0


def test_depth_scale_is_read_from_dataset_yaml(tmp_path):
    write_rgbd_directory(tmp_path, count=1)
    cv2.imwrite(str(tmp_path / 'depth/0.png'), np.tile(np.uint16([0, 7500]), (48, 32)))
    (tmp_path / 'dataset.yaml').write_text('depth_scale: 5000\n')
    depth = open_dataset(tmp_path)[0].load().ground_truth
    assert np.array_equal(depth[0, :2], [np.nan, 1.5], equal_nan=True)


def test_misspelled_dataset_yaml_key_is_rejected(tmp_path):
    (write_rgbd_directory(tmp_path, count=1) / 'dataset.yaml').write_text('depth_scal: 5000\n')
    with pytest.raises(MonodepthError, match="did you mean 'depth_scale'"):
        open_dataset(tmp_path)


def test_fov_setting_overrides_camera_yaml(tmp_path):
    config = DatasetConfig(CameraSettings(fov=80))
    (frame,) = open_dataset(write_rgbd_directory(tmp_path, 1), config)
    assert frame.camera_model == FieldOfView(80)


def test_camera_setting_overrides_camera_yaml(tmp_path):
    config = DatasetConfig(CameraSettings(str(write_camera(tmp_path / 'vga.yaml', VGA_CAMERA))))
    (frame,) = open_dataset(write_rgbd_directory(tmp_path / 'a', 1), config)
    assert frame.camera_model.width == 640


def test_per_image_camera_overrides_camera_yaml(tmp_path):
    (write_rgbd_directory(tmp_path, 2) / 'cameras.txt').write_text('1 128 96 90 91 60 40\n')
    cameras = [frame.load().rectifier.camera for frame in open_dataset(tmp_path)]
    assert cameras == [Camera.from_fov(128, 96, 60), Camera(128, 96, 90, 91, 60, 40)]
