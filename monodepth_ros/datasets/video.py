"""Video files and webcams."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2

from monodepth_ros.datasets.base import FrameStream, WarningLog
from monodepth_ros.datasets.frame import Frame
from monodepth_ros.errors import MonodepthError
from monodepth_ros.utils.arrays import ImageArray

MAX_CONSECUTIVE_FAILURES = 1000
DURATION_TOLERANCE_S = 0.1
"""Matroska's frame count is estimated from a duration that includes the audio track."""


@dataclass(frozen=True)
class BgrImage:
    pixels: ImageArray

    def load(self) -> ImageArray:
        return cv2.cvtColor(self.pixels, cv2.COLOR_BGR2RGB)


class VideoFileReader:
    """Reads past undecodable frames, and compares the frame count with the header's."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._capture = cv2.VideoCapture(str(path.resolve()))
        if not self._capture.isOpened():
            raise MonodepthError(f'{path} is not an image, or a video that OpenCV can open')
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # apply the rotation metadata
        self.declared_count = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self.is_damaged = False
        self.warnings = WarningLog()

    def read_frames(self) -> Iterator[Frame]:
        decoded_count = 0
        next_index = 0
        seconds = 0.0
        try:
            for index in itertools.count():
                is_decoded, pixels = self._capture.read()
                if is_decoded:
                    decoded_count += 1
                    next_index = index + 1
                    seconds = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                    yield _make_frame(self._path.stem, index, pixels, round(seconds * 1e9))
                elif index >= min(self.declared_count, next_index + MAX_CONSECUTIVE_FAILURES):
                    break
            if not decoded_count:
                raise MonodepthError(f'{self._path} has no frame that OpenCV can decode')
            if decoded_count < self.declared_count:
                self.is_damaged = decoded_count < next_index or self._ends_early(seconds)
                self._report_frame_count(decoded_count)
        finally:
            self._capture.release()

    def _ends_early(self, last_frame_seconds: float) -> bool:
        frame_rate = self._capture.get(cv2.CAP_PROP_FPS)
        return (last_frame_seconds + DURATION_TOLERANCE_S) * frame_rate < self.declared_count - 1

    def _report_frame_count(self, decoded_count: int) -> None:
        cause = (
            'is damaged or truncated' if self.is_damaged else 'has gaps or a variable frame rate'
        )
        self.warnings.add(
            f'{self._path.name} {cause}: decoded {decoded_count} of the {self.declared_count} '
            'frames that its header declares'
        )


@dataclass(frozen=True, kw_only=True)
class VideoStream(FrameStream):
    reader: VideoFileReader

    def is_damaged(self) -> bool:
        return self.reader.is_damaged


def open_video(path: Path) -> FrameStream:
    reader = VideoFileReader(path)
    return VideoStream(
        path.name,
        reader.read_frames(),
        reader.declared_count or None,
        is_sequence=True,
        warnings=reader.warnings,
        reader=reader,
    )


def open_webcam(device: str) -> FrameStream:
    """`device` is an index, such as 0, or a path under ``/dev``."""
    capture = cv2.VideoCapture(int(device)) if device.isdecimal() else cv2.VideoCapture(device)
    if not capture.isOpened():
        raise MonodepthError(
            f'cannot open webcam {device}: it is missing or busy, '
            'or the user is not in the video group'
        )
    frames = _read_webcam_frames(capture)
    return FrameStream(f'webcam {device}', frames, None, is_sequence=True, is_live=True)


def _read_webcam_frames(capture: cv2.VideoCapture) -> Iterator[Frame]:
    try:
        for index in itertools.count():
            is_decoded, pixels = capture.read()
            if not is_decoded:
                raise MonodepthError(f'the webcam stopped after {index} frames')
            yield _make_frame('webcam', index, pixels, time.time_ns())
    finally:
        capture.release()


def _make_frame(prefix: str, index: int, bgr_image: ImageArray, stamp_ns: int) -> Frame:
    return Frame(f'{prefix}_{index:06d}', BgrImage(bgr_image), stamp=stamp_ns)
