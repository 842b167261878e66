"""Training of the style_transfer method: first the generator, then the depth network."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from monodepth_ros.config import Settings
from monodepth_ros.datasets.base import Dataset
from monodepth_ros.datasets.frame import Frame
from monodepth_ros.errors import MonodepthError
from monodepth_ros.evaluation.accumulators import iterate_frame_metrics
from monodepth_ros.evaluation.metrics import bootstrap_paired_difference
from monodepth_ros.image_proc.resize import downsample
from monodepth_ros.methods.model_file import ModelCard, write_model_file
from monodepth_ros.pipeline import Pipeline
from monodepth_ros.training.checkpoints import get_style_checkpoint_paths
from monodepth_ros.training.config import NeuralRecipe, StyleTransferRecipe
from monodepth_ros.training.data import count_images, get_evaluation_sets, split_datasets
from monodepth_ros.training.distributed import DistributedContext, init_distributed
from monodepth_ros.training.neural.batches import BatchDataset
from monodepth_ros.training.neural.depth_module import DepthModule
from monodepth_ros.training.neural.initialization import (
    describe_lineage,
    initialize_network,
    read_trainable_model,
)
from monodepth_ros.training.neural.network import DepthNetwork
from monodepth_ros.training.neural.packaging import (
    BASE_CARD,
    create_torch_pipeline,
    create_validator,
    package_model,
)
from monodepth_ros.training.status import print_status
from monodepth_ros.training.style_transfer.cycle_gan import CycleGan, Generators
from monodepth_ros.training.style_transfer.data import (
    RestyledDataset,
    RestyledImage,
    UnpairedDataset,
    generate_pseudo_labels,
)
from monodepth_ros.training.style_transfer.networks import StyleTransferDepthNetwork
from monodepth_ros.training.trainer import Trainer

GENERATOR_TIME_FRACTION = 0.6
"""The generator's part of the time budget, if the depth network is trained too."""

PIXEL_CHANGE_FRAME_COUNT = 16
STYLE_CARD = replace(
    BASE_CARD, method='style_transfer', output=BASE_CARD.output | {'restyled': 'uint8 RGB, NHWC'}
)


@dataclass(frozen=True)
class Stages:
    """The two training stages. Each returns its EMA model and its statistics for the card."""

    renders: list[Frame]
    real: list[Frame]
    validation: list[Dataset]
    recipe: StyleTransferRecipe
    distributed_context: DistributedContext

    def train_generators(
        self, depth_network: DepthNetwork, checkpoint_path: Path
    ) -> tuple[Generators, dict[str, Any]]:
        recipe = self.recipe
        context = self.distributed_context
        if recipe.depth_steps:
            recipe = replace(recipe, minutes=recipe.minutes * GENERATOR_TIME_FRACTION)
        gan = CycleGan(depth_network, recipe, context)
        trainer = Trainer(gan, recipe, self._get_resume_signature(), checkpoint_path)
        network = StyleTransferDepthNetwork(gan.ema_model.as_render, gan.depth_network)
        trainer.train(
            UnpairedDataset(self.real, self.renders, recipe.seed, context.rank),
            create_validator(network, self.validation),
        )
        return gan.ema_model.cpu(), trainer.get_statistics()

    def train_depth_network(
        self, depth_network: DepthNetwork, generators: Generators, checkpoint_path: Path
    ) -> tuple[DepthNetwork, dict[str, Any]]:
        context = self.distributed_context
        recipe = NeuralRecipe(
            seed=self.recipe.seed,
            steps=self.recipe.depth_steps,
            minutes=self.recipe.minutes * (1 - GENERATOR_TIME_FRACTION),
            checkpoint_seconds=self.recipe.checkpoint_seconds,
            encoder_rate=1.5e-5,
            head_rate=3e-4,
            max_zoom=1.3,
            max_roll=5,
        )
        module = DepthModule(depth_network, recipe, context)
        trainer = Trainer(module, recipe, self._get_resume_signature(), checkpoint_path)
        weights, datasets = zip(*self._get_weighted_datasets(generators), strict=True)
        batches = BatchDataset(datasets, recipe, context.rank, weights)
        # Loader workers run the original on the CPU.
        device_generator = copy.deepcopy(generators.as_render).to(context.device)
        network = StyleTransferDepthNetwork(device_generator, module.ema_model)
        trainer.train(
            RestyledDataset(batches, generators.as_render),
            create_validator(network, self.validation),
            validate_initial_weights=True,
        )
        return module.ema_model.cpu(), trainer.get_statistics()

    def _get_weighted_datasets(self, generators: Generators) -> list[tuple[float, list[Frame]]]:
        restyled = [
            replace(frame, image=RestyledImage(frame, generators.as_real)) for frame in self.renders
        ]
        weighted_datasets = [
            (1 - self.recipe.restyled_share - self.recipe.self_share, self.renders),
            (self.recipe.restyled_share, restyled),
            (self.recipe.self_share, self.real),
        ]
        return [(weight, frames) for weight, frames in weighted_datasets if weight > 0]

    def _get_resume_signature(self) -> dict[str, Any]:
        return self.recipe.get_resume_signature() | {
            'data': (len(self.renders), len(self.real)),
            'validation': [dataset.name for dataset in self.validation],
        }


