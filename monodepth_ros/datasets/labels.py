"""Assignment of ordinal labels to the frames that they name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from monodepth_ros.datasets.base import FrameSource, SourceT
from monodepth_ros.datasets.frame import Frame, PointPairs
from monodepth_ros.datasets.label_file import OrdinalLabel, read_labels
from monodepth_ros.errors import LabelError
from monodepth_ros.geometry.projection import normalize_pixel_coordinates
from monodepth_ros.geometry.rectification import Rectifier

LabelsByFrame = dict[str, list[OrdinalLabel]]


@dataclass(frozen=True)
class UnrectifiedLabels:
    labels: Sequence[OrdinalLabel]

    def load(self, rectifier: Rectifier) -> PointPairs:
        pixels = np.reshape([label.pixels for label in self.labels], (-1, 2, 2))
        is_outside = (pixels >= rectifier.size).any((1, 2))
        if is_outside.any():
            width, height = rectifier.size
            location = self.labels[int(is_outside.argmax())].location
            raise LabelError(f'{location}: a point lies outside the {width}x{height} image')
        points = normalize_pixel_coordinates(rectifier.rectify_points(pixels), rectifier.size)
        orders = np.array([label.order for label in self.labels])
        return PointPairs(points, orders).filter_in_image()


def attach_labels(sources: Sequence[SourceT], paths: Sequence[Path]) -> list[SourceT]:
    """Return `sources` with the labels from the CSV files at `paths`.

    A label that matches no frame raises LabelError; in a stream, only after the last frame.
    """
    names = [source.name for source in sources]
    labels_by_input: dict[str, LabelsByFrame] = {name: defaultdict(list) for name in names}
    unique_keys = set()
    for path in paths:
        for label in read_labels(path.expanduser()):
            name = _match_input_name(label, names)
            # A later download from the labeling page repeats the rows of an earlier one.
            key = name, label.frame_name, label.pixels, label.order
            if key not in unique_keys:
                unique_keys.add(key)
                labels_by_input[name][label.frame_name].append(label)
    return [
        source.replace_frames(
            _label_frames(source, labels_by_input[source.name]), source.frame_count
        )
        for source in sources
    ]


def _match_input_name(label: OrdinalLabel, names: list[str]) -> str:
    matches = [name for name in names if label.input_name in (name, None)]
    if not matches:
        raise LabelError(
            f'{label.location}: this label is for the input {label.input_name!r}, not for '
            f'{" or ".join(map(repr, names))}; add that input, or correct the image column'
        )
    if len(matches) > 1:
        raise LabelError(
            f'{label.location}: {label.frame_name!r} could be in any of {len(matches)} inputs; '
            'give them different names, and write the image as ./INPUT/FRAME'
        )
    return matches[0]


def _label_frames(source: FrameSource, labels_by_frame: LabelsByFrame) -> Iterator[Frame]:
    unmatched = dict(labels_by_frame)
    for frame in source:
        labels = unmatched.pop(frame.name, None)
        yield replace(frame, labels=UnrectifiedLabels(labels)) if labels else frame
    if unmatched:
        label = next(iter(unmatched.values()))[0]
        raise LabelError(
            f'{label.location}: {source.name} has no frame {label.frame_name!r} '
            f'(missing labeled frames: {len(unmatched)}); '
            'use the same --every and --image-topic as for "monodepth label"'
        )
