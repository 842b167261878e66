import contextlib

import cv2
import numpy as np
import pytest
from builders import compute_plane_depth, write_image
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from monodepth_ros import MonodepthError
from monodepth_ros.config import GroundTruthSettings, InputSettings
from monodepth_ros.datasets import make3d
from monodepth_ros.datasets.factory import DatasetConfig, open_dataset

BLACK_IMAGE = np.zeros((48, 64, 3), np.uint8)


def write_depth(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.full((48, 64), value, np.uint16))


def test_tum_layout_pairs_by_stamp_and_uses_freiburg_intrinsics(tmp_path):
    directory = tmp_path / 'rgbd_dataset_freiburg3_long_office'
    times = {'rgb': ['10.00', '10.10', '10.90'], 'depth': ['10.01', '10.06', '10.11']}
    for index in range(3):
        write_image(directory / f'rgb/{times["rgb"][index]}.png', BLACK_IMAGE)
        write_depth(directory / f'depth/{times["depth"][index]}.png', 5000 * (index + 1))
    for stream, stamps in times.items():
        lines = ['# timestamp filename', *(f'{stamp} {stream}/{stamp}.png' for stamp in stamps)]
        (directory / f'{stream}.txt').write_text('\n'.join(lines))
    source = open_dataset(directory, DatasetConfig(ground_truth=GroundTruthSettings()))
    assert [frame.load().ground_truth[0, 0] for frame in source[:2]] == [1, 3]
    assert not source[2].has_ground_truth
    assert source.is_sequence
    assert source[1].stamp == 10_100_000_000
    assert source[0].camera_model.fx == 535.4


@pytest.fixture
def split_path(tmp_path):
    for room in ('a', 'b c'):
        write_image(tmp_path / f'raw/{room}/1.png', BLACK_IMAGE)
    write_depth(tmp_path / 'laser/a/1.png', 512)
    return tmp_path / 'split.txt'


def open_split(split_path, **settings):
    config = DatasetConfig(
        input=InputSettings(root=str(split_path.parent / 'raw')),
        ground_truth=GroundTruthSettings(depth_root=str(split_path.parent / 'laser'), **settings),
    )
    return open_dataset(split_path, config)


@pytest.mark.parametrize(
    'text',
    [
        'a/1.png a/1.png 72.5\n"b c/1.png" None 70',
        '\ufeff# test split\r\n/a/1.png\t/a/1.png   72.5 \r\n\r\n"/b c/1.png" none 7e1\r\n',
        'a\\1.png a\\1.png 72.5\n"b c\\1.png" None 70\n',
    ],
)
def test_split_file_is_independent_of_text_formatting(split_path, text):
    split_path.write_bytes(text.encode())
    samples = [frame.load() for frame in open_split(split_path, depth_scale=256)]
    assert [sample.frame.name for sample in samples] == ['a_1', 'b c_1']
    assert [sample.rectifier.camera.fx for sample in samples] == [72.5, 70]
    assert samples[0].ground_truth[0, 0] == 2
    assert samples[1].ground_truth is None


def test_absolute_paths_in_a_split_file_need_the_filesystem_root(split_path):
    split_path.write_text(f'"{split_path.parent}/raw/a/1.png" None 70')
    with pytest.raises(MonodepthError, match='use / for absolute paths'):
        open_dataset(split_path)
    (frame,) = open_dataset(split_path, DatasetConfig(input=InputSettings(root='/')))
    assert np.array_equal(frame.load_image(), BLACK_IMAGE)


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('a/1.png a/1.png 72.5', '--depth-scale'),
        ('\nb c/1.png None 70', 'line 2.*double quotes'),
        ('a/1.png None 72,5', 'not a focal length'),
        ('a/1.png None nan', 'not a focal length'),
        ('z/1.png None 70', '--root'),
        ('# nothing', 'no images'),
    ],
)
def test_invalid_split_file_error_names_the_cause(split_path, text, cause):
    split_path.write_text(text)
    with pytest.raises(MonodepthError, match=cause):
        open_split(split_path)


@given(
    st.lists(st.sampled_from(['1.png', ' ', '\t', '\n', '"', '/', '..', '7', '#', '\0', 'None']))
)
def test_accepted_split_file_gives_unique_file_names(tmp_path_factory, tokens):
    directory = tmp_path_factory.mktemp('list')
    (directory / '1.png').touch()
    (directory / 'list.txt').write_text('1.png None 7\n' * 2 + ''.join(tokens))
    with contextlib.suppress(MonodepthError):
        names = [frame.name for frame in open_dataset(directory / 'list.txt')]
        assert len(set(names)) == len(names)
        assert '/' not in ''.join(names)


def test_make3d_ranges_are_converted_to_z_depth(tmp_path):
    camera = make3d.CAMERA.resized(305, 55)
    depth = compute_plane_depth(camera, (0.1, 0.4, 1), 12)
    x, y, z = camera.unproject(*np.indices(depth.shape)[::-1], depth)
    (tmp_path / 'Gridlaserdata').mkdir()
    grid = np.dstack([-y, x, z, np.sqrt(x * x + y * y + z * z)])
    savemat(tmp_path / 'Gridlaserdata/depth_sph_corr-op1-p-015t000.mat', {'Position3DGrid': grid})
    write_image(tmp_path / 'Test134/img-op1-p-015t000.jpg', np.zeros((284, 213, 3), np.uint8))
    source = open_dataset(tmp_path)
    (frame,) = source
    assert np.allclose(frame.load().ground_truth, depth, rtol=1e-4)
    assert source.ground_truth_limits.max_depth == 70
