"""Header stamps, CameraInfo changes and directories with several recordings."""

from dataclasses import replace

import bag_builders as make
import numpy as np
import pytest
from bag_builders import BODY_TO_OPTICAL, open_bag_recorder, to_stamp_ns
from builders import VGA_CAMERA, PlaneMethod

from monodepth_ros import Pipeline
from monodepth_ros.config import DatasetAnchorSettings, GroundTruthSettings
from monodepth_ros.datasets.factory import DatasetConfig, open_dataset
from monodepth_ros.evaluation.evaluate import evaluate_pipelines

CAMERA = VGA_CAMERA.resized(160, 120)
PIXELS = np.zeros((120, 160, 3), np.uint8)


def make_info(focal, stamp):
    return make.build_camera_info(replace(CAMERA, fx=focal, fy=focal), stamp)


def read_focal_lengths(path):
    return [frame.camera_model and frame.camera_model.k[0] for frame in open_dataset(path)]


def write_bag_file(path, seconds, focal=None):
    """Write two images; the CameraInfo is receive_time_ns 10 ms after the first."""
    directory = path.parent / f'{path.stem}_directory'
    with open_bag_recorder(directory) as record:
        record('/cam/image_raw', make.build_image(PIXELS, to_stamp_ns(seconds)))
        if focal:
            record('/cam/camera_info', make_info(focal, to_stamp_ns(seconds + 0.01)))
        record('/cam/image_raw', make.build_image(PIXELS, to_stamp_ns(seconds + 0.5)))
    next(directory.glob('*.mcap')).rename(path)


@pytest.mark.parametrize('constant_stamp', [0, to_stamp_ns(-50)])
@pytest.mark.parametrize('storage', ['mcap', 'ros1'])
def test_unstamped_bag_scores_like_stamped_bag(tmp_path, sample_image, storage, constant_stamp):
    def score_bag(path, is_stamped):
        with open_bag_recorder(path, storage) as record:
            for index in range(8):
                receive_time_ns = to_stamp_ns(index / 10)
                stamp = receive_time_ns if is_stamped else constant_stamp
                depth = np.full((120, 160), 1 + index / 2, np.float32)
                record('/cam/camera_info', make.build_camera_info(CAMERA, stamp), receive_time_ns)
                record(
                    '/cam/image', make.build_image(sample_image[::4, ::4], stamp), receive_time_ns
                )
                record(
                    '/cam/depth', make.build_image(depth, stamp, encoding='32FC1'), receive_time_ns
                )
        source = open_dataset(path, DatasetConfig(ground_truth=GroundTruthSettings()))
        summary = evaluate_pipelines(source, {'plane': Pipeline(method=PlaneMethod())}).summary
        return [summary[name] for name in ('frames_scored', 'delta1', 'abs_rel', 'jitter')]

    assert score_bag(tmp_path / 'a.bag', False) == score_bag(tmp_path / 'b.bag', True)


def test_zero_stamps_of_anchors_and_tf_use_recording_times(tmp_path):
    with open_bag_recorder(tmp_path / 'run') as record:
        for index in range(4):
            receive_time_ns = to_stamp_ns(index / 10)
            record(
                '/tf',
                make.build_tf_message('base', 'optical', (index, 0, 0), BODY_TO_OPTICAL, 0),
                receive_time_ns,
            )
            record('/odom', make.build_odometry((10.0 * index, 0.0, 0.0), 0, 0), receive_time_ns)
            record(
                '/points',
                make.build_point_cloud([(0, 0, 1 + index)], 0, 'optical'),
                receive_time_ns,
            )
            record('/cam/image', make.build_image(PIXELS, 0), receive_time_ns)
    anchors = DatasetAnchorSettings(range_topic='/points', odometry_topic='/odom')
    frames = list(open_dataset(tmp_path / 'run', DatasetConfig(anchors=anchors)))
    assert [frame.get_pose()[0, 3] for frame in frames] == pytest.approx([0, 11, 22, 33])
    assert [frame.load().load_ranges()[2, 0] for frame in frames] == pytest.approx([1, 2, 3, 4])


@pytest.mark.parametrize(
    'info_stamps',
    [
        (to_stamp_ns(0), to_stamp_ns(10)),
        (0, 0),
        (to_stamp_ns(0), to_stamp_ns(0)),
        (0, to_stamp_ns(-500)),
    ],
)
def test_latched_camera_info_applies_from_when_it_changes(tmp_path, info_stamps):
    with open_bag_recorder(tmp_path / 'run', 'sqlite3') as record:
        record('/cam/camera_info', make_info(130, info_stamps[0]), to_stamp_ns(0))
        record('/cam/camera_info', make_info(150, info_stamps[1]), to_stamp_ns(10))
        for seconds in (1, 6, 9.9, 10, 15):
            record('/cam/image_raw', make.build_image(PIXELS, to_stamp_ns(seconds)))
    assert read_focal_lengths(tmp_path / 'run') == [130, 130, 130, 150, 150]


@pytest.mark.parametrize('info_delay_s', [-0.25, 0.25])
def test_streamed_camera_info_is_matched_by_stamp(tmp_path, info_delay_s):
    with open_bag_recorder(tmp_path / 'run', 'sqlite3') as record:
        for index in range(5):
            stamp = to_stamp_ns(index / 10)
            record(
                '/cam/camera_info',
                make_info(130 + index, stamp),
                to_stamp_ns(index / 10 + info_delay_s),
            )
            record('/cam/image_raw', make.build_image(PIXELS, stamp))
    assert read_focal_lengths(tmp_path / 'run') == [130, 131, 132, 133, 134]


@pytest.mark.parametrize('second_focal', [150, None])
@pytest.mark.parametrize(
    ('names', 'second_start_s'),
    [(('a', 'b'), -100), (('a', 'b'), 100), (('run_0', 'run_1'), -100), (('run_0', 'run_1'), 0)],
)
def test_each_recording_uses_its_own_camera_info(tmp_path, names, second_start_s, second_focal):
    write_bag_file(tmp_path / f'{names[0]}.mcap', 0, 130)
    write_bag_file(tmp_path / f'{names[1]}.mcap', second_start_s, second_focal)
    assert read_focal_lengths(tmp_path) == [130, 130, second_focal, second_focal]


@pytest.mark.parametrize(
    'names',
    [('run_0', 'run_1'), ('run_2024-05-01-10-00-00_0', 'run_2024-05-01-10-00-05_1')],
)
def test_split_files_share_a_latched_camera_info(tmp_path, names):
    write_bag_file(tmp_path / f'{names[0]}.mcap', 0, 130)
    write_bag_file(tmp_path / f'{names[1]}.mcap', 5)
    assert read_focal_lengths(tmp_path) == [130] * 4


def test_lidar_in_its_own_file_joins_the_recording_that_it_overlaps(tmp_path):
    write_bag_file(tmp_path / 'a.mcap', 100, 130)
    write_bag_file(tmp_path / 'b.mcap', 0, 130)
    with open_bag_recorder(tmp_path / 'lidar') as record:
        for seconds in (0, 0.5):
            record('/points', make.build_point_cloud([(0, 0, 2)], to_stamp_ns(seconds), 'optical'))
    (tmp_path / 'lidar/lidar.mcap').rename(tmp_path / 'lidar.mcap')
    frames = open_dataset(tmp_path, DatasetConfig(ground_truth=GroundTruthSettings()))
    assert [frame.has_ground_truth for frame in frames] == [False, False, True, True]
