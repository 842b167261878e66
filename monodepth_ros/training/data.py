"""Selection of labeled frames, the training/validation split, and scores for the model card."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from monodepth_ros.datasets.base import Dataset, FrameSource
from monodepth_ros.datasets.frame import Frame
from monodepth_ros.errors import MonodepthError
from monodepth_ros.evaluation.accumulators import compute_mean_metrics
from monodepth_ros.pipeline import Pipeline
from monodepth_ros.training.status import print_status

SUMMARY_METRICS = ('abs_rel', 'delta1', 'pair_error', 'label_error')


@dataclass(frozen=True)
class DataSplit:
    training: list[Dataset]
    validation: list[Dataset]

    @property
    def training_frames(self) -> list[Frame]:
        return [frame for dataset in self.training for frame in dataset]


def split_datasets(
    sources: Sequence[FrameSource], validation: Sequence[FrameSource], holdout_fraction: float
) -> DataSplit:
    """Without `validation`, hold out the end of each source.

    A random split would leak, because consecutive frames are nearly equal.
    """
    split = DataSplit([], [select_labeled_frames(source) for source in validation])
    for dataset in map(select_labeled_frames, sources):
        holdout_count = 0 if validation else round(len(dataset) * holdout_fraction)
        training_count = max(len(dataset) - holdout_count, 1)
        split.training.append(dataset.with_frames(dataset[:training_count]))
        if training_count < len(dataset):
            split.validation.append(dataset.with_frames(dataset[training_count:]))
    return split


def select_labeled_frames(source: FrameSource, *, require_metric: bool = True) -> Dataset:
    """Return the frames with depth or ordinal labels.

    With `require_metric`, every frame with depth must have a calibration.
    """
    source.require_recorded()
    dataset = source.with_frames(frame for frame in source if frame.is_labeled)
    if not dataset:
        raise MonodepthError(
            f'{source.name} has no depth labels: rgb/STEM.jpg needs a depth/STEM.png, and a bag a '
            'depth or lidar topic. Without a depth sensor, see "monodepth label"'
        )
    if require_metric:
        require_calibration(source.name, (frame for frame in dataset if frame.has_ground_truth))
    return dataset


def require_calibration(dataset_name: str, frames: Iterable[Frame]) -> None:
    if not all(frame.camera_model for frame in frames):
        raise MonodepthError(f'{dataset_name} has no calibration: add camera.yaml, or set --camera')


def count_images(datasets: Iterable[Dataset]) -> list[dict[str, object]]:
    """Return each dataset's name and image count, for the model card."""
    entries = []
    for dataset in datasets:
        entry: dict[str, object] = {'name': dataset.name, 'images': len(dataset)}
        if ordinal_count := sum(frame.has_labels for frame in dataset):
            entry['images with ordinal labels'] = ordinal_count
        entries.append(entry)
    return entries


def get_evaluation_sets(
    sources: Sequence[FrameSource], validation: list[Dataset], *, require_metric: bool = True
) -> dict[str, list[Dataset]]:
    """Return the datasets that are scored for the model card, by their name in it."""
    evaluation_sets = {
        source.name: [select_labeled_frames(source, require_metric=require_metric)]
        for source in sources
    }
    if validation:
        evaluation_sets['validation'] = validation
    return evaluation_sets


def compute_card_scores(
    pipelines: dict[str, Pipeline], evaluation_sets: dict[str, list[Dataset]]
) -> dict[str, Any]:
    """Return `scores[set name][preset][metric]`. `pipelines` is keyed by preset."""
    scores: dict[str, Any] = {name: {} for name in evaluation_sets}
    for name, datasets in evaluation_sets.items():
        for preset, pipeline in pipelines.items():
            print_status(f'scoring {name}: {sum(map(len, datasets))} frames, preset {preset}')
            metrics = compute_mean_metrics(pipeline, datasets)
            scores[name][preset] = {metric: round(value, 4) for metric, value in metrics.items()}
    return scores


def get_validation_error(metrics: dict[str, float]) -> float:
    """Return AbsRel (the pair error for an ordinal model) plus any label error."""
    names = ('abs_rel' if 'abs_rel' in metrics else 'pair_error', 'label_error')
    if not any(name in metrics for name in names):
        raise MonodepthError(
            'no validation pixel has a depth within max_depth (see dataset.yaml and '
            '--depth-scale), and no pair is labeled nearer or farther'
        )
    return sum(metrics.get(name, 0) for name in names)
