"""Detection of missing, stale and lost input images."""

from __future__ import annotations

from collections import deque

from rclpy.utilities import get_rmw_implementation_identifier

from monodepth_ros.ros.diagnostics import ERROR, WARN, DiagnosticsPublisher
from monodepth_ros.ros.middleware import get_image_loss_hint
from monodepth_ros.ros.subscribers import CameraSubscriber

WINDOW_LENGTH = 3
"""Number of diagnostics periods over which messages are counted."""

MIN_INFO_COUNT = 10
"""Minimum number of CameraInfo messages in the window for detecting image loss."""

MAX_REPEAT_COUNT = 2
"""Maximum number of consecutive images that may repeat the previous stamp."""

MAX_CLOCK_OFFSET_S = 2.0
CLOCK_HINT = (
    "Synchronize the camera's clock with this node's; for a bag, set use_sim_time:=true and play "
    'it with --clock'
)


class InputWatchdog:
    def __init__(self, camera: CameraSubscriber, diagnostics: DiagnosticsPublisher) -> None:
        self._camera = camera
        self._diagnostics = diagnostics
        self._image_totals: deque[int] = deque(maxlen=WINDOW_LENGTH + 1)
        self._info_totals: deque[int] = deque(maxlen=WINDOW_LENGTH + 1)
        self._previous_stamp_ns = -1
        self._repeat_count = 0
        self._loss_hint = get_image_loss_hint(get_rmw_implementation_identifier())

    def check_stamp(self, stamp_ns: int, now_ns: int) -> None:
        self._repeat_count = self._repeat_count + 1 if stamp_ns == self._previous_stamp_ns else 0
        self._previous_stamp_ns = stamp_ns
        age_s = (now_ns - stamp_ns) / 1e9
        issue = None
        if self._repeat_count > MAX_REPEAT_COUNT:
            issue = 'stale input: consecutive images have the same stamp; check the camera driver'
        elif age_s > MAX_CLOCK_OFFSET_S:
            issue = f'stale input: images are over {MAX_CLOCK_OFFSET_S:g} s old. {CLOCK_HINT}'
        elif age_s < -MAX_CLOCK_OFFSET_S:
            issue = (
                f"image stamps are over {MAX_CLOCK_OFFSET_S:g} s ahead of this node's clock. "
                f'{CLOCK_HINT}'
            )
        self._diagnostics.values['input age (ms)'] = f'{1e3 * age_s:.0f}'
        self._diagnostics.set_issue('stamp', issue)

    def check_frame_rate(self) -> None:
        """Report missing or lost images. Call this once per diagnostics period."""
        subscription = self._camera.image_subscription
        if subscription.publisher_count and not subscription.is_open:
            self._image_totals.clear()
            self._info_totals.clear()
        self._image_totals.append(self._diagnostics.get_counter('received'))
        self._info_totals.append(self._camera.info_count)
        is_window_full = len(self._image_totals) > WINDOW_LENGTH
        issue, level = self._diagnose_window() if is_window_full else (None, WARN)
        self._diagnostics.set_issue('input', issue, level)

    def _diagnose_window(self) -> tuple[str | None, bytes]:
        """Return the issue, if any, and its level."""
        subscription = self._camera.image_subscription
        image_count = self._image_totals[-1] - self._image_totals[0]
        # CameraInfo is small and accompanies every image, so it counts the images that were sent.
        info_count = self._info_totals[-1] - self._info_totals[0]
        is_lossy = subscription.publisher_count and subscription.is_best_effort
        if is_lossy and info_count >= MIN_INFO_COUNT and image_count < info_count / 2:
            return f'most images on {subscription.topic} are lost: {self._loss_hint}', WARN
        if image_count:
            return None, WARN
        issue = self._camera.describe_missing_images()
        if is_lossy:
            issue += f'; if it is sending, {self._loss_hint}'
        if self._image_totals[-1]:
            return f'stale input: {issue}', ERROR
        return issue, WARN
