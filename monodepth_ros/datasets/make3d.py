"""Make3D (Saxena, Sun and Ng): ``img-NAME.jpg`` and the laser grid ``depth_sph_corr-NAME.mat``."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monodepth_ros.config import GroundTruthLimits
from monodepth_ros.datasets.base import Dataset
from monodepth_ros.datasets.directory import read_directory_calibration
from monodepth_ros.datasets.file_sources import ImageFile
from monodepth_ros.datasets.frame import Frame
from monodepth_ros.errors import MonodepthError
from monodepth_ros.geometry.camera import Camera
from monodepth_ros.geometry.rectification import Rectifier
from monodepth_ros.image_proc.image_files import convert_depth_to_meters
from monodepth_ros.utils.arrays import FloatArray

GRID_PREFIX = 'depth_sph_corr-'
IMAGE_PREFIX = 'img-'
GRID_SHAPE = (55, 305, 4)
CAMERA = Camera(1704, 2272, 2400.2, 2407.3, 851.5, 1135.5)

GROUND_TRUTH_LIMITS = GroundTruthLimits(max_depth=70)
"""The "C1" limit of the literature. The laser reports slightly over 80 m for the sky."""


@dataclass(frozen=True)
class LaserGridFile:
    """A grid that spans the image. Its fourth channel is range, which `load` converts to z."""

    path: Path

    def load(self, rectifier: Rectifier) -> FloatArray:
        from scipy.io import loadmat

        try:
            grid = loadmat(self.path)['Position3DGrid']
        except Exception as error:  # loadmat raises arbitrary types for a corrupt file
            message = f'cannot read Position3DGrid from {self.path}: {error!r}'
            raise MonodepthError(message) from error
        if grid.shape != GRID_SHAPE:
            raise MonodepthError(f'Position3DGrid in {self.path} is {grid.shape}, not {GRID_SHAPE}')
        rows, columns = np.indices(GRID_SHAPE[:2])
        camera = (rectifier.camera or CAMERA).resized(GRID_SHAPE[1], GRID_SHAPE[0])
        x, y, _ = camera.unproject(columns, rows, 1)
        return convert_depth_to_meters(grid[..., 3] / np.sqrt(x * x + y * y + 1), 1)


def find_make3d_grids(directory: Path) -> dict[str, Path]:
    return _index_files(directory, GRID_PREFIX, '.mat')


def open_make3d(directory: Path) -> Dataset:
    grid_paths = find_make3d_grids(directory)
    camera_model = read_directory_calibration(directory) or CAMERA
    frames = [
        Frame(
            path.stem, ImageFile(path), camera_model, ground_truth=LaserGridFile(grid_paths[name])
        )
        for name, path in _index_files(directory, IMAGE_PREFIX, '.jpg').items()
        if name in grid_paths
    ]
    if not frames:
        raise MonodepthError(
            f'{directory} has Make3D laser grids, but no matching {IMAGE_PREFIX}NAME.jpg'
        )
    return Dataset(directory.resolve().name, frames, ground_truth_limits=GROUND_TRUTH_LIMITS)


def _index_files(directory: Path, prefix: str, suffix: str) -> dict[str, Path]:
    """Index files by NAME. The archives unpack into sibling subdirectories."""
    paths = (*directory.glob(f'{prefix}*{suffix}'), *directory.glob(f'*/{prefix}*{suffix}'))
    return {path.stem.removeprefix(prefix): path for path in sorted(paths)}
