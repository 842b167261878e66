import pickle

import cv2
import numpy as np
import pytest
from builders import write_image

from monodepth_ros import MonodepthError, read_image
from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.image_proc.image_files import read_depth


@pytest.mark.parametrize('path', ['a.png', '~/a.png'])
def test_read_image_accepts_a_string(tmp_path, monkeypatch, sample_image, path):
    write_image(tmp_path / 'a.png', sample_image)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('HOME', str(tmp_path))
    assert np.array_equal(read_image(path), sample_image)


@pytest.mark.parametrize(
    ('path', 'expected_message'),
    [
        ('missing.jpg', 'missing.jpg: No such file'),
        ('~no-such-user/a.jpg', 'No such file'),
        ('.', 'Is a directory'),
        ('empty.jpg', 'empty.jpg: 0 bytes'),
        ('depth.tiff', 'depth.tiff'),
        ('a\0.jpg', 'null'),
        (None, 'path must be a str or a Path, not NoneType'),
        (b'\xff\xd8', 'not bytes'),
    ],
)
def test_read_image_raises_monodepth_error(tmp_path, monkeypatch, path, expected_message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'empty.jpg').touch()
    cv2.imwrite('depth.tiff', np.ones((8, 8), np.float32))
    with pytest.raises(MonodepthError, match=expected_message):
        read_image(path)


@pytest.mark.parametrize(('dtype', 'value'), [('float32', 2.5), ('float64', 2.5), ('uint16', 2500)])
def test_float_depth_files_are_in_metres_and_integers_are_scaled(tmp_path, dtype, value):
    cv2.imwrite(str(tmp_path / 'a.tiff'), np.array([[value, 0]], dtype))
    np.testing.assert_array_equal(read_depth(tmp_path / 'a.tiff', 1000), [[2.5, np.nan]])


@pytest.mark.parametrize('order', [1, -1])
def test_16_bit_directory_has_steady_brightness_in_any_read_order(tmp_path, order):
    for index, maximum in enumerate([1000, 1100, 990, 1050]):
        pixels = np.full((48, 64), 550, np.uint16)
        pixels[:8], pixels[-8:] = 0, maximum
        cv2.imwrite(str(tmp_path / f'{index}.png'), pixels)
    frames = pickle.loads(pickle.dumps(open_dataset(tmp_path).frames))  # as DataLoader workers do
    assert [frame.load_image()[24, 0, 0] for frame in frames[::order]] == [127] * 4
