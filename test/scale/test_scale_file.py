from dataclasses import replace

import numpy as np
import pytest
import yaml
from box_scenes import CAMERA, CRATE, StubMethod, extract_scan_line, make_pose, render_room

from monodepth_ros import Camera, MonodepthError, Pipeline, Sensors, Settings
from monodepth_ros.methods.base import DepthType


def create_pipeline(path, **settings):
    return Pipeline(Settings(scale_file=str(path), **settings), StubMethod())


def process_view(pipeline, error_ratio=2.0, range_scale=None, yaw=0, stamp=None, camera=CAMERA):
    image, depth = render_room(make_pose(yaw=yaw), CRATE, camera=camera)
    pipeline.method.depth = error_ratio * depth
    ranges = range_scale and range_scale * extract_scan_line(depth, camera)
    return pipeline.process(image, camera, sensors=Sensors(stamp, ranges=ranges))


def read_scale_factor(path):
    return yaml.safe_load(path.read_text())['scale_factor']


@pytest.fixture
def path(tmp_path):
    """A file with the scale factor 0.5."""
    path = tmp_path / 'new' / 'scale.yaml'
    process_view(create_pipeline(path), range_scale=1)
    return path


def test_next_run_starts_at_saved_scale(path):
    result = process_view(create_pipeline(path))
    assert result.scale.source_label == 'file (held)'
    assert result.scale.problems() == []
    assert np.allclose(result.depth, render_room(make_pose(), CRATE)[1], rtol=0.01)


def test_file_saved_by_windows_editor_is_read(path):
    path.write_bytes(path.read_text().replace('\n', '\r\n').encode('utf-8-sig'))
    assert process_view(create_pipeline(path)).scale.gain == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize('range_scale', [None, 1000, 0.01], ids=['none', 'rejected', 'implausible'])
def test_nothing_is_written_without_plausible_measurement(tmp_path, range_scale):
    process_view(create_pipeline(tmp_path / 'scale.yaml'), range_scale=range_scale)
    assert not list(tmp_path.iterdir())


def test_new_views_replace_saved_scale(path):
    pipeline = create_pipeline(path)
    for index in range(3):
        process_view(pipeline, 1.25, range_scale=1, yaw=20 * index, stamp=2.0 * index)
    assert read_scale_factor(path) == pytest.approx(0.8, abs=0.01)


def test_parked_robot_keeps_saved_scale(path):
    pipeline = create_pipeline(path)
    process_view(pipeline, range_scale=1, yaw=20, stamp=0.0)
    for index in range(1, 10):
        process_view(pipeline, 4, range_scale=1, stamp=2.0 * index)
    assert read_scale_factor(path) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ('settings', 'camera', 'expected_text'),
    [
        ({'model': 'exemplar'}, CAMERA, 'model_crc32 is '),
        ({'preset': 'fast'}, CAMERA, 'preset is balanced in the file but fast in this run'),
        ({}, Camera.from_fov(256, 144, 70), 'image_size is 256x192 in the file but 256x144'),
        ({}, Camera.from_fov(256, 192, 90), 'focal_length is 182.8 in the file but 128.0'),
    ],
)
def test_mismatched_file_is_neither_used_nor_overwritten(path, settings, camera, expected_text):
    content = path.read_bytes()
    pipeline = create_pipeline(path, **settings)
    result = process_view(pipeline, camera=camera)
    assert result.scale.gain == 1
    assert expected_text in result.scale.problems()[0]
    assert process_view(pipeline, 1.25, range_scale=1, camera=camera).scale.anchor == 'range'
    assert path.read_bytes() == content


def test_file_created_by_another_pipeline_is_not_overwritten(tmp_path):
    path = tmp_path / 'scale.yaml'
    first, second = create_pipeline(path), create_pipeline(path, preset='fast')
    process_view(first, range_scale=1)
    assert 'preset is balanced' in process_view(second, 1.25, range_scale=1).scale.problems()[0]
    assert read_scale_factor(path) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ('damage', 'expected_text'),
    [
        (lambda text: '', 'it has no scale_factor'),
        (lambda text: text[: text.index('preset')], 'it has no preset, image_size, focal_length'),
        (lambda text: text.replace('factor: ', 'factor: -'), 'scale_factor must be from 0.001'),
        (lambda text: text + '[', 'not valid YAML'),
    ],
)
def test_damaged_file_is_rejected_with_cause(path, damage, expected_text):
    path.write_text(damage(path.read_text()))
    with pytest.raises(MonodepthError, match=f'scale_file .* is damaged.*{expected_text}'):
        create_pipeline(path)


def test_write_failure_is_reported_and_keeps_frame(tmp_path):
    (tmp_path / 'file').touch()
    result = process_view(create_pipeline(tmp_path / 'file' / 'scale.yaml'), range_scale=1)
    assert result.scale.problems()[0].startswith('cannot write scale_file ')
    assert result.scale.gain == pytest.approx(0.5, abs=0.01)


def test_relative_model_is_rejected(path):
    with pytest.raises(MonodepthError, match='scale_file needs a metric model'):
        Pipeline(Settings(scale_file=str(path)), StubMethod(depth_type=DepthType.RELATIVE))


def test_saved_scale_survives_reconfiguration(path):
    pipeline = create_pipeline(path)
    process_view(pipeline, stamp=0.0)
    successor = pipeline.reconfigure(replace(pipeline.settings, camera_pitch=5), pipeline.method)
    assert process_view(successor, stamp=0.1).scale.gain == pytest.approx(0.5, abs=0.01)
