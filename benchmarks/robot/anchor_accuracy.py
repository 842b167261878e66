"""Print the Markdown table of δ1 with each scale anchor. The network runs once per frame."""

from __future__ import annotations

import argparse
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from monodepth_ros import Camera, Pipeline, Sensors, Settings
from monodepth_ros.config import PRESETS, DatasetAnchorSettings
from monodepth_ros.datasets.anchors import attach_scan_line
from monodepth_ros.datasets.factory import DatasetConfig, open_dataset
from monodepth_ros.evaluation.comparison import MaskedGroundTruth
from monodepth_ros.methods.base import DepthEstimate, DepthMethod
from monodepth_ros.methods.factory import load_method
from monodepth_ros.utils.arrays import ImageArray

CAMERA_HEIGHTS_M = {
    'nyu_val': 1.39,
    'cameras': 0.0,
    'low_camera': 1.09,
    'office_walk': 1.64,
    'desk_30hz': 1.58,
    'street_val': 1.65,
    'street_drive_a': 1.65,
    'street_drive_b': 1.65,
}
"""By dataset; 0 is unknown. Those of hand-held cameras are medians from the ground truth."""

ANCHORS = ('no anchor', 'floor', 'scan line', 'poses')

Delta1ByAnchor = dict[str, float]


@dataclass
class SharedMethod:
    """Gives every pipeline the same estimate, until `cached_estimate` is cleared."""

    method: DepthMethod
    cached_estimate: DepthEstimate | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.method, name)

    def estimate(self, image: ImageArray, camera: Camera | None) -> DepthEstimate:
        self.cached_estimate = self.cached_estimate or self.method.estimate(image, camera)
        return self.cached_estimate


def average_by_anchor(rows: Iterable[Delta1ByAnchor]) -> Delta1ByAnchor:
    values = defaultdict(list)
    for row in rows:
        for anchor, delta1 in row.items():
            values[anchor].append(delta1)
    return {anchor: fmean(delta1_values) for anchor, delta1_values in values.items()}


def evaluate_frames(directory: Path, method: DepthMethod, height_m: float) -> list[Delta1ByAnchor]:
    """The scan line's rows are held out of its own column only, as in `monodepth evaluate`."""
    has_poses = (directory / 'poses.txt').exists()
    anchor_settings = DatasetAnchorSettings(anchor='poses' if has_poses else 'none')
    dataset = open_dataset(directory, DatasetConfig(anchors=anchor_settings))
    shared_method = SharedMethod(method)
    is_enabled = {'floor': height_m > 0, 'poses': has_poses}
    pipelines = {
        anchor: Pipeline(Settings(camera_height=height_m * (anchor == 'floor')), shared_method)
        for anchor in ANCHORS
        if is_enabled.get(anchor, True)
    }
    rows = []
    for frame in dataset:
        if not frame.has_ground_truth:
            continue
        sample = frame.load()
        scan_sample = replace(sample, frame=attach_scan_line(frame))
        shared_method.cached_estimate = None
        row = {}
        for anchor, pipeline in pipelines.items():
            sensors = Sensors(
                frame.stamp,
                pose=frame.get_pose if anchor == 'poses' else None,
                ranges=scan_sample.load_ranges if anchor == 'scan line' else None,
            )
            result = pipeline.process(
                sample.image, frame.camera_model, rectified=frame.rectified, sensors=sensors
            )
            depth = (scan_sample if anchor == 'scan line' else sample).ground_truth
            assert depth is not None
            ground_truth = MaskedGroundTruth(depth, dataset.ground_truth_limits)
            if ground_truth.values.size:
                row[anchor] = ground_truth.compare(result.estimate).metrics.get('delta1', 0.0)
        rows.append(row)
    return rows


def evaluate_sources(directory: Path, method: DepthMethod) -> dict[str, Delta1ByAnchor]:
    """`directory` has a dataset per camera, whose source is its name up to the first `_`."""
    rows_by_source: dict[str, list[Delta1ByAnchor]] = defaultdict(list)
    for path in sorted(filter(Path.is_dir, directory.iterdir())):
        rows_by_source[path.name.split('_')[0]] += evaluate_frames(path, method, height_m=0.0)
    return {source: average_by_anchor(rows) for source, rows in rows_by_source.items()}


def print_row(label: str, row: Delta1ByAnchor) -> None:
    cells = (f'{row.get(anchor, math.nan):.3f}'.replace('nan', '') for anchor in ANCHORS)
    print(f'| {label} | {" | ".join(cells)} |', flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=Path, help='Directory that contains the datasets.')
    parser.add_argument('--model', default='', help='Model file, or name of a bundled model.')
    parser.add_argument('--preset', default='balanced', choices=PRESETS)
    parser.add_argument('--threads', type=int, default=0)
    parser.add_argument('--only', nargs='+', choices=CAMERA_HEIGHTS_M, default=CAMERA_HEIGHTS_M)
    arguments = parser.parse_args()
    method = load_method(
        Settings(model=arguments.model, preset=arguments.preset, threads=arguments.threads)
    )
    print(f'| dataset | {" | ".join(ANCHORS)} |\n{"|---" * (len(ANCHORS) + 1)}|')
    for name in arguments.only:
        directory = arguments.data / name
        if (directory / 'rgb').is_dir():
            height_m = CAMERA_HEIGHTS_M[name]
            rows = evaluate_frames(directory, method, height_m)
            print_row(f'`{name}`, {height_m} m', average_by_anchor(rows))
        else:
            rows_by_source = evaluate_sources(directory, method)
            print_row(f'`{name}`', average_by_anchor(rows_by_source.values()))
            for source, row in rows_by_source.items():
                print_row(f'`{name}`: {source}', row)


if __name__ == '__main__':
    main()
