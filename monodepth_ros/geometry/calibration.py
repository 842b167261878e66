"""Camera models: a calibration as in CameraInfo, and the forms that substitute for one."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from monodepth_ros.errors import CalibrationError, MonodepthError
from monodepth_ros.geometry.camera import Camera

IDENTITY_ROTATION = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
UNSET_PROJECTION = (0.0,) * 12
PINHOLE_MODELS = ('plumb_bob', 'rational_polynomial', '')
FISHEYE_MODELS = ('equidistant', 'fisheye')
MODEL_SYNONYMS = {
    'radtan': 'plumb_bob',
    'radial_tangential': 'plumb_bob',
    'brown_conrady': 'plumb_bob',
    'equi': 'equidistant',
    'kannala_brandt': 'equidistant',
    'kannala_brandt4': 'equidistant',
}
"""The names that Kalibr, EuRoC and librealsense give to the same equations."""

ASPECT_TOLERANCE = 0.01

MAX_CENTER_ERROR = (0.2, 0.3)
"""Of K's principal point from the sensor's center, as fractions of the width and the height.

Real calibrations are within 0.14, and a K for half or twice the resolution is 0.25 or more away.
The vertical limit is wider because drivers crop the sky or the vehicle without declaring a ROI.
"""

MAX_FOV_DEGREES = 171
"""As a pinhole. The K of a 220 degree circular fisheye on a 16:9 sensor gives 147 degrees."""

MAX_BASELINE_M = 5.0


@dataclass(frozen=True)
class Calibration:
    """The fields of ``sensor_msgs/CameraInfo``, with matrices in row-major order.

    K and D describe the raw image and P the rectified one. An all-zero R or P is taken as unset.
    Matrices may be given as lists or arrays, flat or nested. ``Calibration(message)`` is the same
    as ``Calibration.from_camera_info(message)``.
    """

    width: int
    height: int = 0
    k: tuple[float, ...] = ()
    d: tuple[float, ...] = ()
    distortion_model: str = 'plumb_bob'
    r: tuple[float, ...] = IDENTITY_ROTATION
    p: tuple[float, ...] = UNSET_PROJECTION
    binning: tuple[int, int] = (1, 1)
    roi: tuple[int, int, int, int] = (0, 0, 0, 0)
    """x offset, y offset, width, height; all zero for the whole sensor."""

    def __post_init__(self) -> None:
        if is_camera_info(self.width):
            arguments = _get_info_fields(self.width)
        else:
            arguments = {field.name: getattr(self, field.name) for field in fields(self)}
        for name, value in _normalize_fields(arguments).items():
            object.__setattr__(self, name, value)
        for name, values, count in (('K', self.k, 9), ('R', self.r, 9), ('P', self.p, 12)):
            if len(values) != count:
                raise MonodepthError(f'{name} has {len(values)} numbers, not {count}')
        if not all(map(math.isfinite, (*self.k, *self.d, *self.r, *self.p))):
            raise MonodepthError('the calibration contains NaN or infinity')
        if not any(self.k):
            raise MonodepthError('K is all zero, which marks an uncalibrated camera')
        self._get_raw_window()
        self._get_rectified_window()
        if any(self.d):
            self._check_distortion()

    @classmethod
    def from_camera(cls, camera: Camera) -> Calibration:
        fx, fy, cx, cy = camera.fx, camera.fy, camera.cx, camera.cy
        k = (fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0)
        tx, ty = 0.0 - fx * camera.offset_m[0], 0.0 - fy * camera.offset_m[1]
        p = (fx, 0.0, cx, tx, 0.0, fy, cy, ty, 0.0, 0.0, 1.0, 0.0)
        return cls(camera.width, camera.height, k, (0.0,) * 5, p=p)

    @classmethod
    def from_camera_info(cls, message: Any) -> Calibration:
        """From a ``sensor_msgs/CameraInfo`` of rclpy, rospy or rosbags."""
        return cls(**_get_info_fields(message))

    @property
    def is_fisheye(self) -> bool:
        return self.distortion_model in FISHEYE_MODELS

    @property
    def rotation(self) -> tuple[float, ...]:
        return self.r if any(self.r) else IDENTITY_ROTATION

    def get_raw_camera(self, width: int, height: int) -> Camera:
        """K, for an image of this size. Raises CalibrationError if it cannot describe the image."""
        self.check_plausibility()
        return self._resize_window(self._get_raw_window(), width, height)

    def get_rectified_camera(self, width: int, height: int) -> Camera:
        """P, for an image of this size. Raises as ``get_raw_camera`` does."""
        self.check_plausibility()
        return self._resize_window(self._get_rectified_window(), width, height)

    def describe_rescaling(self, width: int, height: int) -> str | None:
        """A message for the user if the calibration is scaled to fit an image of this size.

        None if the size is the declared one (after ROI and binning) or has another aspect ratio.
        """
        binned_width, binned_height = self._binned_size
        is_declared_size = abs(width - binned_width) < 1 and abs(height - binned_height) < 1
        if is_declared_size or (width, height) == self._window_size:
            return None
        if not self._matches_aspect_ratio(width, height):
            return None
        return (
            f'the calibration is for {binned_width:.0f}x{binned_height:.0f} and is rescaled by '
            f'{width / binned_width:.3g} for the {width}x{height} image; this is correct only if '
            'the image is resized, not cropped'
        )

    def check_plausibility(self) -> None:
        """Raise CalibrationError if no real camera of the declared size has this K and P."""
        x_offset, y_offset, roi_width, roi_height = self.roi
        # Some drivers put the ROI's size in width and height; the sensor's size is then unknown.
        has_sensor_size = (
            x_offset + roi_width <= self.width and y_offset + roi_height <= self.height
        )
        matrices = [('K', self.k, 3, MAX_CENTER_ERROR)]
        if any(self.p):
            matrices.append(('P', self.p, 4, (0.5, 0.5)))
        for name, matrix, column_count, (max_x_error, max_y_error) in matrices:
            fx, _, cx = matrix[:3]
            _, fy, cy = matrix[column_count : column_count + 3]
            fov = 2 * math.degrees(math.atan(max(self.width / fx, self.height / fy) / 2))
            x, y = cx / max(self.width, 1), cy / max(self.height, 1)
            if fov > MAX_FOV_DEGREES:
                cause = f'the field of view would be {fov:.1f} degrees; fx and fy must be in pixels'
            elif has_sensor_size and (abs(x - 0.5) > max_x_error or abs(y - 0.5) > max_y_error):
                cause = (
                    f'the principal point is at {x:.2f} of the width and {y:.2f} of the height; '
                    f'{name} must be for that resolution, before binning, and a crop needs a roi'
                )
            else:
                continue
            raise CalibrationError(
                f'{name} (fx={fx:g}, fy={fy:g}, cx={cx:g}, cy={cy:g}) cannot be right for '
                f'{self.width}x{self.height}: {cause}'
            )
        if (baseline := math.hypot(*self._offset_m)) > MAX_BASELINE_M:
            raise CalibrationError(
                f'P[3]={self.p[3]:g} and P[7]={self.p[7]:g} give a stereo baseline of '
                f'{baseline:g} m, over the limit of {MAX_BASELINE_M:g} m; they must be '
                '-focal length x baseline in meters'
            )

    @property
    def _window_size(self) -> tuple[int, int]:
        return self.roi[2] or self.width, self.roi[3] or self.height

    @property
    def _binned_size(self) -> tuple[float, float]:
        width, height = self._window_size
        return width / self.binning[0], height / self.binning[1]

    @property
    def _offset_m(self) -> tuple[float, float]:
        p = self.p
        return (0.0 - p[3] / p[0], 0.0 - p[7] / p[5]) if p[0] and p[5] else (0.0, 0.0)

    def _get_raw_window(self) -> Camera:
        k = self.k
        x, y, _, _ = self.roi
        return Camera(*self._window_size, k[0], k[4], k[2] - x, k[5] - y, self._offset_m)

    def _get_rectified_window(self) -> Camera:
        if not any(self.p):
            return self._get_raw_window()
        p = self.p
        x, y, _, _ = self.roi
        return Camera(*self._window_size, p[0], p[5], p[2] - x, p[6] - y, self._offset_m)

    def _matches_aspect_ratio(self, width: int, height: int) -> bool:
        binned_width, binned_height = self._binned_size
        expected_width = height * binned_width / binned_height
        return abs(width - expected_width) <= ASPECT_TOLERANCE * expected_width

    def _resize_window(self, window: Camera, width: int, height: int) -> Camera:
        if (width, height) != window.size and not self._matches_aspect_ratio(width, height):
            binned_width, binned_height = self._binned_size
            raise CalibrationError(
                f'the calibration is for {binned_width:.0f}x{binned_height:.0f} but the image is '
                f'{width}x{height}, a different aspect ratio; calibrate the camera in this mode'
            )
        return window.resized(width, height)

    def _check_distortion(self) -> None:
        if self.distortion_model not in PINHOLE_MODELS + FISHEYE_MODELS:
            raise MonodepthError(
                f'unknown distortion model {self.distortion_model!r}; '
                'use plumb_bob, rational_polynomial or equidistant'
            )
        max_count = 4 if self.is_fisheye else 14
        if any(self.d[max_count:]):
            raise MonodepthError(
                f'{self.distortion_model} takes up to {max_count} coefficients, not {len(self.d)}'
            )


@dataclass(frozen=True)
class FieldOfView:
    """A centered pinhole camera with no distortion, at any image size."""

    degrees: float
    """Horizontal."""

    def __post_init__(self) -> None:
        if 0 < self.degrees < math.pi:
            raise MonodepthError(f'fov is in degrees, and {self.degrees} looks like radians')


@dataclass(frozen=True)
class FocalLength:
    """A centered pinhole camera with no distortion."""

    pixels: float

    def __post_init__(self) -> None:
        if not 0 < self.pixels < math.inf:
            raise MonodepthError(f'a focal length must be finite and positive, not {self.pixels}')


@dataclass(frozen=True)
class CameraMatrix:
    """A bare K: it describes the image that it is passed with, and has no distortion."""

    k: tuple[float, ...]


class _ExplicitCalibration(Calibration):
    """Made from a pinhole camera that the caller constructed, which may be any crop."""

    def check_plausibility(self) -> None:
        pass


CameraModel = Calibration | Camera | CameraMatrix | FieldOfView | FocalLength


def to_calibration(camera_model: CameraModel, width: int, height: int) -> Calibration:
    if isinstance(camera_model, CameraMatrix):
        return Calibration(width, height, camera_model.k)
    if isinstance(camera_model, FieldOfView):
        camera_model = Camera.from_fov(width, height, camera_model.degrees)
    if isinstance(camera_model, FocalLength):
        camera_model = Camera.from_focal_length(width, height, camera_model.pixels)
    return (
        _ExplicitCalibration.from_camera(camera_model)
        if isinstance(camera_model, Camera)
        else camera_model
    )


def is_camera_info(value: object) -> bool:
    return hasattr(value, 'distortion_model') and hasattr(value, 'binning_x')


def _normalize_fields(arguments: dict[str, Any]) -> dict[str, Any]:
    """Convert to Python numbers and tuples, which make a calibration immutable and hashable."""
    width, height = _to_integers('width and height', (arguments['width'], arguments['height']), 2)
    model = re.sub('[- ]', '_', str(arguments['distortion_model']).strip().lower())
    return {
        'width': width,
        'height': height,
        'k': to_floats('K', arguments['k']),
        'd': to_floats('D', arguments['d']),
        'r': to_floats('R', arguments['r']) or IDENTITY_ROTATION,
        'p': to_floats('P', arguments['p']) or UNSET_PROJECTION,
        'binning': tuple(max(n, 1) for n in _to_integers('binning', arguments['binning'], 2)),
        'roi': _to_integers('roi', arguments['roi'], 4),
        'distortion_model': MODEL_SYNONYMS.get(model, model),
    }


def _get_info_fields(message: Any) -> dict[str, Any]:
    try:
        roi = message.roi
        return {
            'width': message.width,
            'height': message.height,
            'distortion_model': message.distortion_model,
            'binning': (message.binning_x, message.binning_y),
            'roi': (roi.x_offset, roi.y_offset, roi.width, roi.height),
        } | {
            name: getattr(message, name if hasattr(message, name) else name.upper())
            for name in 'kdrp'
        }
    except AttributeError as error:
        raise MonodepthError(f'expected a CameraInfo message: {error}') from error


def to_floats(name: str, values: Any) -> tuple[float, ...]:
    try:
        return () if values is None else tuple(np.asarray(values, np.float64).ravel().tolist())
    except (TypeError, ValueError, OverflowError) as error:
        raise MonodepthError(f'{name} must hold numbers, not {values!r:.200}') from error


def _to_integers(name: str, values: Any, count: int) -> tuple[int, ...]:
    numbers = to_floats(name, values)
    if len(numbers) != count or not all(n >= 0 and n.is_integer() for n in numbers):
        raise MonodepthError(f'{name} must be {count} non-negative integers, not {values!r:.200}')
    return tuple(map(int, numbers))
