"""Random-access datasets, frame streams, and iteration that skips unusable frames."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import ClassVar, TypeVar, overload

from tqdm import tqdm

from monodepth_ros.config import GroundTruthLimits
from monodepth_ros.datasets.frame import Frame
from monodepth_ros.errors import LabelError, ModelError, MonodepthError

MAX_WARNING_COUNT = 20

MAX_INITIAL_FAILURES = 300
"""The number of frames that may fail before the first one is processed."""

MAX_REPORTED_FAILURES = 10

SourceT = TypeVar('SourceT', bound='FrameSource')


def make_unique_name(name: str, used_names: Collection[str]) -> str:
    """Return `name`, with a numeric suffix if it is in `used_names`."""
    while name in used_names:
        name += f'_{len(used_names)}'
    return name


class WarningLog(list[str]):
    """The distinct warnings about an input. Each is printed when it is first added."""

    def __init__(self) -> None:
        super().__init__()
        self._used_keys: set[str] = set()

    def add(self, warning: str) -> None:
        if warning not in self and len(self) < MAX_WARNING_COUNT:
            self.append(warning)
            tqdm.write(warning, sys.stderr)

    def add_once(self, warnings: Mapping[str, str]) -> None:
        """Add the first warning for each key, for messages that contain per-frame values."""
        for key, warning in warnings.items():
            if key not in self._used_keys:
                self._used_keys.add(key)
                self.add(warning)


@dataclass(frozen=True)
class FrameSource(ABC):
    """An iterable of frames with its metadata: a `Dataset` or a `FrameStream`."""

    is_repeatable: ClassVar[bool]
    """Whether the frames can be iterated more than once."""

    name: str
    frames: Iterable[Frame]
    _: KW_ONLY
    is_sequence: bool = False
    is_live: bool = False
    ground_truth_limits: GroundTruthLimits = field(default_factory=GroundTruthLimits)

    topics: dict[str, str] = field(default_factory=dict)
    """The bag topics that are read, by role: image, truth, range and odometry."""

    warnings: WarningLog = field(default_factory=WarningLog)

    def __iter__(self) -> Iterator[Frame]:
        return iter(self.frames)

    @property
    @abstractmethod
    def frame_count(self) -> int | None:
        """None if the count is unknown before the last frame."""

    @property
    @abstractmethod
    def has_ground_truth(self) -> bool:
        """Whether any frame can have ground truth depth."""

    @abstractmethod
    def replace_frames(
        self: SourceT, frames: Iterable[Frame], expected_count: int | None = None
    ) -> SourceT:
        """Return a source of the same class. A stream does not consume `frames` yet."""

    def is_damaged(self) -> bool:
        """After the last frame: whether corruption left fewer than `frame_count` frames."""
        return False

    def map_frames(self: SourceT, function: Callable[[Frame], Frame]) -> SourceT:
        return self.replace_frames(map(function, self), self.frame_count)

    def filter_frames(self: SourceT, predicate: Callable[[Frame], bool]) -> SourceT:
        return self.replace_frames(filter(predicate, self))

    def with_frames(self, frames: Iterable[Frame]) -> Dataset:
        """Return a random-access dataset of `frames`, with the metadata of this source."""
        return Dataset(
            self.name,
            list(frames),
            is_sequence=self.is_sequence,
            ground_truth_limits=self.ground_truth_limits,
            topics=self.topics,
            warnings=self.warnings,
        )

    def require_recorded(self) -> None:
        if self.is_live:
            raise MonodepthError(f'{self.name} never ends; record a video or a bag as the input')


@dataclass(frozen=True)
class Dataset(FrameSource):
    """Frames with random access, such as the files of a directory."""

    is_repeatable = True

    frames: list[Frame]

    def __len__(self) -> int:
        return len(self.frames)

    @overload
    def __getitem__(self, index: int) -> Frame: ...

    @overload
    def __getitem__(self, index: slice) -> list[Frame]: ...

    def __getitem__(self, index: int | slice) -> Frame | list[Frame]:
        return self.frames[index]

    @property
    def frame_count(self) -> int:
        return len(self)

    @property
    def has_ground_truth(self) -> bool:
        return any(frame.has_ground_truth for frame in self)

    def replace_frames(self, frames: Iterable[Frame], expected_count: int | None = None) -> Dataset:
        return self.with_frames(frames)


@dataclass(frozen=True)
class FrameStream(FrameSource):
    """Frames that are read once, in order: a bag, a video or a webcam."""

    is_repeatable = False

    expected_count: int | None = None

    @property
    def frame_count(self) -> int | None:
        return self.expected_count

    @property
    def has_ground_truth(self) -> bool:
        return 'truth' in self.topics

    def replace_frames(
        self, frames: Iterable[Frame], expected_count: int | None = None
    ) -> FrameStream:
        return replace(self, frames=frames, expected_count=expected_count)


@dataclass
class FrameCounts:
    processed: int = 0
    skipped: int = 0


def process_frames(source: FrameSource, callback: Callable[[Frame], None]) -> FrameCounts:
    """Call `callback` with each frame, and skip the frames for which it raises MonodepthError.

    LabelError and ModelError propagate. If no frame is processed, the last error is raised.
    """
    counts = FrameCounts()
    failure_message = f'{source.name} has no frames'
    for frame in tqdm(source, total=source.frame_count, unit='frame'):
        try:
            callback(frame)
        except (LabelError, ModelError):
            raise
        except MonodepthError as error:
            counts.skipped += 1
            failure_message = f'no frame is usable: {error}'
            if counts.skipped <= MAX_REPORTED_FAILURES:
                source.warnings.add(f'skipped {frame.name}: {error}')
            if counts.skipped >= MAX_INITIAL_FAILURES and not counts.processed:
                break
        else:
            counts.processed += 1
    if not counts.processed:
        raise MonodepthError(failure_message)
    if source.frame_count and source.is_damaged():
        counts.skipped = max(counts.skipped, source.frame_count - counts.processed)
    return counts
