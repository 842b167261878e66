"""Pose trajectories from odometry or a TUM trajectory file, and their interpolation."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from monodepth_ros.conversions.common import get_pose_values, get_stamp_ns
from monodepth_ros.errors import MonodepthError, SensorDataError
from monodepth_ros.geometry.transforms import interpolate_pose, make_transform
from monodepth_ros.utils.arrays import FloatArray
from monodepth_ros.utils.text_files import parse_stamp, read_rows

MAX_POSE_GAP_NS = 3 * 10**8
"""Maximum interval between two poses that is interpolated."""

MAX_EXTRAPOLATION_NS = 5 * 10**7
"""Maximum extrapolation before the first pose or after the last."""

STAMP_TOLERANCE_NS = 10**6
QUATERNION_NORM_TOLERANCE = 0.05


@dataclass(frozen=True)
class StampedPose:
    stamp_ns: int
    values: tuple[float, ...]
    """Translation x, y, z, then quaternion x, y, z, w."""

    @classmethod
    def from_odometry(cls, odometry: Any) -> StampedPose:
        pose = odometry.pose.pose
        return cls(get_stamp_ns(odometry), get_pose_values(pose.position, pose.orientation))

    def to_matrix(self) -> FloatArray:
        return make_transform(self.values[:3], self.values[3:])


def interpolate_stamped_poses(start: StampedPose, end: StampedPose, stamp_ns: int) -> StampedPose:
    """Return the pose at `stamp_ns`. The stamps of `start` and `end` must differ."""
    fraction = (stamp_ns - start.stamp_ns) / (end.stamp_ns - start.stamp_ns)
    return StampedPose(stamp_ns, interpolate_pose(start.values, end.values, fraction))


def lookup_pose(trajectory: Sequence[StampedPose], stamp_ns: int, name: str) -> FloatArray:
    """Return the 4x4 pose at `stamp_ns`. `trajectory` is sorted by stamp; `name` is for errors."""
    index = bisect.bisect_left(trajectory, stamp_ns, key=attrgetter('stamp_ns'))
    if index < len(trajectory) and trajectory[index].stamp_ns - stamp_ns < STAMP_TOLERANCE_NS:
        return trajectory[index].to_matrix()
    if len(trajectory) > 1:
        end_index = min(max(index, 1), len(trajectory) - 1)
        start, end = trajectory[end_index - 1], trajectory[end_index]
        extrapolation_ns = max(start.stamp_ns - stamp_ns, stamp_ns - end.stamp_ns)
        gap_ns = end.stamp_ns - start.stamp_ns
        if extrapolation_ns <= MAX_EXTRAPOLATION_NS and 0 < gap_ns <= MAX_POSE_GAP_NS:
            return interpolate_stamped_poses(start, end, stamp_ns).to_matrix()
    raise SensorDataError(f'{name} has no pose at the time of the image')


def read_trajectory(path: Path) -> list[StampedPose]:
    """Read a TUM trajectory file, and sort its poses by stamp."""
    trajectory = []
    for location, (seconds, *fields) in read_rows(path, 'time tx ty tz qx qy qz qw'):
        if (stamp_ns := parse_stamp(seconds)) is None:
            raise MonodepthError(f'{location}: {seconds!r} is not a time in seconds, such as 12.5')
        try:
            values = tuple(map(float, fields))
        except ValueError as error:
            raise MonodepthError(f'{location}: {error}') from error
        norm_error = abs(np.linalg.norm(values[3:]) - 1)
        if not (np.isfinite(values).all() and norm_error < QUATERNION_NORM_TOLERANCE):
            raise MonodepthError(
                f'{location}: expected a finite translation and a unit quaternion, not {values}'
            )
        trajectory.append(StampedPose(stamp_ns, values))
    if not trajectory:
        raise MonodepthError(f'{path} contains no poses')
    return sorted(trajectory, key=attrgetter('stamp_ns'))
