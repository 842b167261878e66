import shutil
from dataclasses import replace

import bag_builders as make
import numpy as np
import pytest
from bag_builders import open_bag_recorder, to_stamp_ns
from builders import VGA_CAMERA

from monodepth_ros import Camera, MonodepthError
from monodepth_ros.config import GroundTruthSettings, InputSettings
from monodepth_ros.conversions.depth import decode_depth
from monodepth_ros.datasets.factory import DatasetConfig, open_dataset
from monodepth_ros.datasets.rosbag.files import find_bag_files
from monodepth_ros.datasets.rosbag.reader import BagReader


def write_numbered_bag(path, storage='mcap', compression='none', numbers=range(6)):
    """Each frame's pixel value is its number. A VGA frame is about one MCAP chunk."""
    with open_bag_recorder(path, storage, compression) as record:
        for number in numbers:
            record(
                '/cam/camera_info',
                make.build_camera_info(replace(VGA_CAMERA, fx=500 + number), to_stamp_ns(number)),
            )
            record(
                '/cam/image_raw',
                make.build_image(np.full((480, 640, 3), number, 'u1'), to_stamp_ns(number)),
            )
    return path


def read_frame_numbers(source):
    frames = list(source)
    for frame in frames:
        assert frame.camera_model.k[0] - 500 == frame.load_image()[0, 0, 0]
    return [(frame.stamp - to_stamp_ns(0)) / 1e9 for frame in frames]


@pytest.mark.parametrize(
    ('name', 'storage', 'compression'),
    [
        ('run', 'mcap', 'none'),
        ('run', 'mcap', 'storage'),
        ('run', 'mcap', 'file'),
        ('run', 'sqlite3', 'none'),
        ('run', 'sqlite3', 'message'),
        ('run', 'sqlite3', 'file'),
        ('run.bag', 'ros1', 'none'),
    ],
)
def test_every_storage_reads_with_or_without_its_metadata(tmp_path, name, storage, compression):
    path = write_numbered_bag(tmp_path / name, storage, compression).rename(
        tmp_path / f'café #1 %20? {name}'
    )
    source = open_dataset(path)
    assert source.frame_count == 6
    assert source.is_sequence
    assert read_frame_numbers(source) == [0, 1, 2, 3, 4, 5]
    if path.is_dir():
        assert read_frame_numbers(open_dataset(path / 'metadata.yaml')) == [0, 1, 2, 3, 4, 5]
        (path / 'metadata.yaml').unlink()
        for location in (path, *path.iterdir()):
            assert read_frame_numbers(open_dataset(location)) == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize('padding', [0, 4096])
def test_truncated_mcap_is_read_without_modification(tmp_path, padding):
    file = write_numbered_bag(tmp_path / 'run') / 'run.mcap'
    original = file.read_bytes()
    content = original[: len(original) * 3 // 4] + bytes(padding)
    file.write_bytes(content)
    source = open_dataset(file.parent)
    assert read_frame_numbers(source) == [0, 1, 2, 3]
    assert 'truncated' in source.warnings[0]
    assert file.read_bytes() == content


@pytest.mark.parametrize(
    ('name', 'storage', 'kept_fraction', 'cause'),
    [
        ('run.bag', 'ros1', 0.5, 'rosbag reindex'),
        ('run', 'sqlite3', 0.5, 'recover'),
        ('run', 'mcap', 0, 'empty'),
        ('run', 'mcap', 0.001, 'no messages'),
    ],
)
def test_unreadable_bag_error_names_the_cause(tmp_path, name, storage, kept_fraction, cause):
    (file,) = find_bag_files(write_numbered_bag(tmp_path / name, storage))
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * kept_fraction)])
    with pytest.raises(MonodepthError, match=cause):
        open_dataset(file)


