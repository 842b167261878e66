"""The `scale_file` setting: a camera's scale factor, kept between runs."""

from __future__ import annotations

import math
import statistics
import zlib
from collections import deque
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import yaml

from monodepth_ros.config import Settings
from monodepth_ros.errors import MonodepthError
from monodepth_ros.geometry.camera import Camera
from monodepth_ros.methods.model_file import find_model
from monodepth_ros.scale.estimator import FOCAL_LENGTH_TOLERANCE
from monodepth_ros.scale.measurements import Observation
from monodepth_ros.utils.arrays import ImageArray
from monodepth_ros.utils.files import atomic_write
from monodepth_ros.utils.options import Options, option
from monodepth_ros.utils.text_files import MAX_YAML_BYTES, parse_mapping, read_text

HEADER = '# Written by monodepth_ros. To calibrate again, delete this file.\n'

MIN_SAMPLE_INTERVAL_NS = 10**9
THUMBNAIL_SIZE = (32, 24)

MIN_THUMBNAIL_DIFFERENCE = 10
"""In gray levels. A repeated view is no sample, so a parked robot keeps its calibration."""

MAX_SAMPLE_COUNT = 200

MAX_LOADED_SAMPLE_COUNT = 50
"""The weight of the stored factor in the median, so that new views can replace it."""

SCALE_TOLERANCE = 0.005
"""A smaller relative change of the factor does not cause a write."""


@dataclass(frozen=True)
class ScaleRecord(Options):
    """The content of the file. All keys are required."""

    scale_factor: float = option(1.0, "The factor for the model's depth.", low=0.001, high=1000)
    view_count: int = option(1, 'The number of views of which it is the median.', low=1)
    model_crc32: int = option(0, 'The checksum of the model file.')
    preset: str = option('', 'The value of the preset setting.')
    image_size: str = option('', 'WIDTHxHEIGHT of the rectified image.')
    focal_length: float = option(0.0, 'Of the rectified image.', unit='px')

    def describe_mismatch(self, current: ScaleRecord) -> str:
        """Return the keys whose values differ from those of the `current` run; empty if none."""
        keys = [
            key
            for key in ('model_crc32', 'preset', 'image_size')
            if getattr(self, key) != getattr(current, key)
        ]
        if not math.isclose(
            self.focal_length, current.focal_length, rel_tol=FOCAL_LENGTH_TOLERANCE
        ):
            keys.append('focal_length')
        return ', '.join(
            f'{key} is {getattr(self, key)} in the file but {getattr(current, key)} in this run'
            for key in keys
        )


def read_scale_record(path: Path) -> ScaleRecord | None:
    """Return None if `path` does not exist yet."""
    if not path.exists():
        return None
    try:
        content = parse_mapping(read_text(path, MAX_YAML_BYTES), path)
        if missing_keys := [key for key in ScaleRecord.get_declarations() if key not in content]:
            raise MonodepthError(f'it has no {", ".join(missing_keys)}')
        return ScaleRecord.from_mapping(content)
    except MonodepthError as error:
        raise MonodepthError(
            f'scale_file {path} is damaged or is not a scale file: {error}; '
            'delete it or set another path'
        ) from error


class ScaleFile:
    """Keeps the median anchored scale factor over distinct views, and writes it when it changes.

    A file for another model, preset or camera is neither used nor overwritten.
    """

    def __init__(self, settings: Settings) -> None:
        """Raises MonodepthError for a damaged file."""
        self._path = Path(settings.scale_file).expanduser().resolve()
        self._saved = read_scale_record(self._path)
        checksum = zlib.crc32(find_model(settings.model_name).read_bytes())
        self._current = ScaleRecord(model_crc32=checksum, preset=settings.preset)
        self._scale_factors: deque[float] = deque(maxlen=MAX_SAMPLE_COUNT)
        self._last_stamp_ns: int | None = None
        self._last_thumbnail: ImageArray | None = None
        self.error = ''
        """Why the file is not used or cannot be written; empty if it works."""

    def start_sequence(self, camera: Camera) -> float | None:
        """Return the scale factor that is known for `camera`, if any."""
        current = replace(
            self._current,
            image_size=f'{camera.width}x{camera.height}',
            focal_length=round(camera.focal_length, 2),
        )
        if self._current.describe_mismatch(current):
            self._current = current
            self._scale_factors.clear()
            self._last_thumbnail = None
            self.error = self._check_binding(self._saved)
            if self._saved and not self.error:
                sample_count = min(self._saved.view_count, MAX_LOADED_SAMPLE_COUNT)
                self._scale_factors.extend([self._saved.scale_factor] * sample_count)
        if self.error or not self._scale_factors:
            return None
        return statistics.median(self._scale_factors)

    def add_measurement(self, observation: Observation, scale_factor: float) -> None:
        """Record the `scale_factor` of a frame in which an anchor was accepted."""
        if not self._accept_view(observation):
            return
        self._scale_factors.append(scale_factor)
        median = statistics.median(self._scale_factors)
        view_count = len(self._scale_factors)
        saved = self._saved
        if (
            self.error
            or not saved
            or saved.view_count < min(view_count, MAX_LOADED_SAMPLE_COUNT)
            or not math.isclose(median, saved.scale_factor, rel_tol=SCALE_TOLERANCE)
        ):
            self.error = self._write_record(round(median, 4), view_count)

    def _accept_view(self, observation: Observation) -> bool:
        """Return whether the frame is due as a sample and differs from the last sample."""
        stamp_ns = observation.sensors.stamp_ns
        last_ns = self._last_stamp_ns
        if (
            stamp_ns is not None
            and last_ns is not None
            and abs(stamp_ns - last_ns) < MIN_SAMPLE_INTERVAL_NS
        ):
            return False
        self._last_stamp_ns = stamp_ns
        thumbnail = observation.to_grayscale(THUMBNAIL_SIZE)
        last_thumbnail = self._last_thumbnail
        is_new = (
            last_thumbnail is None
            or cv2.absdiff(thumbnail, last_thumbnail).mean() > MIN_THUMBNAIL_DIFFERENCE
        )
        if is_new:
            self._last_thumbnail = thumbnail
        return bool(is_new)

    def _check_binding(self, record: ScaleRecord | None) -> str:
        if record and (mismatch := record.describe_mismatch(self._current)):
            return (
                f'scale_file {self._path} is neither used nor updated, because it is for another '
                f'model, preset or camera: {mismatch}; delete it or set another path'
            )
        return ''

    def _write_record(self, scale_factor: float, view_count: int) -> str:
        """Return the error, if any. The file is read again, since another pipeline may own it."""
        try:
            if mismatch := self._check_binding(read_scale_record(self._path)):
                return mismatch
            record = replace(self._current, scale_factor=scale_factor, view_count=view_count)
            with atomic_write(self._path) as stream:
                stream.write((HEADER + yaml.safe_dump(asdict(record), sort_keys=False)).encode())
        except MonodepthError as error:
            return str(error)
        except OSError as error:
            return f'cannot write scale_file {self._path}: {error.strerror}'
        self._saved = record
        return ''
