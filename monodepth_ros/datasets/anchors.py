"""Scale anchors without a bag: poses from a trajectory file, and a simulated 2D lidar."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from monodepth_ros.datasets.base import FrameSource
from monodepth_ros.datasets.frame import Frame, GroundTruth, Unavailable, load_depth
from monodepth_ros.errors import MonodepthError, NoPosesError, SensorDataError
from monodepth_ros.geometry.rectification import Rectifier
from monodepth_ros.sensors.trajectory import lookup_pose, read_trajectory
from monodepth_ros.utils.arrays import FloatArray

TRAJECTORY_FILE_NAMES = ('poses.txt', 'groundtruth.txt')

MAX_SPARSE_VALID_FRACTION = 0.2
"""Ground truth with a smaller fraction of valid pixels is sparse, as a lidar's is."""

SPARSE_SCAN_RADIUS_FRACTION = 0.01
"""Half the thickness of a scan line in sparse ground truth, as a fraction of the image height."""

SCAN_LINE_WARNING = (
    'the scan_line anchor is simulated from the middle rows of the ground truth; '
    'those rows are held out of any score'
)


def attach_poses(source: FrameSource, directory: Path) -> FrameSource:
    """Give each frame its pose from the TUM trajectory file in `directory`."""
    candidates = (directory / name for name in TRAJECTORY_FILE_NAMES)
    path = next(filter(Path.exists, candidates), None)
    if path is None:
        raise NoPosesError(f'{source.name} has no poses: they need a poses.txt, or a bag')
    trajectory = read_trajectory(path)

    def attach_pose(frame: Frame) -> Frame:
        if frame.stamp is None:
            raise NoPosesError(f'poses need images named by their timestamp, not {frame.name!r}')
        try:
            return replace(frame, pose=lookup_pose(trajectory, frame.stamp, path.name))
        except SensorDataError as error:
            return replace(frame, pose=Unavailable(str(error)))

    return source.map_frames(attach_pose)


def attach_scan_lines(source: FrameSource) -> FrameSource:
    if not source.has_ground_truth:
        raise MonodepthError(
            f'--anchor scan_line is simulated from ground truth depth, and {source.name} has none; '
            "for a bag's lidar, use --range-topic"
        )
    source.warnings.add(SCAN_LINE_WARNING)
    return source.map_frames(attach_scan_line)


def attach_scan_line(frame: Frame) -> Frame:
    """Move the scan line from `frame.ground_truth` to `frame.ranges`."""
    if frame.ground_truth is None:
        return replace(frame, ranges=Unavailable('the frame has no ground truth for scan_line'))
    return replace(
        frame,
        ranges=SimulatedScanLine(frame.ground_truth),
        ground_truth=DepthWithoutScanLine(frame.ground_truth),
    )


@dataclass(frozen=True)
class SimulatedScanLine:
    """The middle row of `ground_truth`, as a horizontal 2D lidar at the camera would measure it."""

    ground_truth: GroundTruth

    def load(self, rectifier: Rectifier) -> FloatArray:
        if rectifier.camera is None:
            raise SensorDataError('scan_line needs camera intrinsics; set --camera or --fov')
        depth = load_depth(self.ground_truth, rectifier)
        scan_rows = _select_scan_rows(depth)
        rows, columns = np.nonzero(np.isfinite(depth[scan_rows]))
        rows += scan_rows.start
        camera = rectifier.camera.resized(*depth.shape[::-1])
        x, y, z = camera.unproject(columns, rows, depth[rows, columns])
        return np.array([x + camera.offset_m[0], y + camera.offset_m[1], z])


@dataclass(frozen=True)
class DepthWithoutScanLine:
    ground_truth: GroundTruth

    def load(self, rectifier: Rectifier) -> FloatArray:
        depth = load_depth(self.ground_truth, rectifier).copy()
        depth[_select_scan_rows(depth)] = np.nan
        return depth


def _select_scan_rows(depth: FloatArray) -> slice:
    middle_row = len(depth) // 2
    is_sparse = np.isfinite(depth).mean() < MAX_SPARSE_VALID_FRACTION
    radius = round(SPARSE_SCAN_RADIUS_FRACTION * len(depth)) if is_sparse else 0
    return slice(middle_row - radius, middle_row + radius + 1)
