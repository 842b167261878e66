"""Selection of an image's CameraInfo, for the node and the bag reader."""

from __future__ import annotations

import threading
from collections import deque
from dataclasses import dataclass
from typing import Any

from monodepth_ros.conversions.common import get_stamp_ns
from monodepth_ros.sensors.synchronization import MAX_REORDERING_NS

HISTORY_LENGTH = 128

NEW_SIZE_TIMEOUT_S = 0.3
"""How long the first image of a new size waits for its CameraInfo."""

PAIRED_TIMEOUT_S = 0.01
"""How long an image waits for a CameraInfo with its own stamp, if the previous image had one."""


@dataclass(frozen=True)
class ReceivedInfo:
    message: Any
    stamp_ns: int
    receive_time_ns: int
    stamp_step_ns: int | None
    """The difference from the previous message's stamp; None for the first message."""

    @property
    def size(self) -> tuple[int, int]:
        return self.message.width, self.message.height

    def precedes_image(self, stamp_ns: int, receive_time_ns: int) -> bool:
        """Compare the stamps if they advance on the image's clock, else the receive times."""
        stamp_offset_ns = self.stamp_ns - stamp_ns
        delay_ns = self.receive_time_ns - receive_time_ns
        is_same_clock = max(abs(stamp_offset_ns), abs(delay_ns)) <= MAX_REORDERING_NS
        if not is_same_clock or self.stamp_step_ns == 0:
            return delay_ns <= 0
        # A decreasing stamp starts a new recording, whose images must not get older messages.
        is_restart = self.stamp_step_ns is not None and self.stamp_step_ns < 0
        return is_restart or stamp_offset_ns <= 0


class CameraInfoHistory:
    """Recent CameraInfo messages. One thread may add messages while another selects them."""

    def __init__(self) -> None:
        self._infos: deque[ReceivedInfo] = deque(maxlen=HISTORY_LENGTH)
        self._condition = threading.Condition()
        self._image_size = (0, 0)
        self._is_paired = False

    def add_message(self, message: Any, receive_time_ns: int) -> None:
        stamp_ns = get_stamp_ns(message)
        with self._condition:
            step_ns = stamp_ns - self._infos[-1].stamp_ns if self._infos else None
            self._infos.append(ReceivedInfo(message, stamp_ns, receive_time_ns, step_ns))
            self._condition.notify()

    def extends_past_image(self, stamp_ns: int, receive_time_ns: int) -> bool:
        """Whether the newest message follows the image, so that a bag reader can stop reading."""
        with self._condition:
            if not self._infos:
                return False
            return not self._infos[-1].precedes_image(stamp_ns, receive_time_ns)

    def select_message(
        self, stamp_ns: int, receive_time_ns: int, size: tuple[int, int] | None = None
    ) -> Any:
        """Return the latest message before the image, else the earliest after it, else None."""
        with self._condition:
            if not self._infos:
                return None
            preceding = (
                info
                for info in reversed(self._infos)
                if info.precedes_image(stamp_ns, receive_time_ns)
            )
            selected = next(preceding, self._infos[0])
            newest = self._infos[-1]
        self._is_paired = selected.stamp_ns == stamp_ns
        # After a change of resolution, a driver may stamp the new CameraInfo just after its image.
        is_resized = not self._is_paired and selected.size != size == newest.size
        if is_resized and newest.receive_time_ns - receive_time_ns <= MAX_REORDERING_NS:
            return newest.message
        return selected.message

    def wait_for_message(self, stamp_ns: int, size: tuple[int, int]) -> None:
        """Wait briefly for a live image's CameraInfo, which drivers publish after the image."""

        def has_stamp() -> bool:
            return any(info.stamp_ns == stamp_ns for info in reversed(self._infos))

        def has_size() -> bool:
            return bool(self._infos) and self._infos[-1].size == size

        with self._condition:
            if size != self._image_size:
                self._image_size = size
                self._condition.wait_for(lambda: has_size() or has_stamp(), NEW_SIZE_TIMEOUT_S)
            elif self._is_paired:
                self._condition.wait_for(has_stamp, PAIRED_TIMEOUT_S)
