"""CycleGAN (Zhu et al. 2017) between real images and renders, with a depth consistency loss."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from monodepth_ros.training.config import StyleTransferRecipe
from monodepth_ros.training.distributed import DistributedContext
from monodepth_ros.training.ema import update_ema
from monodepth_ros.training.neural.losses import depth_loss
from monodepth_ros.training.neural.network import DepthNetwork
from monodepth_ros.training.style_transfer.networks import Discriminator, Generator

DEPTH_LOSS_INTERVAL_STEPS = 2
"""The depth network costs more than the rest of a step, so its loss is not computed every time."""

MAX_GRADIENT_NORM = 10.0


class ImagePair(NamedTuple):
    """One image batch in the style of each domain."""

    render: Tensor
    real: Tensor


class Generators(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.as_render = Generator()
        self.as_real = Generator()

    def forward(self, images: ImagePair) -> tuple[ImagePair, Tensor]:
        """Return the translated images and the mean cycle consistency error in gray levels."""
        fakes = ImagePair(render=self.as_render(images.real), real=self.as_real(images.render))
        real_error = (self.as_real(fakes.render) - images.real).abs()
        render_error = (self.as_render(fakes.real) - images.render).abs()
        return fakes, (real_error + render_error).mean()


class Discriminators(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.render = Discriminator()
        self.real = Discriminator()

    def forward(self, *labeled_images: tuple[ImagePair, float]) -> Tensor:
        """Return the summed least-squares GAN loss of (images, label) pairs; label 0 is fake."""
        losses = [
            (discriminator(image.clamp(0, 255)) - label).square().mean()
            for images, label in labeled_images
            for discriminator, image in ((self.render, images.render), (self.real, images.real))
        ]
        return torch.stack(losses).sum()


class CycleGan:
    """The `TrainingModule` of the generators. `depth_network` stays frozen."""

    def __init__(
        self,
        depth_network: DepthNetwork,
        recipe: StyleTransferRecipe,
        distributed_context: DistributedContext,
    ) -> None:
        device = distributed_context.device
        self.recipe = recipe
        self.distributed_context = distributed_context
        self.step_count = 0
        self.depth_network = copy.deepcopy(depth_network).requires_grad_(False).to(device)
        torch.manual_seed(recipe.seed)
        self.generators = Generators().to(device)
        self.discriminators = Discriminators().to(device)
        self.ema_model = copy.deepcopy(self.generators).requires_grad_(False)
        self._generator_optimizer = _create_optimizer(self.generators)
        self._discriminator_optimizer = _create_optimizer(self.discriminators)
        self._ddp_generators = distributed_context.wrap_ddp(self.generators)
        self._ddp_discriminators = distributed_context.wrap_ddp(self.discriminators)

    def get_stateful_components(self) -> dict[str, Any]:
        return {
            'generators': self.generators,
            'discriminators': self.discriminators,
            'generator_optimizer': self._generator_optimizer,
            'discriminator_optimizer': self._discriminator_optimizer,
        }

    def training_step(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        context = self.distributed_context
        real, focal, pseudo_label, render = (tensor.to(context.device) for tensor in batch)
        images = ImagePair(render, real)

        self.discriminators.requires_grad_(False)
        with context.autocast():
            fakes, cycle_error = self._ddp_generators(images)
            loss = self.discriminators((fakes, 1)) + self.recipe.cycle_weight * cycle_error / 127.5
            if self.recipe.depth_weight and self.step_count % DEPTH_LOSS_INTERVAL_STEPS == 0:
                output = self.depth_network.forward_raw(fakes.render.clamp(0, 255), focal)
                weight = DEPTH_LOSS_INTERVAL_STEPS * self.recipe.depth_weight
                loss = loss + weight * depth_loss(output, pseudo_label)
        self._step_optimizer(self._generator_optimizer, loss, progress)

        self.discriminators.requires_grad_()
        fakes = ImagePair(fakes.render.detach(), fakes.real.detach())
        with context.autocast():
            discriminator_loss = self._ddp_discriminators((fakes, 0), (images, 1)) / 2
        self._step_optimizer(self._discriminator_optimizer, discriminator_loss, progress)

        self.step_count += 1
        update_ema(self.ema_model, self.generators, self.step_count)
        return loss.detach()

    def _step_optimizer(
        self, optimizer: torch.optim.Optimizer, loss: Tensor, progress: float
    ) -> None:
        """The learning rate is constant for the first half of the run, then decays linearly."""
        (group,) = optimizer.param_groups
        group['lr'] = self.recipe.generator_rate * min(2.05 - 2 * progress, 1)
        self.distributed_context.optimizer_step(optimizer, loss, MAX_GRADIENT_NORM, self.step_count)


def _create_optimizer(module: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adam(module.parameters(), betas=(0.5, 0.99), fused=True)
