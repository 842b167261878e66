import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros.cli.main import main
from monodepth_ros.datasets.base import FrameStream
from monodepth_ros.datasets.frame import Frame
from monodepth_ros.labeling.config import LabelingConfig
from monodepth_ros.labeling.page import create_annotation_tasks, sample_point_pairs


def sample_frame_indices(image, count, reported_count, blank_indices=()):
    small = image[::8, ::8].copy()
    frames = (
        Frame(str(n), np.zeros_like(small) if n in blank_indices else small) for n in range(count)
    )
    tasks = create_annotation_tasks(
        FrameStream('s', frames, reported_count), LabelingConfig(images=10)
    )
    return [int(task['key'].split('/')[2]) for task in tasks]


def test_sampling_is_uniform_and_skips_blank_frames(sample_image):
    assert sample_frame_indices(sample_image, 100, 100, blank_indices={20, 21}) == [
        0,
        10,
        22,
        *range(30, 100, 10),
    ]


def test_short_input_is_sampled_completely(sample_image):
    assert sample_frame_indices(sample_image, 3, 3) == [0, 1, 2]


@pytest.mark.parametrize('reported_count', [None, 5])
def test_sampling_covers_stream_of_unknown_length(sample_image, reported_count):
    indices = sample_frame_indices(sample_image, 1000, reported_count)
    assert len(indices) == 10
    assert np.diff([*indices, 1000]).max() < 200


@given(st.integers(25, 5000), st.integers(25, 5000), st.integers(1, 50), st.integers(0, 999))
def test_pairs_are_distinct_pixels_inside_image(width, height, count, seed):
    a, b = (
        sample_point_pairs(width, height, count, np.random.default_rng(seed))
        .reshape(-1, 2, 2)
        .swapaxes(0, 1)
    )
    assert len(a) == count
    assert (a != b).any(1).all()
    assert (np.minimum(a, b) >= 0).all()
    assert (np.maximum(a, b) < (width, height)).all()


def test_csv_output_path_is_rejected(tmp_path, capsys):
    assert main(['label', str(tmp_path), '--out', str(tmp_path / 'labels.csv')]) == 2
    assert '.html' in capsys.readouterr().err
