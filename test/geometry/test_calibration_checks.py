from dataclasses import replace

import numpy as np
import pytest
from builders import VGA_CAMERA
from rosbags.typesys import Stores, get_typestore

from monodepth_ros import Calibration, Camera, FieldOfView, MonodepthError, read_calibration
from monodepth_ros.errors import CalibrationError
from monodepth_ros.geometry.calibration import to_calibration
from monodepth_ros.geometry.calibration_files import format_calibration
from monodepth_ros.geometry.camera_argument import as_camera_model
from monodepth_ros.geometry.rectification import get_cached_rectifier

PINHOLE = Calibration.from_camera(VGA_CAMERA)


def make_calibration(focal, cx, cy, **fields):
    return Calibration(640, 480, [[focal, 0, cx], [0, focal, cy], [0, 0, 1]], **fields)


def make_camera_info(store=Stores.ROS2_JAZZY, keys='dkrp'):
    types = get_typestore(store).types
    matrices = map(np.array, (PINHOLE.d, PINHOLE.k, PINHOLE.r, PINHOLE.p))
    return types['sensor_msgs/msg/CameraInfo'](
        header=None,
        width=640,
        height=480,
        distortion_model='plumb_bob',
        binning_x=0,
        binning_y=0,
        roi=types['sensor_msgs/msg/RegionOfInterest'](0, 0, 0, 0, False),
        **dict(zip(keys, matrices, strict=True)),
    )


@pytest.mark.parametrize(
    ('calibration', 'message'),
    [
        (make_calibration(277, 160, 120), r'fx=277, fy=277, cx=160, cy=120.*640x480'),
        (make_calibration(1, 320, 240), r'fx=1, .*179\.6 degrees'),
        (make_calibration(3120, 1920, 1440), r'fx=3120.*3\.00 of the width'),
        (make_calibration(130, 80, 60, binning=(4, 4)), r'cx=80.*before binning'),
        (replace(PINHOLE, p=np.eye(3, 4)), r'P \(fx=1, '),
        (replace(PINHOLE, p=(520, 0, 325, -62400, *PINHOLE.p[4:])), 'baseline of 120 m'),
    ],
    ids=['half_size', 'unit_focal', 'times_six', 'binned_twice', 'identity_p', 'baseline_in_mm'],
)
def test_implausible_calibration_is_named_with_its_values(calibration, message):
    with pytest.raises(CalibrationError, match=message):
        calibration.get_raw_camera(640, 480)


@pytest.mark.parametrize(
    ('camera_model', 'size', 'expected'),
    [
        (make_calibration(20000, 320, 240), (640, 480), (20000, 320)),
        (make_calibration(125, 320, 240, distortion_model='equidistant'), (640, 480), (125, 320)),
        (make_calibration(500, 320, 240, roi=(400, 0, 200, 100)), (200, 100), (500, -80)),
        (make_calibration(500, 960, 600, roi=(640, 360, 640, 480)), (640, 480), (500, 320)),
        (Camera(640, 480, 500, 500, 20, 10), (640, 480), (500, 20)),
    ],
    ids=['telephoto', 'fisheye', 'roi', 'roi_size_as_sensor_size', 'explicit_crop'],
)
def test_unusual_real_cameras_are_accepted(camera_model, size, expected):
    camera = to_calibration(camera_model, *size).get_raw_camera(*size)
    assert (camera.fx, camera.cx) == expected


def test_all_real_calibrations_are_accepted(data_directory):
    paths = [
        *(data_directory / 'calibration').rglob('*.yaml'),
        *data_directory.rglob('camera.yaml'),
    ]
    assert len(paths) > 20
    for calibration in map(read_calibration, paths):
        assert (
            calibration.get_raw_camera(calibration.width, calibration.height).fx == calibration.k[0]
        )


def test_rescaling_is_described_with_both_sizes():
    assert '640x480 and is rescaled by 0.5 for the 320x240' in PINHOLE.describe_rescaling(320, 240)


@pytest.mark.parametrize(
    ('fields', 'size'),
    [({}, (640, 480)), ({'binning': (2, 2)}, (320, 240)), ({'roi': (0, 0, 64, 48)}, (64, 48))],
)
def test_declared_size_is_not_described_as_rescaling(fields, size):
    assert replace(PINHOLE, **fields).describe_rescaling(*size) is None


@pytest.mark.parametrize('convert', [list, np.array, lambda v: np.reshape(v, (3, -1)).tolist()])
def test_calibration_takes_lists_and_arrays(convert):
    k, r, p = map(convert, (PINHOLE.k, PINHOLE.r, PINHOLE.p))
    calibration = Calibration(np.int64(640), 480.0, k, np.zeros((1, 5)), r=r, p=p, roi=[0] * 4)
    assert {calibration} == {PINHOLE}


@pytest.mark.parametrize('construct', [Calibration, Calibration.from_camera_info, as_camera_model])
@pytest.mark.parametrize(
    ('store', 'keys'), [(Stores.ROS2_JAZZY, 'dkrp'), (Stores.ROS1_NOETIC, 'DKRP')]
)
def test_calibration_takes_a_camera_info(construct, store, keys):
    assert construct(make_camera_info(store, keys)) == PINHOLE


@pytest.mark.parametrize(
    'arguments',
    [
        (VGA_CAMERA.matrix,),
        (VGA_CAMERA.matrix, np.zeros(5)),
        ('camera.yaml',),
        (640, 480),
        (640, 480, 'K'),
    ],
)
def test_invalid_constructor_arguments_raise_monodepth_error(arguments):
    with pytest.raises(MonodepthError):
        Calibration(*arguments)


@pytest.mark.parametrize(
    'value', [VGA_CAMERA.matrix, VGA_CAMERA.matrix.tolist(), PINHOLE.k, PINHOLE, VGA_CAMERA]
)
def test_camera_argument_gives_the_same_camera(value):
    assert get_cached_rectifier(as_camera_model(value), 640, 480, False).camera == VGA_CAMERA


@pytest.mark.parametrize('value', [70, 70.0, np.float32(70)])
def test_number_is_a_field_of_view(value):
    assert as_camera_model(value) == FieldOfView(70)


def test_path_is_read_as_a_calibration_file(tmp_path):
    (tmp_path / 'camera.yaml').write_text(format_calibration(VGA_CAMERA))
    assert as_camera_model(tmp_path / 'camera.yaml') == PINHOLE


def test_bare_matrix_for_another_resolution_is_rejected():
    with pytest.raises(CalibrationError, match='1280x960'):
        get_cached_rectifier(as_camera_model(VGA_CAMERA.resized(320, 240).matrix), 1280, 960, False)


@pytest.mark.parametrize(
    'value',
    [True, 525, float('nan'), VGA_CAMERA.matrix.T, np.eye(4), [[1], [2, 3]], {}, 'absent.yaml'],
)
def test_invalid_camera_argument_raises_monodepth_error(value):
    with pytest.raises(MonodepthError):
        as_camera_model(value)
