"""Reads a bag's other topics in step with its images."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from monodepth_ros.conversions.topics import get_camera_info_topic
from monodepth_ros.datasets.rosbag import realsense
from monodepth_ros.datasets.rosbag.reader import BagReader, RecordedMessage
from monodepth_ros.errors import MonodepthError
from monodepth_ros.geometry.calibration import Calibration
from monodepth_ros.sensors.camera_info_history import CameraInfoHistory
from monodepth_ros.sensors.synchronization import MAX_REORDERING_NS


class TopicCursor:
    """A read position in one topic."""

    def __init__(self, bag: BagReader, topic: str) -> None:
        self._records = bag.read_messages([topic])
        self._latest: RecordedMessage | None = None

    def read_past_image(self, image: RecordedMessage) -> Iterator[Any]:
        """Yield the unread messages, up to and including the first that follows `image`."""
        while self._latest is None or _precedes_image(self._latest, image):
            self._latest = next(self._records, None)
            if self._latest is None:
                return
            yield self._latest.message


def _precedes_image(record: RecordedMessage, image: RecordedMessage) -> bool:
    """Compare header stamps, or receive times if a stamp is an outlier or from another clock."""
    delay_ns = record.receive_time_ns - image.receive_time_ns
    stamp_offset_ns = record.stamp_ns - image.stamp_ns
    if max(abs(stamp_offset_ns), abs(delay_ns)) > MAX_REORDERING_NS:
        return delay_ns < 0
    return stamp_offset_ns < 0


class CameraInfoReader:
    def __init__(self, bag: BagReader, image_topic: str) -> None:
        realsense_topic = realsense.get_ros1_info_topic(image_topic) or ''
        self.topic = (
            realsense_topic if realsense_topic in bag.topics else get_camera_info_topic(image_topic)
        )
        self._warnings = bag.warnings
        self._records = bag.read_messages([self.topic])
        self._history = CameraInfoHistory()

    def read_calibration(self, image: RecordedMessage) -> Calibration | None:
        """Return the calibration of `image`. Call this in recording order.

        An unusable CameraInfo adds a warning and returns None.
        """
        times_ns = image.stamp_ns, image.receive_time_ns
        while not self._history.extends_past_image(*times_ns) and (
            record := next(self._records, None)
        ):
            self._history.add_message(record.message, record.receive_time_ns)
        is_raw = hasattr(image.message, 'width')
        size = (image.message.width, image.message.height) if is_raw else None
        message = self._history.select_message(*times_ns, size)
        if message is None:
            return None
        try:
            calibration = Calibration.from_camera_info(message)
            calibration.check_plausibility()
        except MonodepthError as error:
            self._warnings.add(f'the CameraInfo on {self.topic} is unusable: {error}')
            return None
        return calibration
