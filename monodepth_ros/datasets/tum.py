"""The TUM RGB-D layout: ``rgb.txt`` and ``depth.txt`` list files by timestamp."""

from __future__ import annotations

import re
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from monodepth_ros.config import GroundTruthSettings
from monodepth_ros.datasets.base import Dataset
from monodepth_ros.datasets.directory import read_directory_calibration, read_metadata
from monodepth_ros.datasets.file_sources import DepthFile, ImageFile
from monodepth_ros.datasets.frame import Frame
from monodepth_ros.errors import MonodepthError
from monodepth_ros.geometry.camera import Camera
from monodepth_ros.sensors.synchronization import find_nearest
from monodepth_ros.utils.text_files import parse_stamp, read_rows

DEFAULT_UNITS_PER_METER = 5000.0
FREIBURG_CAMERAS = {
    '1': Camera(640, 480, 517.3, 516.5, 318.6, 255.3),
    '2': Camera(640, 480, 520.9, 521.0, 325.1, 249.7),
    '3': Camera(640, 480, 535.4, 539.2, 320.1, 247.6),
}


class StampedPath(NamedTuple):
    stamp_ns: int
    path: Path


def open_tum(directory: Path, settings: GroundTruthSettings | None) -> Dataset:
    name = directory.resolve().name
    metadata = read_metadata(directory)
    camera_model = read_directory_calibration(directory) or _get_freiburg_camera(name)
    images = _read_file_list(directory / 'rgb.txt')
    if not images:
        raise MonodepthError(f'{directory / "rgb.txt"} lists no images')
    depth_files = {}
    if settings and (directory / 'depth.txt').exists():
        units_per_meter = settings.depth_scale or metadata.depth_scale or DEFAULT_UNITS_PER_METER
        depths = _read_file_list(directory / 'depth.txt')
        for stamp_ns, _ in images:
            depth = find_nearest(depths, stamp_ns, attrgetter('stamp_ns'))
            if depth and abs(depth.stamp_ns - stamp_ns) <= settings.max_gap * 1e9:
                depth_files[stamp_ns] = DepthFile(depth.path, units_per_meter)
    frames = [
        Frame(
            path.stem,
            ImageFile(path),
            camera_model,
            stamp=stamp_ns,
            ground_truth=depth_files.get(stamp_ns),
        )
        for stamp_ns, path in images
    ]
    return Dataset(name, frames, is_sequence=True, ground_truth_limits=metadata)


def _get_freiburg_camera(sequence_name: str) -> Camera | None:
    match = re.search(r'freiburg([123])', sequence_name)
    return FREIBURG_CAMERAS[match[1]] if match else None


def _read_file_list(list_path: Path) -> list[StampedPath]:
    """Return the listed files, sorted by stamp. Relative paths start at the list's directory."""
    paths: dict[int, Path] = {}
    for location, (seconds, listed_path) in read_rows(list_path, 'time file'):
        stamp_ns = parse_stamp(seconds)
        if stamp_ns is None:
            raise MonodepthError(f'{location}: {seconds!r} is not a time in seconds, such as 12.5')
        path = list_path.parent / listed_path.replace('\\', '/')
        if paths.setdefault(stamp_ns, path) != path:
            raise MonodepthError(f'{location}: another file has the timestamp {seconds}')
    return [StampedPath(stamp_ns, path) for stamp_ns, path in sorted(paths.items())]
