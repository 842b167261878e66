"""No ground truth pixel that an anchor received is scored."""

import json
from dataclasses import replace

import bag_builders as make
import numpy as np
import pytest
from bag_builders import BODY_TO_OPTICAL, open_bag_recorder
from builders import VGA_CAMERA, write_camera, write_image, write_rgbd_directory

from monodepth_ros import MonodepthError
from monodepth_ros.cli.main import main
from monodepth_ros.config import DatasetAnchorSettings, GroundTruthSettings
from monodepth_ros.datasets.factory import DatasetConfig, open_dataset
from monodepth_ros.geometry.projection import points_to_depth_image

ANGLES = np.linspace(-0.7, 0.7, 400)
SCAN = make.build_laser_scan(2 / np.cos(ANGLES), ANGLES)
CLOUD = make.build_point_cloud(
    [(2, y, z) for y in 2 * np.tan(ANGLES) for z in np.linspace(-0.3, 0.3, 91)]
)
STEREO_RIGHT = replace(VGA_CAMERA, offset_m=(0.3, 0))


def write_lidar_bag(path, image, messages, camera=VGA_CAMERA, has_tf=True):
    with open_bag_recorder(path) as record:
        if has_tf:
            record(
                '/tf_static', make.build_tf_message('lidar', 'optical', (0, 0, 0), BODY_TO_OPTICAL)
            )
        record('/cam/camera_info', make.build_camera_info(camera))
        record('/cam/image_raw', make.build_image(image))
        for topic, message in messages.items():
            record(topic, message)
    return path


def read_masks(path, truth_topic='', **anchors):
    """Return the pixels that the anchor receives and those with ground truth."""
    config = DatasetConfig(
        ground_truth=GroundTruthSettings(truth_topic), anchors=DatasetAnchorSettings(**anchors)
    )
    (frame,) = open_dataset(path, config)
    sample = frame.load()
    camera = sample.rectifier.camera.resized(*sample.ground_truth.shape[::-1])
    anchor_depth = points_to_depth_image(sample.load_ranges(), np.eye(4), camera)
    return np.isfinite(anchor_depth), np.isfinite(sample.ground_truth)


