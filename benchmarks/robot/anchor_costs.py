"""Time the temporal filter, each anchor and the scan, on a dataset with poses and depth."""

from __future__ import annotations

import argparse
import statistics
import time
from collections import defaultdict
from contextlib import suppress

from monodepth_ros import MonodepthError, Pipeline, Sensors, Settings
from monodepth_ros.config import DatasetAnchorSettings
from monodepth_ros.datasets.anchors import attach_scan_line
from monodepth_ros.datasets.factory import DatasetConfig, open_dataset
from monodepth_ros.datasets.frame import Frame
from monodepth_ros.utils.system import configure_allocator


def measure_frame_duration_s(pipeline: Pipeline, frame: Frame, name: str) -> float:
    sample = frame.load()
    sensors = Sensors(
        frame.stamp,
        pose=sample.sensors.pose if 'motion' in name else None,
        ranges=sample.load_ranges() if 'range' in name else None,
    )
    start = time.perf_counter()
    result = pipeline.process(sample.image, frame.camera_model, sensors=sensors)
    _ = result.depth, result.cloud, result.ranking
    if 'scan' in name:
        with suppress(MonodepthError):
            _ = result.scan
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('input')
    parser.add_argument('--camera-height', type=float, required=True)
    arguments = parser.parse_args()
    configure_allocator()
    method = Pipeline().method
    default_settings = Settings()
    candidates = {
        'baseline': Settings(steady=False),
        'temporal filter': default_settings,
        'floor and temporal filter': Settings(camera_height=arguments.camera_height),
        'range and temporal filter': default_settings,
        'motion and temporal filter': default_settings,
        'scan only': Settings(steady=False),
    }
    pipelines = {name: Pipeline(settings, method) for name, settings in candidates.items()}
    samples = defaultdict(list)
    config = DatasetConfig(anchors=DatasetAnchorSettings(anchor='poses'))
    for frame in open_dataset(arguments.input, config):
        for name, pipeline in pipelines.items():
            samples[name].append(measure_frame_duration_s(pipeline, attach_scan_line(frame), name))
    baseline_durations_s = samples.pop('baseline')
    print(f'baseline frame: {1e3 * statistics.median(baseline_durations_s):.1f} ms')
    for name, durations_s in samples.items():
        overhead_s = statistics.median(
            duration - baseline
            for duration, baseline in zip(durations_s, baseline_durations_s, strict=True)
        )
        fraction = overhead_s / statistics.median(durations_s)
        print(f'| {name} | {1e3 * overhead_s:.1f} ms | {fraction:.1%} |')


if __name__ == '__main__':
    main()
