"""XGBoost's pairwise ranker. Unlike stumps, its trees model interactions between features."""

from __future__ import annotations

import json

import numpy as np
import xgboost

from monodepth_ros.training.rankboost.ranking_data import RankingData
from monodepth_ros.training.rankboost.tree_ensemble import Branch, Leaf, Tree

BOOSTER_PARAMETERS = {
    'objective': 'rank:pairwise',
    'lambdarank_pair_method': 'mean',
    'lambdarank_num_pair_per_sample': 2,
    'lambdarank_normalization': False,
    'lambdarank_score_normalization': False,
    'base_score': 0,
    'max_depth': 4,
    'learning_rate': 0.1,
    'colsample_bynode': 0.3,
    'reg_lambda': 300,
}


def fit_booster(
    data: RankingData, round_count: int, threshold_count: int, seed: int
) -> xgboost.Booster:
    # XGBoost samples pairs per row, so a group's weight is divided by its row count.
    weights = data.weights * len(data.depths) / np.bincount(data.groups)
    matrix = xgboost.DMatrix(data.features, data.depths, qid=data.groups)
    matrix.set_weight(weights / data.weights.sum())
    parameters = BOOSTER_PARAMETERS | {'max_bin': threshold_count + 1, 'seed': seed}
    return xgboost.train(parameters, matrix, round_count)


def extract_trees(booster: xgboost.Booster) -> list[Tree]:
    model = json.loads(booster.save_raw('json'))['learner']['gradient_booster']['model']
    keys = 'split_indices', 'split_conditions', 'left_children', 'right_children', 'loss_changes'
    return [
        [_convert_node(*fields) for fields in zip(*(tree[key] for key in keys), strict=True)]
        for tree in model['trees']
    ]


def _convert_node(
    feature_index: int, value: float, left_child: int, right_child: int, gain: float
) -> Branch | Leaf:
    if left_child < 0:
        return Leaf(float(value))
    # XGBoost tests `feature < value`, which equals `feature <= the preceding float32`.
    threshold = float(np.nextafter(np.float32(value), np.float32('-inf')))
    return Branch(feature_index, threshold, left_child, right_child, gain)
