"""Finds the files of a bag and groups them into recordings, without importing rosbags."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from monodepth_ros.image_proc.image_files import list_files

BAG_SUFFIXES = ('.mcap', '.db3', '.mcap.zstd', '.db3.zstd', '.bag', '.bag.active')

MAX_SPLIT_GAP_NS = 10**9
"""The maximum gap or overlap between consecutive files of a split recording."""

SPLIT_FILE_NAME = re.compile(r'(?P<prefix>.*?)(\d{4}(-\d\d){5})?_(?P<index>\d+)(\.[a-z]\w*)+')
"""``rosbag record --split`` inserts each file's start time before its index."""


def find_bag_files(path: Path) -> list[Path]:
    """Return the storage files of the bag at `path` in order; none if `path` is not a bag."""
    directory = path.parent if path.name == 'metadata.yaml' else path
    if not directory.is_dir():
        return [path] if path.name.endswith(BAG_SUFFIXES) else []
    files = list_files(directory, BAG_SUFFIXES)
    # ros2 bag play leaves a decompressed copy beside each compressed file.
    return [file for file in files if file.with_name(f'{file.name}.zstd') not in files]


@dataclass(frozen=True)
class BagFile:
    path: Path
    start_ns: int
    end_ns: int
    topics: Collection[str]


def group_recordings(files: list[BagFile], image_topic: str) -> list[list[Path]]:
    """Return the paths of each recording that contains `image_topic`.

    Files without that topic, such as a lidar's own bag, join every recording that they overlap.
    """
    groups: list[list[BagFile]] = []
    for file in files:
        if groups and _is_continuation(groups[-1][-1], file):
            groups[-1].append(file)
        else:
            groups.append([file])
    recordings = [group for group in groups if _has_topic(group, image_topic)]
    if len(recordings) == 1:
        return [[file.path for file in files]]
    others = [group for group in groups if group not in recordings]
    return [
        [
            file.path
            for group in (recording, *others)
            if group[0].start_ns <= recording[-1].end_ns
            and group[-1].end_ns >= recording[0].start_ns
            for file in group
        ]
        for recording in recordings
    ]


def _has_topic(files: list[BagFile], topic: str) -> bool:
    return any(topic in file.topics for file in files)


def _is_continuation(previous: BagFile, file: BagFile) -> bool:
    gap_ns = file.start_ns - previous.end_ns
    if file.start_ns <= previous.start_ns or gap_ns < -MAX_SPLIT_GAP_NS:
        return False
    first, second = (SPLIT_FILE_NAME.fullmatch(part.path.name) for part in (previous, file))
    if first and second and first['prefix'] == second['prefix']:
        return int(first['index']) < int(second['index'])
    return gap_ns <= MAX_SPLIT_GAP_NS
