"""Bounds on metrics (--at-least and --at-most), for use in CI."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from monodepth_ros.errors import MonodepthError
from monodepth_ros.evaluation.metrics import METRICS
from monodepth_ros.utils.options import require_choice

FRAME_COUNT_KEYS = ('frames', 'frames_scored', 'frames_blind', 'frames_skipped')


@dataclass(frozen=True)
class Threshold:
    metric: str
    limit: float
    at_least: bool

    @classmethod
    def parse(cls, text: str, *, at_least: bool) -> Threshold:
        metric, _, number = text.partition('=')
        try:
            limit = float(number)
        except ValueError:
            limit = math.nan
        if not math.isfinite(limit):
            raise MonodepthError(
                f'threshold must be METRIC=NUMBER, such as delta1=0.85, not {text!r}'
            )
        metric = require_choice('metric', metric.strip().lower(), (*METRICS, *FRAME_COUNT_KEYS))
        return cls(metric, limit, at_least)

    def find_violations(self, summary: dict[str, Any]) -> list[str]:
        """Return one message per violating model. An unavailable metric is a violation."""
        shared_value = summary[self.metric] if self.metric in FRAME_COUNT_KEYS else None
        violations = []
        for name, metrics in summary['candidates'].items():
            value = metrics.get(self.metric, shared_value)
            if value is None:
                violations.append(f'{name}: {self.metric} could not be measured on this input')
            elif self.at_least and value < self.limit:
                violations.append(f'{name}: {self.metric} is {value:.4g}, below {self.limit:g}')
            elif not self.at_least and value > self.limit:
                violations.append(f'{name}: {self.metric} is {value:.4g}, above {self.limit:g}')
        return violations
