import cv2
import numpy as np
import pytest

from monodepth_ros.cli.main import main
from monodepth_ros.datasets.base import FrameCounts, process_frames
from monodepth_ros.datasets.factory import open_dataset

JPEG_START = b'\xff\xd8\xff'


def write_video(path, image, codec):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), 30, (160, 120))
    for index in range(40):
        writer.write(np.roll(image[::4, ::4], index, axis=1))
    writer.release()
    return path


def test_truncated_video_exits_with_1_and_names_both_counts(tmp_path, sample_image, capsys):
    path = write_video(tmp_path / 'drive.avi', sample_image, 'MJPG')
    path.write_bytes(JPEG_START.join(path.read_bytes().split(JPEG_START)[:23])[:-8])
    options = ['--out', str(tmp_path / 'out'), '--preset', 'fast', '--save', 'ranking']
    assert main(['infer', str(path), *options]) == 1
    output = capsys.readouterr()
    assert 'drive.avi is damaged or truncated: decoded 22 of the 40 frames' in output.err
    assert 'saved 22 of 40 frames' in output.out


def test_frames_after_an_undecodable_one_are_read(tmp_path, sample_image):
    path = write_video(tmp_path / 'drive.mov', sample_image, 'jpeg')
    parts = path.read_bytes().split(JPEG_START)
    parts[23] = bytes(len(parts[23]))
    path.write_bytes(JPEG_START.join(parts))
    names = []
    counts = process_frames(open_dataset(path), lambda frame: names.append(frame.name))
    assert counts == FrameCounts(processed=39, skipped=1)
    assert names[-1] == 'drive_000039'


@pytest.mark.parametrize(
    ('name', 'codec'), [('a.avi', 'MJPG'), ('a.mp4', 'mp4v'), ('a.mkv', 'mp4v')]
)
def test_intact_video_reports_no_damage(tmp_path, sample_image, name, codec):
    source = open_dataset(write_video(tmp_path / name, sample_image, codec))
    assert process_frames(source, lambda frame: None) == FrameCounts(processed=40, skipped=0)
    assert source.warnings == []


def test_video_frames_are_rgb_and_stamped_at_the_frame_rate(tmp_path, sample_image):
    writer = cv2.VideoWriter(
        str(tmp_path / 'clip.avi'), cv2.VideoWriter_fourcc(*'MJPG'), 20, (640, 480)
    )
    for _ in range(3):
        writer.write(sample_image[..., ::-1].copy())
    writer.release()
    frames = list(open_dataset(tmp_path / 'clip.avi'))
    assert np.diff([frame.stamp for frame in frames]).tolist() == [50_000_000] * 2
    assert abs(frames[2].load_image().astype(int) - sample_image).mean() < 10
