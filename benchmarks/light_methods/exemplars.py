"""The two experiments of Baig et al.: the descriptor, and the sizes of the dictionaries."""

from __future__ import annotations

import argparse
import zlib
from dataclasses import replace
from functools import partial

import torch
from descriptors import create_descriptors
from torch import Tensor

from monodepth_ros.datasets.base import FrameSource
from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.evaluation.accumulators import compute_mean_metrics
from monodepth_ros.methods.exemplar import ExemplarMethod
from monodepth_ros.methods.neural import NeuralMethod
from monodepth_ros.pipeline import Pipeline
from monodepth_ros.training.config import ExemplarRecipe
from monodepth_ros.training.exemplar.fitting import EncodeFunction
from monodepth_ros.training.exemplar.network import compute_log_zoom
from monodepth_ros.training.exemplar.train import EXEMPLAR_CARD, fit_dictionaries
from monodepth_ros.utils.arrays import FloatArray, ImageArray

METRICS = ('l1', 'ncc', 'abs_rel', 'rmse', 'log10')
DEFAULT_RECIPE = ExemplarRecipe()
DICTIONARY_SIZE_RECIPES = [
    replace(DEFAULT_RECIPE, image_exemplars=count) for count in (64, 256, 2048)
]
DICTIONARY_SIZE_RECIPES += [
    replace(DEFAULT_RECIPE, depth_exemplars=count) for count in (8, 32, 256)
]


def encode_cached(encode: EncodeFunction, cache: dict[int, Tensor], images: Tensor) -> Tensor:
    """Cache by image content; runs with the same seed sample the same augmentations."""
    key = zlib.crc32(images.numpy().tobytes())
    if key not in cache:
        cache[key] = encode(images)
    return cache[key]


def evaluate_recipe(
    name: str,
    encode: EncodeFunction,
    recipe: ExemplarRecipe,
    training_set: FrameSource,
    evaluation_set: FrameSource,
) -> None:
    dictionaries = fit_dictionaries(list(training_set), encode, recipe)

    def run_network(pixels: ImageArray, focal_lengths: FloatArray) -> list[FloatArray]:
        images = torch.from_numpy(pixels)
        coarse = dictionaries(encode(images)) + compute_log_zoom(
            images, torch.from_numpy(focal_lengths)
        )
        return [coarse[:, None].numpy()]

    method_classes = {name: ExemplarMethod} | (
        {f'{name}, unrefined': NeuralMethod} if recipe == DEFAULT_RECIPE else {}
    )
    for row_name, method_class in method_classes.items():
        method = method_class.from_card(EXEMPLAR_CARD, 'balanced', run_network, 'cpu')
        metrics = compute_mean_metrics(Pipeline(method=method), [evaluation_set])
        print(f'| {row_name} |', *(f'{metrics[metric]:.3f} |' for metric in METRICS), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('inputs', nargs=2, help='Training and evaluation RGB-D directories.')
    training_set, evaluation_set = map(open_dataset, parser.parse_args().inputs)
    print('| |', *(f'{metric} |' for metric in METRICS))
    for name, uncached_encode in create_descriptors().items():
        encode = partial(encode_cached, uncached_encode, {})
        evaluate_recipe(name, encode, DEFAULT_RECIPE, training_set, evaluation_set)
    for recipe in DICTIONARY_SIZE_RECIPES:
        name = f'{recipe.image_exemplars} image and {recipe.depth_exemplars} depth exemplars'
        evaluate_recipe(name, encode, recipe, training_set, evaluation_set)


if __name__ == '__main__':
    main()
