"""Image and depth files as the data sources of a frame."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from monodepth_ros.geometry.rectification import Rectifier
from monodepth_ros.image_proc.image_files import ImageFileReader, read_depth, read_segments
from monodepth_ros.utils.arrays import BoolArray, FloatArray, ImageArray


@dataclass(frozen=True)
class ImageFile:
    path: Path

    reader: ImageFileReader = field(default_factory=ImageFileReader)
    """16-bit images with the same reader have the same intensity window."""

    def load(self) -> ImageArray:
        return self.reader.read_image(self.path)


@dataclass(frozen=True)
class SkyMask:
    segments_path: Path
    segment_id: int

    def load(self, size: tuple[int, int]) -> BoolArray:
        is_sky = (read_segments(self.segments_path) == self.segment_id).astype(np.uint8)
        return cv2.resize(is_sky, size, interpolation=cv2.INTER_NEAREST_EXACT) > 0


@dataclass(frozen=True)
class DepthFile:
    """A depth image that is aligned with the unrectified color image."""

    path: Path
    units_per_meter: float
    sky_mask: SkyMask | None = None

    def load(self, rectifier: Rectifier) -> FloatArray:
        depth = read_depth(self.path, self.units_per_meter)
        if self.sky_mask:
            height, width = depth.shape
            depth[self.sky_mask.load((width, height))] = np.inf
        return rectifier.rectify_depth(depth, str(self.path))
