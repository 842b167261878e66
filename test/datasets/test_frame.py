import pickle

import numpy as np
import pytest
from builders import write_rgbd_directory

from monodepth_ros import MonodepthError
from monodepth_ros.config import DatasetAnchorSettings
from monodepth_ros.datasets.base import Dataset, FrameStream, WarningLog
from monodepth_ros.datasets.factory import DatasetConfig, open_dataset
from monodepth_ros.datasets.frame import Frame, Unavailable
from monodepth_ros.datasets.sampling import sample_clips, subsample_frames
from monodepth_ros.errors import SensorDataError

IMAGE = np.zeros((6, 8, 3), np.uint8)


def make_frames(count):
    return [Frame(str(index), IMAGE, stamp=index * 10**9 // 30) for index in range(count)]


def test_ground_truth_is_decoded_only_when_it_is_read(tmp_path):
    (write_rgbd_directory(tmp_path, 1) / 'depth/0.png').write_bytes(b'corrupt')
    sample = open_dataset(tmp_path)[0].load()
    assert sample.image.shape == (96, 128, 3)
    with pytest.raises(MonodepthError, match=r'depth/0\.png'):
        _ = sample.ground_truth


def test_unavailable_pose_raises_its_reason_when_it_is_read():
    sensors = Frame('a', IMAGE, pose=Unavailable('odometry gap')).load().sensors
    with pytest.raises(SensorDataError, match='odometry gap'):
        sensors.get_pose()


def test_dataset_with_a_scan_line_is_picklable(tmp_path):
    config = DatasetConfig(anchors=DatasetAnchorSettings(anchor='scan_line'))
    dataset = open_dataset(write_rgbd_directory(tmp_path, 1), config)
    expected = dataset[0].load()
    restored = pickle.loads(pickle.dumps(dataset))[0].load()
    assert np.array_equal(restored.ground_truth, expected.ground_truth, equal_nan=True)
    assert np.array_equal(restored.load_ranges(), expected.load_ranges())


def test_subsampled_dataset_keeps_random_access():
    dataset = subsample_frames(Dataset('a', make_frames(5)), 2)
    assert len(dataset) == 3
    assert dataset[-1].name == '4'


def test_subsampled_stream_is_counted_without_being_consumed():
    frames = iter(make_frames(5))
    assert subsample_frames(FrameStream('a', frames, 5), 2).frame_count == 3
    assert next(frames).name == '0'


def test_long_recording_is_subsampled_to_evenly_spaced_clips():
    indices = [int(frame.name) for frame in sample_clips(Dataset('a', make_frames(3000)), 36)]
    assert indices == [start + 3 * step for start in (0, 1000, 2000) for step in range(12)]


def test_warning_log_keeps_the_first_message_of_each_key():
    warnings = WarningLog()
    warnings.add_once({'range': 'scale factor 3.1'})
    warnings.add_once({'range': 'scale factor 3.2', 'motion': 'no pose'})
    assert warnings == ['scale factor 3.1', 'no pose']
