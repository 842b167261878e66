import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros import Calibration, MonodepthError, read_calibration

K = (520, 0, 325, 0, 515, 245, 0, 0, 1)
D = (-0.1, 0.02, 0.001, -0.002, 0)
P = (500, 0, 320, -50, 0, 500, 240, 0, 0, 0, 1, 0)
MONO = Calibration(640, 480, K, D)
STEREO = replace(MONO, p=P)

INTRINSICS_YAML = f'image_width: 640\nimage_height: 480\ncamera_matrix: {{data: {list(K)}}}\n'
ROS_YAML = f'{INTRINSICS_YAML}distortion_coefficients:\n  rows: 1\n  cols: 5\n  data: {list(D)}\n'
KALIBR = """cam0:
  cam_overlaps: [1]
  camera_model: pinhole
  distortion_coeffs: [-0.1, 0.02, 0.001, -0.002]
  distortion_model: radtan
  intrinsics: [520, 515, 325, 245]
  resolution: [640, 480]
  rostopic: /cam0/image_raw
"""
INI = """# oST version 5.0 parameters

[image]

width
640

height
480

[narrow_stereo/left]

camera matrix
520.000000 0.000000 325.000000
0.000000 515.000000 245.000000
0.000000 0.000000 1.000000

distortion
-0.100000 0.020000 0.001000 -0.002000 0.000000

rectification
1 0 0
0 1 0
0 0 1

projection
500 0 320 -50
0 500 240 0
0 0 1 0
"""
COLMAP = '# Number of cameras: 1\n1 OPENCV 640 480 520 515 325.5 245.5 -0.1 0.02 0.001 -0.002\n'


def format_echo(seconds=1, keys='dkrp', **changes):
    message = {'header': {'stamp': {'sec': seconds, 'nanosec': 0}, 'frame_id': 'camera'}}
    message |= {'height': 480, 'width': 640, 'distortion_model': 'plumb_bob'}
    message |= dict(zip(keys, map(list, (D, K, MONO.r, P)), strict=True))
    roi = {'x_offset': 0, 'y_offset': 0, 'height': 0, 'width': 0, 'do_rectify': False}
    message |= {'binning_x': 0, 'binning_y': 0, 'roi': roi}
    return yaml.safe_dump(message | changes, sort_keys=False) + '---\n'


SAMPLES = {
    'ros_yaml': (ROS_YAML, MONO),
    'kalibr': (KALIBR, replace(MONO, d=D[:4])),
    'euroc': (
        KALIBR.replace('cam0:\n', '').replace('  ', '').replace('radtan', 'radial-tangential'),
        replace(MONO, d=D[:4]),
    ),
    'ini': (INI, STEREO),
    'colmap': (COLMAP, MONO),
    'ros2_echo': (format_echo(), STEREO),
    'ros1_echo': (format_echo(keys='DKRP'), STEREO),
    'interrupted_echo': (''.join(map(format_echo, range(200))) + format_echo()[:200], STEREO),
    'echo_with_lost_messages': (
        'A message was lost!!!\n\ttotal count change:1\n\ttotal count: 1---\n' + format_echo(),
        STEREO,
    ),
    'pasted_yaml': (f'```yaml\n{ROS_YAML}```\n', MONO),
    'pasted_echo': (f'```\n# Front camera\n{format_echo(1)}{format_echo(2)}```\n', STEREO),
    'json': (
        json.dumps({'image_size': [640, 480], 'mtx': [K[:3], K[3:6], K[6:]], 'dist': [D]}),
        MONO,
    ),
}


@pytest.fixture
def read_from_text(tmp_path):
    def read(text, selector=''):
        (tmp_path / 'calibration').write_bytes(text.encode())
        return read_calibration(f'{tmp_path}/calibration{selector}')

    return read


@pytest.mark.parametrize('saved_on_windows', [False, True])
@pytest.mark.parametrize('name', SAMPLES)
def test_each_format_gives_its_calibration(read_from_text, name, saved_on_windows):
    text, expected = SAMPLES[name]
    text = '\ufeff' + text.replace('\n', '\r\n') if saved_on_windows else text
    assert read_from_text(text) == expected


@pytest.mark.parametrize(
    ('extra_keys', 'expected'),
    [
        ('roi: {x_offset: 320, y_offset: 200, width: 640, height: 480}', (532, 319.5, 279.5)),
        ('binning_x: 2\nbinning_y: 2\nroi: {x_offset: 0, width: 0}', (266, 319.5, 239.5)),
    ],
    ids=['roi', 'binning'],
)
def test_roi_and_binning_of_a_file_apply(read_from_text, extra_keys, expected):
    text = 'image_width: 1280\nimage_height: 960\nK: [532, 0, 639.5, 0, 532, 479.5, 0, 0, 1]\n'
    camera = read_from_text(text + extra_keys).get_rectified_camera(640, 480)
    assert (camera.fx, camera.cx, camera.cy) == expected


@pytest.mark.parametrize('binning', ['binning: [1, 2]', 'binning_x: 0\nbinning_y: 2'])
def test_unequal_binning_scales_each_axis(read_from_text, binning):
    camera = read_from_text(ROS_YAML + binning).get_raw_camera(640, 240)
    assert (camera.fx, camera.fy) == (520, 257.5)


@pytest.mark.parametrize('key', ['D', 'distortion', 'dist_coeffs', 'distCoeffs', 'dist_coeff'])
def test_distortion_is_read_under_other_keys(read_from_text, key):
    assert read_from_text(ROS_YAML.replace('distortion_coefficients', key)) == MONO