def test_split_files_are_read_in_order_despite_an_empty_one(tmp_path):
    for part in (10, 2, 0):
        file = write_numbered_bag(tmp_path / str(part), numbers=[part]) / f'{part}.mcap'
        shutil.copy(file, tmp_path / f'run_{part}.mcap')
    (tmp_path / 'run_11.mcap').touch()
    source = open_dataset(tmp_path)
    assert read_frame_numbers(source) == [0, 2, 10]
    assert 'run_11.mcap' in source.warnings[0]


@pytest.mark.parametrize(
    ('transports', 'expected_transport'),
    [(['', '/zstd'], ''), (['/zstd', '/h264', '/compressed'], '/compressed')],
)
def test_transports_of_one_topic_are_one_camera(
    tmp_path, sample_image, transports, expected_transport
):
    with open_bag_recorder(tmp_path / 'run') as record:
        record('/depth/image', make.build_image(np.ones((4, 4), 'u2'), encoding='16UC1'))
        record('/depth/image/zstd', make.build_compressed_image(b'', format='zstd'))
        for transport in transports:
            message = (
                make.build_compressed_image(b'', format=transport[1:])
                if transport
                else make.build_image(sample_image)
            )
            record(f'/image_raw{transport}', message)
    topics = open_dataset(
        tmp_path / 'run', DatasetConfig(ground_truth=GroundTruthSettings())
    ).topics
    assert topics == {'image': f'/image_raw{expected_transport}', 'truth': '/depth/image'}


def test_video_transport_is_named_as_unsupported(tmp_path):
    with open_bag_recorder(tmp_path / 'run') as record:
        record('/image_raw/theora', make.build_message('std_msgs/String', 'packet'), to_stamp_ns(0))
    with pytest.raises(MonodepthError, match=r'/image_raw/theora is a video stream.*republish'):
        open_dataset(tmp_path / 'run')


def test_16_bit_brightness_is_constant_when_the_maximum_crosses_1023(tmp_path):
    pixels = np.tile(np.linspace(0, 1000, 64).astype('u2'), (48, 1))
    with open_bag_recorder(tmp_path / 'run') as record:
        for index, brightness in enumerate([1.1, 1, 1.1, 1]):
            frame_pixels = pixels.copy()
            frame_pixels[:, 56:] = pixels[:, 56:] * brightness
            record(
                '/image_raw',
                make.build_image(frame_pixels, to_stamp_ns(index / 30), encoding='mono16'),
            )
    levels = [int(frame.load_image()[0, 32, 0]) for frame in open_dataset(tmp_path / 'run')]
    assert max(levels) - min(levels) <= 1


def test_implausible_camera_info_is_uncalibrated_with_one_warning(tmp_path, sample_image):
    with open_bag_recorder(tmp_path / 'run') as record:
        for seconds in range(3):
            record(
                '/camera_info',
                make.build_camera_info(Camera(640, 480, 277, 277, 160, 120), to_stamp_ns(seconds)),
            )
            record('/image_raw', make.build_image(sample_image, to_stamp_ns(seconds)))
    source = open_dataset(tmp_path / 'run')
    assert [frame.camera_model for frame in source] == [None] * 3
    assert ['/camera_info' in warning and '277' in warning for warning in source.warnings] == [True]


def test_rescaled_camera_info_is_reported_once(tmp_path, sample_image):
    with open_bag_recorder(tmp_path / 'run') as record:
        for seconds in range(3):
            record(
                '/camera_info',
                make.build_camera_info(VGA_CAMERA.resized(1280, 960), to_stamp_ns(seconds)),
            )
            record('/image_raw', make.build_image(sample_image, to_stamp_ns(seconds)))
    source = open_dataset(tmp_path / 'run')
    assert [frame.load().rectifier.camera.fx for frame in source] == [VGA_CAMERA.fx] * 3
    assert ['1280x960' in warning for warning in source.warnings] == [True]


