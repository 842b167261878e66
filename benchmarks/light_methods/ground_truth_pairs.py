"""Write a label file with the labeling page's point pairs, ordered by ground truth depth."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from monodepth_ros.datasets.base import FrameSource
from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.datasets.label_file import LABEL_COLUMNS, make_image_key
from monodepth_ros.evaluation.metrics import MIN_PAIR_DEPTH_RATIO
from monodepth_ros.geometry.projection import normalize_pixel_coordinates, sample_nearest
from monodepth_ros.labeling.page import sample_point_pairs

CANDIDATE_PAIRS_PER_IMAGE = 3000
"""With sparse lidar depth, few pairs have a measurement at both points."""


def write_ground_truth_pairs(source: FrameSource, count: int, seed: int, path: Path) -> None:
    frames = list(source)
    rng = np.random.default_rng(seed)
    rows = []
    pair_counts = np.bincount(np.arange(count) * len(frames) // count, minlength=len(frames))
    for frame, pair_count in zip(frames, pair_counts, strict=True):
        sample = frame.load()
        assert sample.ground_truth is not None
        pairs = sample_point_pairs(*sample.rectifier.size, CANDIDATE_PAIRS_PER_IMAGE, rng)
        depth_a, depth_b = sample_nearest(
            sample.ground_truth,
            normalize_pixel_coordinates(pairs.reshape(-1, 2, 2), sample.rectifier.size),
        ).T
        answers = np.select(
            [depth_a * MIN_PAIR_DEPTH_RATIO < depth_b, depth_b * MIN_PAIR_DEPTH_RATIO < depth_a],
            [0, 1],
            2,
        )
        for index in np.flatnonzero(np.isfinite(depth_a + depth_b))[:pair_count]:
            answer = ('nearer', 'farther', 'same')[answers[index]]
            rows.append((make_image_key(source.name, frame.name), *pairs[index], answer))
    path.write_text(''.join(','.join(map(str, row)) + '\n' for row in [LABEL_COLUMNS, *rows]))


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('input', help='An RGB-D directory of undistorted images.')
    parser.add_argument('--pairs', type=int, default=2000)
    parser.add_argument('--out', type=Path, required=True)
    arguments = parser.parse_args()
    write_ground_truth_pairs(open_dataset(arguments.input), arguments.pairs, 0, arguments.out)
