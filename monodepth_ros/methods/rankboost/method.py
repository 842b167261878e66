"""Scores each image region from its features with a tree ensemble (stumps, for RankBoost)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from monodepth_ros.config import MAX_REGION_COUNT
from monodepth_ros.geometry.camera import Camera
from monodepth_ros.image_proc.resize import OVERSAMPLING_FACTOR
from monodepth_ros.methods.base import DepthEstimate, DepthType
from monodepth_ros.methods.model_file import ModelCard
from monodepth_ros.methods.rankboost.context_features import compute_context_features
from monodepth_ros.methods.rankboost.features import REGION_SIDE_PX, SIX_CUES, RegionStatistics
from monodepth_ros.utils.arrays import FloatArray, ImageArray
from monodepth_ros.utils.options import require_choice

RankerFunction = Callable[[FloatArray], Sequence[FloatArray]]
"""Maps one feature row per region to scores that increase with depth."""

FEATURE_SETS = ('context', 'six_cues')
SMOOTHING_SIGMA_REGIONS = 1.0
MAX_SCORE = 30.0


def extract_features(
    image: ImageArray, region_count: int, feature_set: str
) -> tuple[list[str], FloatArray]:
    """Return the feature names, and their values with shape (rows, columns, features)."""
    regions = RegionStatistics.from_image(image, region_count)
    feature_maps = {name: compute_cue(regions) for name, compute_cue in SIX_CUES.items()}
    if feature_set == 'context':
        feature_maps |= compute_context_features(regions)
    stack = np.array(list(feature_maps.values()), np.float32).reshape(len(feature_maps), -1)
    return list(feature_maps), cv2.transpose(stack).reshape(*regions.x.shape, -1)


@dataclass(frozen=True)
class RankBoostMethod:
    ranker: RankerFunction
    region_count: int
    feature_set: str
    device: str
    name: str = 'rankboost'
    depth_type: DepthType = DepthType.ORDINAL
    predicts_uncertainty: bool = False

    @classmethod
    def from_card(
        cls, card: ModelCard, preset: str, ranker: RankerFunction, device: str
    ) -> RankBoostMethod:
        feature_set = require_choice('descriptors', card.preprocessing['descriptors'], FEATURE_SETS)
        region_count = int(card.preprocessing['regions'])
        if not 0 < region_count <= MAX_REGION_COUNT:
            raise ValueError(f'regions={region_count} is outside [1, {MAX_REGION_COUNT}]')
        return cls(ranker, region_count, feature_set, device)

    @property
    def max_useful_pixel_count(self) -> int:
        return OVERSAMPLING_FACTOR * self.region_count * REGION_SIDE_PX**2

    def estimate(self, image: ImageArray, camera: Camera | None) -> DepthEstimate:
        _, features = extract_features(image, self.region_count, self.feature_set)
        rows, columns, feature_count = features.shape
        scores = self.ranker(features.reshape(-1, feature_count))[0].reshape(rows, columns)
        scores = cv2.GaussianBlur(scores - scores.mean(), (0, 0), SMOOTHING_SIGMA_REGIONS)
        region_depth = np.exp(scores.clip(-MAX_SCORE, MAX_SCORE))
        depth = cv2.resize(region_depth, None, fx=REGION_SIDE_PX, fy=REGION_SIDE_PX)
        return DepthEstimate.from_prediction(depth, self.depth_type, camera)
