"""RankBoost (Freund, Iyer, Schapire and Singer, 2003), over every pair within each group.

A pair's weight is its initial weight times exp(nearer score - farther score). That is a product of
one factor per region, so prefix sums replace the loop over pairs and a round takes linear time.
"""

from __future__ import annotations

import math

import numpy as np
from tqdm import trange

from monodepth_ros.evaluation.metrics import MIN_PAIR_DEPTH_RATIO
from monodepth_ros.training.rankboost.ranking_data import RankingData
from monodepth_ros.training.rankboost.tree_ensemble import Branch, Leaf, Tree
from monodepth_ros.utils.arrays import FloatArray

MAX_CORRELATION = 0.999
"""A stump that orders every pair correctly would get an infinite weight."""

CONVERGED_LOSS = 1e-4
"""The initial loss is 1. Below this, further rounds only inflate the scores."""


class PairWeights:
    """For each region, the index ranges of the nearer and of the farther regions in its group."""

    def __init__(self, data: RankingData) -> None:
        self._groups = data.groups
        self._group_sizes = np.bincount(data.groups)
        log_depths = np.log(data.depths, dtype=np.float64)
        margin = math.log(MIN_PAIR_DEPTH_RATIO)
        sort_keys = log_depths + self._groups * (np.ptp(log_depths) + 1)
        self._end = self._group_sizes.cumsum()[self._groups]
        self._start = self._end - self._group_sizes[self._groups]
        self._nearer_end = np.searchsorted(sort_keys, sort_keys - margin, side='left')
        self._farther_start = np.searchsorted(sort_keys, sort_keys + margin, side='right')
        pair_counts = np.bincount(self._groups, self._nearer_end - self._start)
        group_weights = data.weights / data.weights[pair_counts > 0].sum()
        self._weights = (group_weights / np.maximum(pair_counts, 1))[self._groups]

    def compute_potentials(self, scores: FloatArray) -> tuple[FloatArray, float]:
        """Return each region's potential, and the loss (the sum of unnormalized pair weights).

        The potential is the weight of the pairs in which the region is the farther one, minus the
        weight of those in which it is the nearer one.
        """
        group_means = np.bincount(self._groups, scores) / self._group_sizes
        factors = np.exp(scores - group_means[self._groups])
        sums = np.concatenate([[0], factors.cumsum()])
        inverse_sums = np.concatenate([[0], (1 / factors).cumsum()])
        nearer_sums = sums[self._nearer_end] - sums[self._start]
        farther_sums = inverse_sums[self._end] - inverse_sums[self._farther_start]
        as_farther = self._weights / factors * nearer_sums
        as_nearer = self._weights * factors * farther_sums
        loss = float(as_farther.sum())
        return (as_farther - as_nearer) / loss, loss


def compute_candidate_thresholds(features: FloatArray, count: int) -> FloatArray:
    """Return evenly spaced quantiles of each feature, as (features, count)."""
    quantiles = np.arange(1, count + 1) / (count + 1)
    return np.array([np.quantile(column, quantiles) for column in features.T], np.float32)


def fit_rankboost(data: RankingData, round_count: int, threshold_count: int) -> list[Tree]:
    thresholds = compute_candidate_thresholds(data.features, threshold_count)
    bin_indices = [
        np.searchsorted(edges, column).astype(np.uint8)
        for edges, column in zip(thresholds, data.features.T, strict=True)
    ]
    pair_weights = PairWeights(data)
    scores = np.zeros(len(data.depths))
    stumps: list[Tree] = []
    for _ in trange(round_count, desc='boosting'):
        potentials, loss = pair_weights.compute_potentials(scores)
        if loss < CONVERGED_LOSS:
            break
        histograms = [np.bincount(bins, potentials, threshold_count + 1) for bins in bin_indices]
        correlations = np.array(histograms)[:, :0:-1].cumsum(1)[:, ::-1]
        feature_index, threshold_index = divmod(int(abs(correlations).argmax()), threshold_count)
        correlation = float(correlations[feature_index, threshold_index])
        correlation = min(max(correlation, -MAX_CORRELATION), MAX_CORRELATION)
        stump_weight = math.atanh(correlation)
        scores += stump_weight * (bin_indices[feature_index] > threshold_index)
        root = Branch(
            feature_index,
            threshold=float(thresholds[feature_index, threshold_index]),
            left_child=1,
            right_child=2,
            gain=loss * (1 - math.sqrt(1 - correlation**2)),
        )
        stumps.append([root, Leaf(0.0), Leaf(stump_weight)])
    return stumps
