"""Sensor extrinsics from the `camera_pose` and `range_pose` parameters, in place of TF."""

from __future__ import annotations

import math

import numpy as np

from monodepth_ros.config import AnchorSettings
from monodepth_ros.errors import MonodepthError
from monodepth_ros.geometry.transforms import OPTICAL_IN_BODY, make_transform_from_rpy
from monodepth_ros.utils.arrays import FloatArray
from monodepth_ros.utils.options import parse_numbers

MAX_ANGLE_RAD = math.pi + 0.01
"""Accepts pi rounded up, and rejects angles in degrees."""


class Extrinsics:
    """4x4 poses of the optical frame and the range sensor; None if the parameter is not set."""

    def __init__(self, settings: AnchorSettings) -> None:
        self.camera_in_base: FloatArray | None = None
        self.range_in_camera: FloatArray | None = None
        camera_in_base = OPTICAL_IN_BODY
        if settings.camera_pose:
            camera_in_base = _parse_pose('camera_pose', settings.camera_pose) @ OPTICAL_IN_BODY
            self.camera_in_base = camera_in_base
        if settings.range_pose:
            range_in_base = _parse_pose('range_pose', settings.range_pose)
            self.range_in_camera = np.linalg.solve(camera_in_base, range_in_base)


def _parse_pose(parameter: str, text: str) -> FloatArray:
    """Convert "x y z roll pitch yaw", as in a URDF origin, to a 4x4 matrix."""
    values = parse_numbers(parameter, text, (6,), '"x y z roll pitch yaw"')
    angles = values[3:]
    if max(map(abs, angles)) > MAX_ANGLE_RAD:
        raise MonodepthError(f'{parameter} angles must be radians in [-pi, pi], not {text!r}')
    return make_transform_from_rpy(values[:3], angles)
