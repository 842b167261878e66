"""Image directories, plain or RGB-D, with their calibration and ``dataset.yaml`` files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from monodepth_ros.config import GroundTruthLimits
from monodepth_ros.conversions.depth import MILLIMETERS_PER_METER
from monodepth_ros.datasets.base import Dataset
from monodepth_ros.datasets.file_sources import DepthFile, ImageFile, SkyMask
from monodepth_ros.datasets.frame import Frame
from monodepth_ros.datasets.output_manifest import list_output_names
from monodepth_ros.errors import MonodepthError
from monodepth_ros.geometry.calibration import Calibration, CameraModel
from monodepth_ros.geometry.calibration_files import is_colmap_text, read_calibration
from monodepth_ros.geometry.camera import Camera
from monodepth_ros.image_proc.image_files import ImageFileReader, list_files
from monodepth_ros.utils.options import option
from monodepth_ros.utils.text_files import (
    MAX_LIST_BYTES,
    parse_stamp,
    read_options,
    read_rows,
    read_text,
)

CAMERAS_FILE_COLUMNS = 'stem width height fx fy cx cy'


@dataclass(frozen=True)
class DatasetMetadata(GroundTruthLimits):
    """The keys of ``dataset.yaml``."""

    depth_scale: float = option(
        0.0, 'Scale of the depth images; 0 selects 1000, or 5000 in the TUM layout.', unit='units/m'
    )
    sky_segment: int = option(
        -1, 'Segment ID of the sky in the segment images; -1 means no sky.', low=-1, high=65535
    )


def open_directory(directory: Path, depth_scale: float) -> Dataset:
    """A `depth_scale` of 0 selects the value in ``dataset.yaml``."""
    rgb_directory = directory / 'rgb'
    image_paths = _list_input_images(rgb_directory if rgb_directory.is_dir() else directory)
    if not image_paths:
        raise MonodepthError(f'{directory} contains no images and no bag')
    calibration = read_directory_calibration(directory)
    metadata = read_metadata(directory)
    units_per_meter = depth_scale or metadata.depth_scale or MILLIMETERS_PER_METER
    segment_paths = _index_images_by_stem(directory / 'segments')
    sky_masks = {
        stem: SkyMask(path, metadata.sky_segment)
        for stem, path in segment_paths.items()
        if metadata.sky_segment >= 0
    }
    depth_files = {
        stem: DepthFile(path, units_per_meter, sky_masks.get(stem))
        for stem, path in _index_images_by_stem(directory / 'depth').items()
    }
    is_sequence = (directory / 'poses.txt').exists()
    stem_counts = Counter(path.stem for path in image_paths)
    cameras = read_per_image_cameras(directory, stem_counts)
    reader = ImageFileReader(image_paths)
    frames = [
        Frame(
            name=path.stem if stem_counts[path.stem] == 1 else path.name,
            image=ImageFile(path, reader),
            camera_model=cameras.get(path.stem, calibration),
            stamp=parse_stamp(path.stem) if is_sequence else None,
            ground_truth=depth_files.get(path.stem),
            segments=segment_paths.get(path.stem),
        )
        for path in image_paths
    ]
    return Dataset(
        directory.resolve().name, frames, is_sequence=is_sequence, ground_truth_limits=metadata
    )


def read_metadata(directory: Path) -> DatasetMetadata:
    path = directory / 'dataset.yaml'
    return read_options(path, DatasetMetadata) if path.exists() else DatasetMetadata()


def read_directory_calibration(directory: Path) -> Calibration | None:
    path = directory / 'camera.yaml'
    return read_calibration(path) if path.exists() else None


def read_per_image_cameras(directory: Path, stems: Collection[str]) -> Mapping[str, CameraModel]:
    """Return the cameras in ``cameras.txt``, by image stem.

    COLMAP's file has the same name. It applies to all images, unless there is a ``camera.yaml``.
    """
    path = directory / 'cameras.txt'
    if not path.exists():
        return {}
    if not is_colmap_text(read_text(path, MAX_LIST_BYTES)):
        return _read_camera_rows(path, stems)
    if (directory / 'camera.yaml').exists():
        return {}
    try:
        return dict.fromkeys(stems, read_calibration(path))
    except MonodepthError as error:
        hint = f'to use --camera, first move cameras.txt out of {directory}'
        raise MonodepthError(f'{error}; {hint}') from error


def _read_camera_rows(path: Path, stems: Collection[str]) -> dict[str, Camera]:
    cameras: dict[str, Camera] = {}
    for location, (stem, width, height, *intrinsics) in read_rows(path, CAMERAS_FILE_COLUMNS):
        if stem not in stems:
            raise MonodepthError(f'{location}: no image has the stem {stem!r}')
        if stem in cameras:
            raise MonodepthError(f'{location}: {stem!r} is listed twice')
        try:
            fx, fy, cx, cy = map(float, intrinsics)
            cameras[stem] = Camera(int(width), int(height), fx, fy, cx, cy)
        except ValueError as error:
            raise MonodepthError(f'{location}: {error}') from error
    return cameras


def _list_input_images(directory: Path) -> list[Path]:
    """Images that ``infer`` wrote to `directory` are not inputs."""
    output_names = list_output_names(directory)
    return [path for path in list_files(directory) if path.name not in output_names]


def _index_images_by_stem(directory: Path) -> dict[str, Path]:
    """Return an empty index if `directory` does not exist."""
    return {path.stem: path for path in _list_input_images(directory)} if directory.is_dir() else {}
