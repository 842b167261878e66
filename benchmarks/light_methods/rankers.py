"""Pair error by descriptor, ranker and label type. Every row trains on the first input."""

from __future__ import annotations

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from ground_truth_pairs import write_ground_truth_pairs

from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.datasets.labels import attach_labels
from monodepth_ros.training.config import RankBoostRecipe
from monodepth_ros.training.rankboost.train import train_rankboost

RECIPES = {
    'six cues, RankBoost': RankBoostRecipe(descriptors='six_cues'),
    'with context, RankBoost': RankBoostRecipe(),
    'with context, XGBoost': RankBoostRecipe(ranker='xgboost'),
}
PAIR_COUNT = 2000
SEED_COUNT = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('inputs', nargs='+', help='RGB-D directories: training, then evaluation.')
    training_set, *evaluation_sets = (
        source.with_frames(source) for source in map(open_dataset, parser.parse_args().inputs)
    )
    with tempfile.TemporaryDirectory() as temp_directory:
        label_path = Path(temp_directory, 'labels.csv')
        model_path = Path(temp_directory, 'model')
        supervision = {'depth': [training_set]}
        for seed in range(SEED_COUNT):
            write_ground_truth_pairs(training_set, PAIR_COUNT, seed, label_path)
            images = training_set.with_frames(
                [replace(frame, ground_truth=None) for frame in training_set]
            )
            supervision[f'{PAIR_COUNT} pairs, seed {seed}'] = attach_labels([images], [label_path])
        for name, recipe in RECIPES.items():
            for label_type, sources in supervision.items():
                card = train_rankboost(
                    sources, model_path, recipe, evaluation_datasets=evaluation_sets
                )
                errors = (
                    f'{scores["balanced"]["pair_error"]:.1%}' for scores in card.scores.values()
                )
                duration_s = card.training['seconds']
                print(f'| {name} | {label_type} | {" | ".join(errors)} | {duration_s} s |')
                if label_type == 'depth':
                    print(card.training['cue shares'])


if __name__ == '__main__':
    main()
