"""Training of the rankboost method, from depth or ordinal labels to a model file."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from monodepth_ros.config import Settings
from monodepth_ros.datasets.base import Dataset
from monodepth_ros.errors import MonodepthError, require_extra
from monodepth_ros.methods.base import DepthType
from monodepth_ros.methods.factory import create_method
from monodepth_ros.methods.model_file import ModelCard, ModelFile, write_model_file
from monodepth_ros.pipeline import Pipeline
from monodepth_ros.training.config import RankBoostRecipe
from monodepth_ros.training.data import (
    compute_card_scores,
    count_images,
    get_evaluation_sets,
    select_labeled_frames,
)
from monodepth_ros.training.rankboost.boosting import fit_rankboost
from monodepth_ros.training.rankboost.ranking_data import RankingData, collect_ranking_data
from monodepth_ros.training.rankboost.tree_ensemble import Branch, Tree, build_tree_graph


def train_rankboost(
    datasets: Sequence[Dataset],
    output_path: Path,
    recipe: RankBoostRecipe,
    *,
    evaluation_datasets: Sequence[Dataset] = (),
) -> ModelCard:
    """Train a ranker and write it to `output_path`. No dataset needs a calibration."""
    start_time = time.monotonic()
    datasets = [select_labeled_frames(dataset, require_metric=False) for dataset in datasets]
    evaluation_sets = get_evaluation_sets(evaluation_datasets, [], require_metric=False)
    feature_names, ranking_data = collect_ranking_data(datasets, recipe)
    trees = _fit_trees(ranking_data, recipe)
    card = ModelCard(
        method='rankboost',
        preprocessing={'regions': recipe.regions, 'descriptors': recipe.descriptors},
        output={'meaning': DepthType.ORDINAL.value},
        training={
            'data': count_images(datasets),
            'recipe': asdict(recipe),
            'seconds': round(time.monotonic() - start_time, 1),
            'cue shares': compute_cue_importance(trees, feature_names),
        },
        licence=recipe.licence,
    )
    model_file = ModelFile(card, {'cpu': build_tree_graph(trees, len(feature_names))}, {})
    pipeline = Pipeline(method=create_method(model_file, Settings(device='cpu')))
    card = replace(card, scores=compute_card_scores({'balanced': pipeline}, evaluation_sets))
    write_model_file(replace(model_file, card=card), output_path)
    return card


def compute_cue_importance(trees: Sequence[Tree], feature_names: list[str]) -> dict[str, float]:
    """Return each cue's fraction of the total split gain, in descending order."""
    cues = [name.partition('/')[0] for name in feature_names]
    gains = dict.fromkeys(cues, 0.0)
    for branch in (node for tree in trees for node in tree if isinstance(node, Branch)):
        gains[cues[branch.feature_index]] += branch.gain
    total_gain = sum(gains.values())
    if total_gain < 1e-9:
        raise MonodepthError('no feature correlates with the depth order; add more training data')
    ranked_cues = sorted(gains, key=lambda cue: -gains[cue])
    return {cue: round(gains[cue] / total_gain, 3) for cue in ranked_cues}


def _fit_trees(data: RankingData, recipe: RankBoostRecipe) -> list[Tree]:
    if recipe.ranker == 'rankboost':
        return fit_rankboost(data, recipe.rounds, recipe.thresholds)
    with require_extra('train'):
        from monodepth_ros.training.rankboost.xgboost_ranker import extract_trees, fit_booster
    return extract_trees(fit_booster(data, recipe.rounds, recipe.thresholds, recipe.seed))