@pytest.mark.parametrize(
    'extra_keys',
    ['k1: -0.3', 'lens: [-0.3, 0.1]', 'radial: {k1: -0.3}', 'distortion_coefficents: [-0.3]'],
)
def test_unknown_distortion_key_is_rejected(read_from_text, extra_keys):
    with pytest.raises(MonodepthError, match=f"unknown key '{extra_keys.split(':')[0]}'"):
        read_from_text(INTRINSICS_YAML + extra_keys)


def test_file_without_distortion_keys_is_a_pinhole(read_from_text):
    assert read_from_text(INTRINSICS_YAML + 'camera_name: front') == Calibration(640, 480, K)


@pytest.mark.parametrize(
    'text',
    [
        KALIBR.replace('radtan', 'equidistant'),
        COLMAP.replace('OPENCV', 'OPENCV_FISHEYE'),
        f'{INTRINSICS_YAML}camera_model: equidistant\nD: {list(D[:4])}',
    ],
    ids=['kalibr', 'colmap', 'camera_model'],
)
def test_fisheye_model_is_recognized(read_from_text, text):
    assert read_from_text(text) == Calibration(640, 480, K, D[:4], 'equidistant')


def test_colmap_single_focal_length_applies_to_both_axes(read_from_text):
    expected = Calibration(640, 480, (500, 0, 319.5, 0, 500, 239.5, 0, 0, 1), (0.05, 0, 0, 0, 0))
    assert read_from_text('7 SIMPLE_RADIAL 640 480 500 320 240 0.05') == expected


@pytest.mark.parametrize(
    ('text', 'format_name', 'camera_name'),
    [
        (KALIBR + KALIBR.replace('cam0', 'cam1').replace('520', '530'), 'Kalibr', 'cam1'),
        (INI + INI.replace('left', 'right').replace('520', '530'), 'ROS INI', 'right'),
        (COLMAP + '2 PINHOLE 640 480 530 530 320 240', 'COLMAP', '2'),
    ],
    ids=['kalibr', 'ini', 'colmap'],
)
def test_one_of_several_cameras_must_be_selected(read_from_text, text, format_name, camera_name):
    with pytest.raises(MonodepthError, match=f'{format_name}.*, {camera_name}.*calibration#'):
        read_from_text(text)
    with pytest.raises(MonodepthError, match="no camera 'rear'"):
        read_from_text(text, '#rear')
    assert read_from_text(text, f'#{camera_name}').k[0] == 530


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        (KALIBR.replace('pinhole', 'omni'), "Kalibr.*'omni'.*pinhole-equi"),
        (KALIBR.replace('radtan', 'fov'), "Kalibr.*'fov'"),
        (COLMAP.replace('OPENCV', 'FOV'), "COLMAP.*line 2.*'FOV'"),
        (COLMAP.replace(' -0.002', ''), 'takes 8 parameters, not 7'),
        (INI.replace('-0.002000 0.000000', '-0.002000'), r'4 distortion.*ost\.yaml'),
        (format_echo() + format_echo(width=320), '2 different CameraInfo.*--once'),
        (ROS_YAML + 'distorsion_model: equidistant', "did you mean 'distortion_model'"),
        (ROS_YAML + 'D: [0.3]', 'distortion_coefficients and D differ'),
        (ROS_YAML + 'roi: {x: 10}', 'roi must have the keys x_offset'),
        (ROS_YAML.replace('-0.1', '-0,1'), 'has 6 numbers, not 5'),
    ],
    ids=lambda value: value[:20] if '\n' not in value else '',
)
def test_unsupported_or_ambiguous_content_names_the_cause(read_from_text, text, message):
    with pytest.raises(MonodepthError, match=message):
        read_from_text(text)


@pytest.mark.parametrize(
    'make_location',
    [
        str,
        Path,
        Path.as_uri,
        lambda path: f'file://{path}',
        lambda path: f'package://robot/{path.name}',
    ],
    ids=['str', 'path', 'encoded_url', 'literal_url', 'package_url'],
)
def test_paths_and_urls_are_resolved(tmp_path, monkeypatch, make_location):
    path = tmp_path / 'share' / 'robot' / 'front camera #1.yaml'
    path.parent.mkdir(parents=True)
    path.write_text(ROS_YAML)
    monkeypatch.setenv('AMENT_PREFIX_PATH', str(tmp_path))
    assert read_calibration(make_location(path)) == MONO


@pytest.mark.parametrize(
    ('location', 'message'),
    [
        ('package://absent_package/camera.yaml', 'AMENT_PREFIX_PATH'),
        ('flash:///1', 'expected a path'),
        ('calibrationdata.tar.gz', r'extract ost\.yaml'),
        ('cameras.bin', 'model_converter'),
        (None, 'not NoneType'),
    ],
)
def test_unsupported_location_names_the_fix(location, message):
    with pytest.raises(MonodepthError, match=message):
        read_calibration(location)


def test_edited_file_is_read_again(read_from_text):
    assert [read_from_text(ROS_YAML.replace('520', fx)).k[0] for fx in ('520', '530')] == [520, 530]


@given(
    st.sampled_from([ROS_YAML, KALIBR, INI, COLMAP, format_echo()]),
    st.floats(0, 1),
    st.integers(0, 30),
    st.text('[]{}:,-#? \n0e.x', max_size=4),
)
def test_corrupt_file_raises_only_monodepth_error(tmp_path_factory, text, position, length, edit):
    path = tmp_path_factory.getbasetemp() / 'corrupt'
    index = int(position * len(text))
    path.write_text(text[:index] + edit + text[index + length :])
    with suppress(MonodepthError):
        calibration = read_calibration(path)
        assert calibration.get_raw_camera(calibration.width, calibration.height).fx > 0
