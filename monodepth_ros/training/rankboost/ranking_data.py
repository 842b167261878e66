"""Training data for the rankers: groups of region features with a known depth order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from monodepth_ros.datasets.base import Dataset, process_frames
from monodepth_ros.datasets.frame import Frame
from monodepth_ros.depth_proc.ranking import compute_region_depths
from monodepth_ros.errors import MonodepthError
from monodepth_ros.evaluation.metrics import MIN_PAIR_DEPTH_RATIO
from monodepth_ros.geometry.projection import sample_nearest
from monodepth_ros.methods.rankboost.method import extract_features
from monodepth_ros.training.config import RankBoostRecipe
from monodepth_ros.utils.arrays import FloatArray, IntArray

TARGET_REGION_COUNT = 400_000
"""Regions are subsampled to about this total, within the limits per image."""

MIN_REGIONS_PER_IMAGE = 8
MAX_REGIONS_PER_IMAGE = 256
SKY_DEPTH_M = 1e4
ORDINAL_PAIR_DEPTHS = np.array([1.0, 2.0])
"""Placeholder depths that encode the order of a labeled pair."""


class RankingGroup(NamedTuple):
    """The regions of one image with depth, or one labeled pair, sorted by depth."""

    features: FloatArray
    depths: FloatArray


@dataclass(frozen=True)
class RankingData:
    """Concatenated `RankingGroup`s, one row per region. Pairs form only within a group."""

    features: FloatArray
    depths: FloatArray
    """Ascending within each group. A ratio below `MIN_PAIR_DEPTH_RATIO` is a tie."""

    groups: IntArray
    """The group index of each row."""

    weights: FloatArray
    """One per group, divided among its pairs."""

    @classmethod
    def from_groups(cls, strata: Sequence[Sequence[RankingGroup]]) -> RankingData:
        """Weight all `strata` equally, so that dense depth does not outweigh a few labels."""
        groups = [group for stratum in strata for group in stratum]
        if not groups:
            raise MonodepthError('the data has no two points of one image at different depths')
        features, depths = zip(*groups, strict=True)
        return cls(
            features=np.concatenate(features),
            depths=np.concatenate(depths),
            groups=np.repeat(np.arange(len(groups)), [len(values) for values in depths]),
            weights=np.array([1 / len(stratum) for stratum in strata for _ in stratum]),
        )


@dataclass
class _GroupCollector:
    """Accumulates the groups of one dataset."""

    recipe: RankBoostRecipe
    regions_per_image: int
    rng: np.random.Generator
    feature_names: list[str] = field(default_factory=list)
    depth_groups: list[RankingGroup] = field(default_factory=list)
    label_groups: list[RankingGroup] = field(default_factory=list)

    def add_frame(self, frame: Frame) -> None:
        sample = frame.load()
        image = sample.rectifier.rectify_image(sample.image)
        self.feature_names, features = extract_features(
            image, self.recipe.regions, self.recipe.descriptors
        )
        if sample.labels is not None:
            pairs = sample_nearest(features, sample.labels.get_ordered_points())
            self.label_groups += [RankingGroup(pair, ORDINAL_PAIR_DEPTHS) for pair in pairs]
        if sample.ground_truth is not None:
            self._add_depth_group(features, sample.ground_truth)

    def _add_depth_group(self, features: FloatArray, ground_truth: FloatArray) -> None:
        rows, columns = features.shape[:2]
        depths = compute_region_depths(ground_truth, (columns, rows)).ravel()
        depths = np.minimum(depths, SKY_DEPTH_M)
        indices = self.rng.permutation(np.flatnonzero(depths > 0))[: self.regions_per_image]
        indices = indices[np.argsort(depths[indices])]
        if indices.size and depths[indices[-1]] > MIN_PAIR_DEPTH_RATIO * depths[indices[0]]:
            flat_features = features.reshape(rows * columns, -1)
            self.depth_groups.append(RankingGroup(flat_features[indices], depths[indices]))


def collect_ranking_data(
    datasets: Sequence[Dataset], recipe: RankBoostRecipe
) -> tuple[list[str], RankingData]:
    """Return the feature names and the training data."""
    regions_per_image = TARGET_REGION_COUNT // sum(map(len, datasets))
    regions_per_image = min(max(regions_per_image, MIN_REGIONS_PER_IMAGE), MAX_REGIONS_PER_IMAGE)
    rng = np.random.default_rng(recipe.seed)
    strata = []
    for dataset in datasets:
        collector = _GroupCollector(recipe, regions_per_image, rng)
        process_frames(dataset, collector.add_frame)
        strata += [collector.depth_groups, collector.label_groups]
    return collector.feature_names, RankingData.from_groups(strata)
