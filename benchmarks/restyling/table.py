"""Evaluate style transfer methods in front of two depth networks trained on renders."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from baselines import ColorMatch, train_perceptual
from small_cnn import SmallCnn, train_small_cnn
from torch import nn

from monodepth_ros import Pipeline, Settings
from monodepth_ros.datasets.base import FrameSource
from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.evaluation.accumulators import iterate_frame_metrics
from monodepth_ros.evaluation.metrics import bootstrap_paired_difference
from monodepth_ros.methods.model_file import find_model, read_model_file
from monodepth_ros.training.config import StyleTransferRecipe
from monodepth_ros.training.distributed import DistributedContext
from monodepth_ros.training.neural.initialization import initialize_network, read_trainable_model
from monodepth_ros.training.neural.packaging import create_torch_pipeline
from monodepth_ros.training.style_transfer.data import UnpairedDataset, generate_pseudo_labels
from monodepth_ros.training.style_transfer.networks import Generator, StyleTransferDepthNetwork
from monodepth_ros.training.style_transfer.train import Stages
from monodepth_ros.utils.files import atomic_write
from monodepth_ros.utils.system import configure_allocator

Network = TypeVar('Network', bound=nn.Module)
METRICS = ('abs_rel', 'delta1')


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('renders')
    parser.add_argument('real', nargs='+', help='Directories of real images; depth is not read.')
    parser.add_argument('--validation', required=True, help='Dataset for checkpoint selection.')
    parser.add_argument('--score', required=True)
    parser.add_argument('--start', required=True, help='The depth model that --model started from.')
    parser.add_argument('--model', default='style_transfer')
    parser.add_argument('--work', type=Path, required=True, help='Directory for checkpoints.')
    parser.add_argument('--gan-steps', type=int, default=2500)
    parser.add_argument('--perceptual-steps', type=int, default=1000)
    parser.add_argument('--cnn-steps', type=int, default=2000)
    return parser.parse_args()


def load_or_train(path: Path, network: Network, train: Callable[[], Network]) -> Network:
    if not path.exists():
        with atomic_write(path) as stream:
            torch.save(train().state_dict(), stream)
    network.load_state_dict(torch.load(path))
    return network.eval()


def load_bundled_generator(model: str) -> Generator:
    generator = Generator()
    weights = read_model_file(find_model(model)).weights
    generator.load_state_dict(
        {name: torch.tensor(weights[f'generator.{name}']) for name in generator.state_dict()}
    )
    return generator


def print_rows(title: str, pipelines: dict[str, Pipeline], source: FrameSource) -> None:
    """Print metrics, and bootstrap intervals of the differences from the first row."""
    print(f'\n| {title} | AbsRel | its change, 95% | δ1 | its change, 95% |\n|---|---|---|---|---|')
    baseline_columns = None
    for name, pipeline in pipelines.items():
        scores = [
            [metrics[metric] for metric in METRICS]
            for metrics in iterate_frame_metrics(pipeline, [source])
        ]
        columns = np.transpose(scores).tolist()
        baseline_columns = baseline_columns or columns
        cells = []
        for values, baseline_values in zip(columns, baseline_columns, strict=True):
            low, high = bootstrap_paired_difference(values, baseline_values)
            cells += [
                f'{np.mean(values):.3f}',
                '' if values is baseline_values else f'{low:+.3f} to {high:+.3f}',
            ]
        print(f'| {name} | {" | ".join(cells)} |', flush=True)


def main() -> None:
    arguments = parse_arguments()
    distributed_context = DistributedContext(torch.device('cpu'))
    configure_allocator()
    renders = list(open_dataset(arguments.renders))
    initial_model = read_trainable_model(arguments.start)
    real_frames = generate_pseudo_labels(
        [*map(open_dataset, arguments.real)], Pipeline(Settings(model=arguments.start))
    )
    depth_network = initialize_network(
        initial_model.card.training['recipe']['backbone'], initial_model, 0
    )
    recipe = StyleTransferRecipe(steps=arguments.gan_steps, depth_weight=0)
    validation_source = open_dataset(arguments.validation)
    validation = validation_source.with_frames(validation_source)
    stages = Stages(renders, real_frames, [validation], recipe, distributed_context)
    cycle_gan, _ = stages.train_generators(depth_network, arguments.work / 'gan.checkpoint')
    unpaired_dataset = UnpairedDataset(real_frames, renders, 0, 0)
    generators = {
        'color statistics': ColorMatch(renders),
        'perceptual loss': load_or_train(
            arguments.work / 'perceptual.pt',
            Generator(),
            lambda: train_perceptual(
                unpaired_dataset, arguments.perceptual_steps, distributed_context
            ),
        ),
        'CycleGAN': cycle_gan.as_render,
        'CycleGAN with depth consistency': load_bundled_generator(arguments.model),
    }
    small_cnn = load_or_train(
        arguments.work / 'cnn.pt',
        SmallCnn(),
        lambda: train_small_cnn(renders, arguments.cnn_steps, distributed_context),
    )
    bundled_pipeline = Pipeline(Settings(method='style_transfer', model=arguments.model))
    for title, network in (('DINOv2 network', depth_network), ('small CNN', small_cnn)):
        rows = {'no adaptation': create_torch_pipeline(network)}
        rows |= {
            name: create_torch_pipeline(StyleTransferDepthNetwork(generator, network))
            for name, generator in generators.items()
        }
        if network is depth_network:
            rows['complete model, int8'] = bundled_pipeline
        print_rows(title, rows, open_dataset(arguments.score))


if __name__ == '__main__':
    main()
