"""The forms that the ``camera`` argument of the Python API accepts."""

from __future__ import annotations

import os
from numbers import Real

import numpy as np

from monodepth_ros.errors import MonodepthError
from monodepth_ros.geometry.calibration import (
    Calibration,
    CameraMatrix,
    CameraModel,
    FieldOfView,
    is_camera_info,
    to_floats,
)
from monodepth_ros.geometry.calibration_files import read_calibration


def as_camera_model(value: object) -> CameraModel | None:
    """Convert the ``camera`` argument of the Python API, or raise MonodepthError."""
    if value is None or isinstance(value, CameraModel):
        return value
    if isinstance(value, Real) and not isinstance(value, bool):
        if not 0 < float(value) < 180:
            raise MonodepthError(
                f'camera={value} is not a horizontal field of view between 0 and 180 degrees; '
                'for a focal length in pixels, pass a 3x3 K'
            )
        return FieldOfView(float(value))
    if isinstance(value, str | os.PathLike):
        return read_calibration(value)
    if is_camera_info(value):
        return Calibration.from_camera_info(value)
    if isinstance(value, list | tuple | np.ndarray):
        k = to_floats('K', value)
        if len(k) != 9 or k[6:] != (0, 0, 1):
            raise MonodepthError(
                f'camera must be a 3x3 K, [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], not {k!r:.200}'
            )
        return CameraMatrix(k)
    raise MonodepthError(
        'camera must be a Calibration, a Camera, a field of view in degrees, a 3x3 K, a CameraInfo '
        f'message or the path of a calibration file, not {type(value).__name__}'
    )