@pytest.mark.parametrize('camera', [VGA_CAMERA, STEREO_RIGHT], ids=['monocular', 'stereo_right'])
@pytest.mark.parametrize('message', [SCAN, CLOUD], ids=['scan', 'cloud'])
def test_anchor_and_ground_truth_from_one_lidar_are_disjoint(
    tmp_path, sample_image, message, camera
):
    path = write_lidar_bag(tmp_path / 'run', sample_image, {'/lidar': message}, camera)
    masks = read_masks(path, range_topic='/lidar')
    anchor_columns, test_columns = (np.flatnonzero(mask.any(0)) for mask in masks)
    assert set(anchor_columns // 160) == {0, 2}
    assert set(test_columns // 160) == {1, 3}
    assert abs(anchor_columns[:, None] - test_columns).min() > 6


def test_two_topics_of_one_lidar_are_held_out(tmp_path, sample_image):
    path = write_lidar_bag(tmp_path / 'run', sample_image, {'/scan': SCAN, '/scan_filtered': SCAN})
    anchor_mask, test_mask = read_masks(path, '/scan', range_topic='/scan_filtered')
    assert anchor_mask.any()
    assert test_mask.any()
    assert not (anchor_mask & test_mask).any()


def test_range_pose_also_positions_the_held_out_ground_truth(tmp_path, sample_image):
    with_tf = write_lidar_bag(tmp_path / 'a', sample_image, {'/scan': SCAN})
    without_tf = write_lidar_bag(tmp_path / 'b', sample_image, {'/scan': SCAN}, has_tf=False)
    masks = read_masks(without_tf, range_topic='/scan', range_pose='0 0 0 0 0 0')
    assert np.array_equal(masks, read_masks(with_tf, range_topic='/scan'))


def test_independent_ground_truth_leaves_the_anchor_complete(tmp_path, sample_image):
    depth = make.build_image(np.full((480, 640), 2, np.float32), encoding='32FC1')
    path = write_lidar_bag(tmp_path / 'run', sample_image, {'/scan': SCAN, '/depth': depth})
    anchor_mask, test_mask = read_masks(path, '/depth', range_topic='/scan')
    assert set(np.flatnonzero(anchor_mask.any(0)) // 160) == {0, 1, 2, 3}
    assert test_mask.all()


@pytest.mark.parametrize('camera', [VGA_CAMERA, STEREO_RIGHT], ids=['monocular', 'stereo_right'])
def test_sparse_scan_line_is_moved_from_ground_truth_to_anchor(tmp_path, sample_image, camera):
    path = write_lidar_bag(tmp_path / 'run', sample_image, {'/points': CLOUD}, camera)
    anchor_mask, test_mask = read_masks(path, anchor='scan_line')
    (frame,) = open_dataset(path, DatasetConfig(ground_truth=GroundTruthSettings()))
    assert np.array_equal(anchor_mask ^ test_mask, np.isfinite(frame.load().ground_truth))
    assert anchor_mask.any()
    assert set(np.flatnonzero(anchor_mask.any(1))) <= set(range(235, 246))


def test_dense_scan_line_row_is_not_scored(tmp_path):
    _, test_mask = read_masks(write_rgbd_directory(tmp_path / 'in', count=1), anchor='scan_line')
    assert list(np.flatnonzero(~test_mask.any(1))) == [len(test_mask) // 2]


@pytest.mark.parametrize('anchor', [['--range-topic', '/points'], ['--anchor', 'scan_line']])
def test_report_and_metrics_describe_the_holdout(tmp_path, sample_image, anchor):
    path = write_lidar_bag(tmp_path / 'run', sample_image, {'/points': CLOUD})
    assert main(['evaluate', str(path), '--out', str(tmp_path), '--preset', 'fast', *anchor]) == 0
    metrics = json.loads((tmp_path / 'metrics.json').read_text())
    assert metrics['frames_scored'] == 1
    assert metrics['frames_by_anchor'] == {'range': 1}
    assert 'held' in metrics['notes'][0]
    assert metrics['notes'][0] in (tmp_path / 'report.html').read_text('utf-8')


def test_infer_scales_depth_to_the_scan_line_of_a_bag(tmp_path, sample_image):
    path = write_lidar_bag(tmp_path / 'run', sample_image, {'/points': CLOUD})
    command = ['infer', str(path), '--out', str(tmp_path / 'out'), '--preset', 'fast']
    assert main([*command, '--anchor', 'scan_line']) == 0
    depth = np.load(next((tmp_path / 'out').glob('*.depth.npy')))
    assert np.nanmedian(depth[240]) == pytest.approx(2, rel=0.05)


def test_infer_rejects_scan_line_without_ground_truth(tmp_path, sample_image, capsys):
    write_image(tmp_path / 'a.png', sample_image)
    write_camera(tmp_path / 'camera.yaml', VGA_CAMERA)
    command = ['infer', str(tmp_path), '--out', str(tmp_path / 'out')]
    assert main([*command, '--anchor', 'scan_line']) == 2
    assert 'simulated from ground truth depth' in capsys.readouterr().err


@pytest.mark.parametrize(
    ('range_topic', 'expected_message'),
    [('', 'use --range-topic /scan'), ('/scan', 'mutually exclusive')],
)
def test_scan_line_is_rejected_for_a_real_scan(
    tmp_path, sample_image, range_topic, expected_message
):
    path = write_lidar_bag(tmp_path / 'run', sample_image, {'/scan': SCAN})
    with pytest.raises(MonodepthError, match=expected_message):
        open_dataset(
            path,
            DatasetConfig(
                anchors=DatasetAnchorSettings(anchor='scan_line', range_topic=range_topic)
            ),
        )
