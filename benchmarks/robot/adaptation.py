"""Run `monodepth adapt` on real recordings, and score each model on frames that it never saw."""

from __future__ import annotations

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from monodepth_ros import Pipeline, Settings
from monodepth_ros.cli.main import main as run_command
from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.datasets.sampling import subsample_frames
from monodepth_ros.evaluation.accumulators import AverageMeter
from monodepth_ros.evaluation.comparison import MaskedGroundTruth

CASES = {
    'office_depth': ('office_walk', []),
    'office_poses': ('office_walk', ['--truth-topic', 'none']),
    'street_lidar': ('street_drive_a', []),
    'street_poses': ('street_drive_a', ['--truth-topic', 'none']),
}
"""The recording and the extra flags."""

RETENTION_STRIDE = 6


def split_sequence(source: Path, directory: Path) -> tuple[Path, Path]:
    """Copy the first two thirds and the last third of `source` into `directory`."""
    stems = sorted((path.stem for path in (source / 'rgb').iterdir()), key=float)
    split_index = 2 * len(stems) // 3
    parts = directory / 'first_two_thirds', directory / 'last_third'
    for part, excluded in zip(parts, (stems[split_index:], stems[:split_index]), strict=True):
        shutil.copytree(source, part, ignore=shutil.ignore_patterns(*(f'{s}.*' for s in excluded)))
    return parts


def format_metrics(model: str, path: Path, preset: str, stride: int) -> str:
    pipeline = Pipeline(Settings(model=model, preset=preset, device='cpu', steady=False))
    dataset = subsample_frames(open_dataset(path), stride)
    meter = AverageMeter()
    for frame in dataset:
        result = pipeline.process_frame(frame)
        depth = frame.load_ground_truth(result.rectifier)
        assert depth is not None
        ground_truth = MaskedGroundTruth(depth, dataset.ground_truth_limits)
        for align in ('none', 'median'):
            metrics = ground_truth.compare(result.estimate, align).metrics
            meter.add({f'{align} {name}': value for name, value in metrics.items()})
    means = meter.get_means()
    return (
        f'AbsRel {means["none abs_rel"]:.4f} (aligned {means["median abs_rel"]:.4f}), '
        f'delta1 {means["none delta1"]:.3f}'
    )


def run_case(name: str, arguments: argparse.Namespace, directory: Path) -> None:
    recording_name, flags = CASES[name]
    recording, unseen = arguments.data / recording_name, arguments.data / 'street_val'
    if recording_name == 'office_walk':
        recording, unseen = split_sequence(recording, directory)
    model = str(directory / 'adapted.depthmodel')
    start_time = time.monotonic()
    paths = [str(recording), '--start', arguments.start, '--out', model]
    exit_code = run_command(['adapt', *paths, *flags])
    print(f'{name}: exit code {exit_code} after {(time.monotonic() - start_time) / 60:.1f} min')
    if exit_code:
        return
    evaluations = [(unseen, preset, 1) for preset in arguments.presets]
    evaluations.append((arguments.data / 'nyu_val', 'balanced', RETENTION_STRIDE))
    for path, preset, stride in evaluations:
        before, after = (format_metrics(m, path, preset, stride) for m in (arguments.start, model))
        print(f'{name}: {path.name} ({preset}): {before} -> {after}', flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=Path, help='Directory of the datasets.')
    parser.add_argument('--cases', nargs='+', choices=CASES, default=list(CASES))
    parser.add_argument('--presets', nargs='+', default=['balanced'])
    parser.add_argument('--start', default='neural')
    arguments = parser.parse_args()
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as directory:
            run_case(name, arguments, Path(directory))


if __name__ == '__main__':
    main()
