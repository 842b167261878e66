"""Matching of sensor data to an image by timestamp."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from typing import TypeVar

MAX_REORDERING_NS = 3 * 10**9
"""Maximum difference between the receive times of two messages with the same stamp."""

Item = TypeVar('Item')


def find_nearest(
    items: Sequence[Item], stamp_ns: int, get_stamp: Callable[[Item], int]
) -> Item | None:
    """Return the item nearest to `stamp_ns` (the earlier one on a tie), or None without items.

    `items` must be sorted by `get_stamp`.
    """
    index = bisect.bisect_left(items, stamp_ns, key=get_stamp)
    neighbors = [items[i] for i in (index - 1, index) if 0 <= i < len(items)]
    return min(neighbors, key=lambda item: abs(get_stamp(item) - stamp_ns), default=None)
