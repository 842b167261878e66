"""Sampling of point pairs, and the self-contained HTML page for labeling them."""

from __future__ import annotations

import base64
import hashlib
import zlib
from importlib.resources import files
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from monodepth_ros.datasets.base import FrameSource, process_frames
from monodepth_ros.datasets.frame import Frame
from monodepth_ros.datasets.label_file import LABEL_COLUMNS, make_image_key
from monodepth_ros.errors import MonodepthError
from monodepth_ros.evaluation.figures import encode_data_uri
from monodepth_ros.image_proc.quality import check_image_quality
from monodepth_ros.image_proc.resize import fit_size_to_pixel_count
from monodepth_ros.labeling.config import LabelingConfig
from monodepth_ros.utils.arrays import IntArray
from monodepth_ros.utils.files import atomic_write

MAX_DISPLAY_PIXEL_COUNT = 1024 * 768
MARGIN_FRACTION = 0.04
MIN_PAIR_DISTANCE_FRACTION = 0.08
"""In normalized image coordinates; prevents the two markers from overlapping."""

SAME_ROW_PROBABILITY = 0.3
"""Pairs in one image row cannot be ordered by vertical position alone."""

AnnotationTask = dict[str, Any]
"""CSV key, data URI, original size and point pairs of one image. The keys enter the page ID."""

PACKAGE = 'monodepth_ros.labeling'


def create_annotation_tasks(source: FrameSource, config: LabelingConfig) -> list[AnnotationTask]:
    """Return tasks for up to `config.images` frames, uniformly spaced over `source`."""
    source.require_recorded()
    tasks: list[AnnotationTask] = []
    frame_count = 0
    next_index = 0.0
    stride = max((source.frame_count or 0) / config.images, 1)

    def sample_frame(frame: Frame) -> None:
        """If the frame at `next_index` is invalid, the following frame is sampled instead."""
        nonlocal frame_count, next_index, stride
        frame_count += 1
        if frame_count <= next_index:
            return
        tasks.append(_create_task(frame, make_image_key(source.name, frame.name), config))
        next_index = max(next_index + stride, frame_count - 1 + stride / 2)
        if len(tasks) > 2 * config.images:  # the frame count was unknown or too low
            tasks[:] = tasks[::2]
            stride = 2 * stride

    process_frames(source, sample_frame)
    indices = np.linspace(0, len(tasks) - 1, min(len(tasks), config.images)).round()
    return [tasks[int(index)] for index in indices]


def sample_point_pairs(width: int, height: int, count: int, rng: np.random.Generator) -> IntArray:
    """Return `count` rows of pixel coordinates (x_a, y_a, x_b, y_b)."""
    pairs = rng.uniform(MARGIN_FRACTION, 1 - MARGIN_FRACTION, (8 * count + 32, 2, 2))
    is_same_row = rng.random(len(pairs)) < SAME_ROW_PROBABILITY
    pairs[is_same_row, 1, 1] = pairs[is_same_row, 0, 1]
    separated_pairs = pairs[
        np.linalg.norm(pairs[:, 0] - pairs[:, 1], axis=1) > MIN_PAIR_DISTANCE_FRACTION
    ]
    return (separated_pairs[:count] * (width, height)).astype(int).reshape(-1, 4)


def _create_task(frame: Frame, key: str, config: LabelingConfig) -> AnnotationTask:
    image = frame.load_image()
    height, width = image.shape[:2]
    if min(width, height) * MIN_PAIR_DISTANCE_FRACTION < 2:
        raise MonodepthError(f'image size {width}x{height} is too small to label')
    if invalid_reason := check_image_quality(image):
        raise MonodepthError(invalid_reason)
    display_image = cv2.resize(
        image,
        fit_size_to_pixel_count(width, height, MAX_DISPLAY_PIXEL_COUNT),
        interpolation=cv2.INTER_AREA,
    )
    rng = np.random.default_rng([config.seed, zlib.crc32(frame.name.encode(errors='replace'))])
    return {
        'key': key,
        'picture': encode_data_uri(display_image),
        'size': [width, height],
        'pairs': sample_point_pairs(width, height, config.pairs_per_image, rng).tolist(),
    }


def write_page(tasks: list[AnnotationTask], name: str, path: Path) -> None:
    script = (files(PACKAGE) / 'templates' / 'label.js').read_text('utf-8')
    content = {
        # The localStorage key: a regenerated page with identical tasks restores its answers.
        'id': hashlib.sha256(repr(tasks).encode()).hexdigest(),
        'file': f'{path.stem}.csv',
        'columns': LABEL_COLUMNS,
        'tasks': tasks,
    }
    environment = Environment(
        loader=PackageLoader(PACKAGE), autoescape=True, undefined=StrictUndefined
    )
    html = environment.get_template('label.html').render(
        name=name,
        content=content,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with atomic_write(path) as stream:
        stream.write(html.encode(errors='replace'))
