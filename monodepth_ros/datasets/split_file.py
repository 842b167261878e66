"""Split files of "image depth focal" lines, the format of the common NYU and KITTI splits."""

from __future__ import annotations

import re
from pathlib import Path

from monodepth_ros.config import GroundTruthSettings
from monodepth_ros.datasets.base import Dataset, make_unique_name
from monodepth_ros.datasets.directory import read_metadata
from monodepth_ros.datasets.file_sources import DepthFile, ImageFile
from monodepth_ros.datasets.frame import Frame
from monodepth_ros.errors import MonodepthError
from monodepth_ros.geometry.calibration import FocalLength
from monodepth_ros.image_proc.image_files import ImageFileReader
from monodepth_ros.utils.text_files import read_rows

MAX_NAME_LENGTH = 100


def open_split_file(path: Path, root: str, settings: GroundTruthSettings | None) -> Dataset:
    """The word "None" in the depth column marks an image without ground truth."""
    image_root = Path(root).expanduser() if root else path.parent
    depth_root = image_root
    if settings and settings.depth_root:
        depth_root = Path(settings.depth_root).expanduser()
    metadata = read_metadata(path.parent)
    units_per_meter = (settings and settings.depth_scale) or metadata.depth_scale
    rows = list(read_rows(path, 'image depth focal'))
    if not rows:
        raise MonodepthError(f'{path} lists no images')
    image_paths = [_join_to_root(image_root, columns[0]) for _, columns in rows]
    reader = ImageFileReader(image_paths)
    frames: dict[str, Frame] = {}
    for (location, (image, depth, focal)), image_path in zip(rows, image_paths, strict=True):
        camera_model = _parse_focal_length(location, focal)
        if not frames and not image_path.exists():
            raise MonodepthError(
                f'{location}: {image_path} does not exist; check --root (use / for absolute paths)'
            )
        depth_file = None
        if settings and depth.lower() != 'none':
            if not units_per_meter:
                raise MonodepthError(
                    f'the depth unit of {path} is unknown; set --depth-scale in units per metre '
                    '(1000 for NYU, 256 for KITTI)'
                )
            depth_file = DepthFile(_join_to_root(depth_root, depth), units_per_meter)
        name = make_unique_name(_make_frame_name(image), frames)
        frames[name] = Frame(
            name, ImageFile(image_path, reader), camera_model, ground_truth=depth_file
        )
    return Dataset(path.name, list(frames.values()), ground_truth_limits=metadata)


def _join_to_root(root: Path, listed_path: str) -> Path:
    """A leading slash means `root`, as in the published NYU training split."""
    return root / listed_path.replace('\\', '/').lstrip('/')


def _parse_focal_length(location: str, text: str) -> FocalLength:
    try:
        return FocalLength(float(text))
    except ValueError as error:
        raise MonodepthError(f'{location}: {text!r} is not a focal length in pixels') from error


def _make_frame_name(listed_path: str) -> str:
    name = re.sub(r'[/\\]+', '_', listed_path.rpartition('.')[0])
    return name[-MAX_NAME_LENGTH:].lstrip('._')
