"""Time between the frames of a sequence, robust to one outlier stamp."""

from __future__ import annotations

MAX_STEP_NS = 10**9
MAX_STEP_RATIO = 3
"""A step is an outlier if it exceeds both `MAX_STEP_NS` and this many times the previous step."""


class SequenceClock:
    """A jump in time takes effect only when the next stamp confirms it."""

    def __init__(self) -> None:
        self._previous_ns: int | None = None
        self._latest_ns: int | None = None
        self.is_outlier = False
        """Whether the last stamp was an unconfirmed jump."""

    def is_restart(self, stamp_ns: int | None) -> bool:
        """True without stamps, and for the second consecutive stamp out of sequence, if earlier."""
        if stamp_ns is None or self._latest_ns is None:
            return True
        return self.is_outlier and stamp_ns < self._latest_ns

    def advance(self, stamp_ns: int | None) -> float:
        """Return the seconds since the last accepted stamp; 0 for an outlier."""
        previous_ns = self._previous_ns
        latest_ns = self._latest_ns
        if stamp_ns is None or latest_ns is None:
            self._latest_ns = stamp_ns
            return 0.0
        step_ns = stamp_ns - latest_ns
        if previous_ns is not None and previous_ns < stamp_ns < latest_ns:
            # The latest stamp was the outlier, by too little to be detected then.
            self._latest_ns = stamp_ns
            return 0.0
        is_gap = previous_ns is not None and step_ns > max(
            MAX_STEP_NS, MAX_STEP_RATIO * (latest_ns - previous_ns)
        )
        self.is_outlier = not self.is_outlier and (step_ns < 0 or is_gap)
        if self.is_outlier:
            return 0.0
        self._previous_ns, self._latest_ns = latest_ns, stamp_ns
        return step_ns / 1e9