def train_style_transfer(
    renders: Sequence[Dataset],
    real: Sequence[Dataset],
    output_path: Path,
    recipe: StyleTransferRecipe,
    *,
    validation: Sequence[Dataset] = (),
    evaluation_datasets: Sequence[Dataset] = (),
    device: str = 'auto',
) -> ModelCard | None:
    """Train both stages and write the model to `output_path`. Ranks other than 0 return None.

    Only the images and the calibration of `real` are read.
    """
    if not (renders and real):
        raise MonodepthError(
            'style_transfer needs renders (a directory from "monodepth synth", which contains '
            f'rendering.yaml) and real images; got {len(renders)} rendered and {len(real)} real '
            'inputs'
        )
    generator_checkpoint, depth_checkpoint = get_style_checkpoint_paths(output_path)
    split = split_datasets(renders, validation, holdout_fraction=0)
    start_model = read_trainable_model(recipe.start)
    evaluation_sets = get_evaluation_sets(evaluation_datasets, split.validation)
    backbone = start_model.card.training['recipe']['backbone']
    depth_network = initialize_network(backbone, start_model, recipe.seed)
    statistics = {}
    with init_distributed(device) as context:
        teacher = Pipeline(Settings(model=recipe.start, steady=False))
        real_frames = generate_pseudo_labels(real, teacher)
        stages = Stages(split.training_frames, real_frames, split.validation, recipe, context)
        generators, statistics['generator'] = stages.train_generators(
            depth_network, generator_checkpoint
        )
        if recipe.depth_steps:
            depth_network, statistics['depth network'] = stages.train_depth_network(
                depth_network, generators, depth_checkpoint
            )
    if not context.is_primary:
        return None

    print_status('measuring the effect of the generator')
    network = StyleTransferDepthNetwork(generators.as_render, depth_network)
    training = {
        'data': count_images(split.training),
        'real images, without depth': {
            'from': [dataset.name for dataset in real],
            'images': len(real_frames),
        },
        'recipe': asdict(replace(recipe, start=Path(recipe.start).name)),
        'effort': statistics,
        'grey levels changed': _measure_pixel_change(create_torch_pipeline(network), real_frames),
        'generator effect': {
            name: _ablate_generator(name, network, datasets)
            for name, datasets in evaluation_sets.items()
        },
        **describe_lineage(start_model),
    }
    card = replace(STYLE_CARD, training=training, licence=recipe.licence)
    model_file = package_model(network, card, real_frames, evaluation_sets)
    write_model_file(model_file, output_path)
    generator_checkpoint.unlink(missing_ok=True)
    depth_checkpoint.unlink(missing_ok=True)
    return model_file.card


def _measure_pixel_change(pipeline: Pipeline, frames: list[Frame]) -> float:
    """Return the mean absolute difference between input and restyled images, in gray levels."""
    stride = max(len(frames) // PIXEL_CHANGE_FRAME_COUNT, 1)
    changes = []
    for result in map(pipeline.process_frame, frames[::stride]):
        original = downsample(result.image, *result.restyled.shape[1::-1])
        changes.append(np.abs(original - result.restyled.astype(int)).mean())
    return round(float(np.mean(changes)), 1)


def _ablate_generator(
    set_name: str, network: StyleTransferDepthNetwork, datasets: list[Dataset]
) -> dict[str, Any]:
    """Print and return the metrics of the depth network with and without the generator."""
    metrics_with = list(iterate_frame_metrics(create_torch_pipeline(network), datasets))
    metrics_without = list(iterate_frame_metrics(create_torch_pipeline(network.depth), datasets))
    ablation = {}
    for name in ('abs_rel', 'delta1'):
        values_with = [metrics[name] for metrics in metrics_with if name in metrics]
        values_without = [metrics[name] for metrics in metrics_without if name in metrics]
        if not values_with:
            continue
        mean_with = round(float(np.mean(values_with)), 4)
        mean_without = round(float(np.mean(values_without)), 4)
        interval = bootstrap_paired_difference(values_with, values_without)
        low, high = (round(bound, 4) for bound in interval)
        ablation[name] = {'with': mean_with, 'without': mean_without, '95% interval': [low, high]}
        tqdm.write(
            f'{set_name}: {name} {mean_with:.3f} with the generator and {mean_without:.3f} without '
            f'(95% confidence interval of the difference: {low:+.3f} to {high:+.3f})'
        )
    return ablation