def test_frame_names_are_unique_after_a_backward_time_jump(tmp_path, sample_image):
    with open_bag_recorder(tmp_path / 'run') as record:
        record('/cam/camera_info', make.build_camera_info(VGA_CAMERA, stamp=0), to_stamp_ns(0))
        for index, seconds in enumerate([1, 2, 1, 2, 2, 3]):
            record(
                '/cam/image_raw',
                make.build_image(sample_image[:8], to_stamp_ns(seconds)),
                to_stamp_ns(index + 1),
            )
    frames = list(open_dataset(tmp_path / 'run'))
    assert len({frame.name for frame in frames}) == 6
    assert all(frame.camera_model for frame in frames)


@pytest.mark.parametrize('name', ['aruco_images', 'aruco_marker'])
def test_real_bags_with_one_camera_give_metric_depth(data_directory, pipeline, name):
    (frame,) = open_dataset(data_directory / 'bags' / f'{name}.bag')
    assert np.nanmedian(pipeline.process_frame(frame).depth) > 0.1


@pytest.mark.parametrize('camera', ['frontleft', 'hand_mono', 'hand_color'])
def test_spot_raw_and_compressed_bags_agree(data_directory, camera):
    config = DatasetConfig(input=InputSettings(image_topic=f'/spot/camera/{camera}/image'))
    raw, compressed = (
        next(iter(open_dataset(data_directory / 'bags' / name, config))).load_image()
        for name in ('raw.bag', 'compressed.bag')
    )
    assert abs(raw.astype(int) - compressed).mean() < 6  # JPEG compression error


def test_spot_depth_is_the_same_in_every_transport(data_directory):
    transports = {'raw': '', 'compressed': '/compressed', 'compressedDepth': '/compressedDepth'}
    raw, *others = (
        decode_depth(record.message)
        for name, suffix in transports.items()
        for record in BagReader([data_directory / f'bags/{name}.bag']).read_messages(
            [f'/spot/depth/frontleft/image{suffix}']
        )
    )
    assert 0.3 < np.nanmedian(raw) < 5
    assert [np.array_equal(raw, other, equal_nan=True) for other in others] == [True, True]
    with pytest.raises(MonodepthError, match=r'no camera images.*compressedDepth'):
        open_dataset(data_directory / 'bags/compressedDepth.bag')


@pytest.fixture
def stereo_bag(tmp_path, sample_image):
    with open_bag_recorder(tmp_path / 'run') as record:
        record('/left/image_rect', make.build_image(sample_image))
        record('/right/image_raw/compressed', make.build_compressed_image(b''))
        for topic in ('/a/depth', '/b/depth'):
            record(topic, make.build_image(np.ones((4, 4), 'u2'), encoding='16UC1'))
    return tmp_path / 'run'


def test_ambiguous_image_topic_error_lists_the_choices(stereo_bag):
    with pytest.raises(MonodepthError, match=r'--image-topic.*\n  /left/image_rect\n  /right/\S+$'):
        open_dataset(stereo_bag)


@pytest.mark.parametrize(
    ('image_topic', 'expected_topic', 'is_rectified'),
    [
        ('left/image_rect', '/left/image_rect', True),
        ('/right/image_raw', '/right/image_raw/compressed', False),
    ],
)
def test_image_topic_selects_a_camera(stereo_bag, image_topic, expected_topic, is_rectified):
    source = open_dataset(stereo_bag, DatasetConfig(input=InputSettings(image_topic)))
    assert source.topics['image'] == expected_topic
    assert [frame.rectified for frame in source] == [is_rectified]


@pytest.mark.parametrize(
    ('truth_topic', 'expected_message'),
    [('', r'--truth-topic.*\n  /a/depth\n  /b/depth'), ('/left/image_rect', '8-bit')],
)
def test_ambiguous_or_color_ground_truth_is_rejected(stereo_bag, truth_topic, expected_message):
    config = DatasetConfig(
        input=InputSettings('left/image_rect'), ground_truth=GroundTruthSettings(truth_topic)
    )
    with pytest.raises(MonodepthError, match=expected_message):
        open_dataset(stereo_bag, config)
