"""Run by torchrun: trains both modules on rank-specific data and saves each rank's weights."""

import sys

import torch
from torch.nn.utils import parameters_to_vector

from monodepth_ros.training.config import NeuralRecipe, StyleTransferRecipe
from monodepth_ros.training.distributed import init_distributed
from monodepth_ros.training.neural.depth_module import DepthModule
from monodepth_ros.training.neural.initialization import initialize_network
from monodepth_ros.training.style_transfer.cycle_gan import CycleGan

with init_distributed('cpu') as context:
    student, teacher = (initialize_network('none', None, seed) for seed in (0, 1))
    depth_module = DepthModule(student, NeuralRecipe(frozen_layers=1), context, teacher=teacher)
    gan = CycleGan(teacher, StyleTransferRecipe(), context)
    networks = [student, gan.generators, gan.discriminators]
    initial_weights = [parameters_to_vector(network.parameters()) for network in networks]
    torch.manual_seed(context.rank)
    for _ in range(3):
        images, renders = torch.randint(256, (2, 2, 28, 42, 3), dtype=torch.uint8)
        focals = torch.full((2,), 40.0)
        targets = torch.rand(2, 16, 24)
        is_measured = torch.tensor([True, context.rank == 0])
        pairs = torch.full((2, 1, 5), torch.nan)
        depth_module.training_step([images, focals, targets, is_measured, pairs], 0.5)
        gan.training_step([images, focals, targets, renders], 0.5)
    updates = [
        parameters_to_vector(network.parameters()) - initial
        for network, initial in zip(networks, initial_weights, strict=True)
    ]
    torch.save(updates, f'{sys.argv[1]}/rank{context.rank}.pt')
