"""The training step of the depth network: loss, optimizer, learning rate schedule and EMA."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from monodepth_ros.training.config import NeuralRecipe
from monodepth_ros.training.distributed import DistributedContext, autocast
from monodepth_ros.training.ema import update_ema
from monodepth_ros.training.neural.distillation import Distillation, blend_images
from monodepth_ros.training.neural.losses import (
    depth_loss,
    ground_loss,
    ranking_loss,
    small_object_loss,
)
from monodepth_ros.training.neural.network import DepthNetwork, RawPlane

HEAD_WARMUP_FRACTION = 0.01
ENCODER_FROZEN_FRACTION = 0.02
"""The encoder is frozen for this part of a run, so that a random head cannot degrade it."""

ENCODER_WARMUP_FRACTION = 0.05
LAYER_LR_DECAY = 0.88
MAX_GRADIENT_NORM = 2.0
GROUND_LABEL_FRACTION = 1 / 3
"""Of a batch. Pseudo-labels for the ground mask cost a second forward pass."""


class DepthObjective(nn.Module):
    """The whole loss in one `forward`, as DistributedDataParallel requires.

    Images without ground truth get pseudo-labels from `teacher`. Without a teacher, and if the
    network `is_metric`, they get them from a frozen copy of the initial network: ordinal labels do
    not constrain the scale, which would otherwise drift. That copy also labels the ground mask.
    """

    def __init__(
        self,
        network: DepthNetwork,
        recipe: NeuralRecipe,
        is_metric: bool,
        teacher: DepthNetwork | None,
    ) -> None:
        super().__init__()
        self.network = network
        self.recipe = recipe
        self.distillation = Distillation(teacher, network) if teacher else None
        self.predicts_ground = network.architecture.predicts_scale_error_and_ground
        needs_copy = self.predicts_ground or (is_metric and not teacher)
        self.initial_network = copy.deepcopy(network).requires_grad_(False) if needs_copy else None

    def forward(
        self, images: Tensor, focals: Tensor, targets: Tensor, is_measured: Tensor, pairs: Tensor
    ) -> Tensor:
        recipe = self.recipe
        if self.distillation and (blend_count := round(recipe.blend_share * len(images))):
            images = blend_images(images, blend_count)
            is_measured[:blend_count] = False
            pairs[:blend_count] = math.nan
        feature_loss = 0
        with autocast(images.device):
            features = self.network.encoder(images)
            output = self.network.decode(features, images, focals)
            if self.distillation:
                feature_loss, pseudo_labels = self.distillation(features, images, focals)
                targets = torch.where(is_measured[:, None, None], targets, pseudo_labels)
            elif self.initial_network and not is_measured.all():
                unlabeled = ~is_measured
                pseudo_labels = self.initial_network(images[unlabeled], focals[unlabeled])
                targets[unlabeled] = pseudo_labels[:, 0]
        loss = depth_loss(output, targets, is_measured) + ranking_loss(output[:, 0], pairs)
        loss = loss + recipe.teacher_weight * feature_loss
        if self.predicts_ground and self.initial_network:
            count = math.ceil(GROUND_LABEL_FRACTION * len(images))
            with autocast(images.device):
                initial = self.initial_network.forward_raw(images[-count:], focals[-count:])
            loss = loss + ground_loss(output[-count:], initial[:, RawPlane.GROUND_LOGIT].sigmoid())
        if recipe.small_weight:
            loss = loss + recipe.small_weight * small_object_loss(output[:, 0], targets)
        return loss


class DepthModule:
    """The `TrainingModule` of the depth network. See `DepthObjective` for the last parameters."""

    def __init__(
        self,
        network: DepthNetwork,
        recipe: NeuralRecipe,
        distributed_context: DistributedContext,
        is_metric: bool = False,
        teacher: DepthNetwork | None = None,
    ) -> None:
        self.distributed_context = distributed_context
        self.step_count = 0
        objective = DepthObjective(network, recipe, is_metric, teacher)
        objective.to(distributed_context.device)
        self.network = network
        self.ema_model = copy.deepcopy(network).requires_grad_(False)
        self._new_layers = nn.ModuleList([network.head])
        if objective.distillation:
            self._new_layers.append(objective.distillation.projection)
        self.optimizer = self._create_optimizer(recipe)
        self._objective = distributed_context.wrap_ddp(objective)

    def get_stateful_components(self) -> dict[str, Any]:
        return {
            'encoder': self.network.encoder,
            'new_layers': self._new_layers,
            'optimizer': self.optimizer,
        }

    def training_step(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        context = self.distributed_context
        self._update_learning_rates(progress)
        loss = self._objective(*(tensor.to(context.device, non_blocking=True) for tensor in batch))
        context.optimizer_step(self.optimizer, loss, MAX_GRADIENT_NORM, self.step_count)
        self.step_count += 1
        update_ema(self.ema_model, self.network, self.step_count)
        return loss.detach()

    def _create_optimizer(self, recipe: NeuralRecipe) -> torch.optim.Optimizer:
        """Freeze the early encoder layers, and apply layer-wise learning rate decay to the rest."""
        encoder = self.network.encoder.requires_grad_(False)
        groups = [{'params': list(self._new_layers.parameters()), 'base_lr': recipe.head_rate}]
        for index, block in enumerate(reversed(list(encoder.blocks)[recipe.frozen_layers :])):
            base_lr = recipe.encoder_rate * LAYER_LR_DECAY**index
            groups.append({'params': list(block.requires_grad_().parameters()), 'base_lr': base_lr})
        return torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0.02, fused=True)

    def _update_learning_rates(self, progress: float) -> None:
        """Linear warm-up and cosine decay."""
        decay = 0.02 + 0.98 * (1 + math.cos(math.pi * progress)) / 2
        head_warmup = min(0.05 + progress / HEAD_WARMUP_FRACTION, 1)
        unfrozen_progress = max(progress - ENCODER_FROZEN_FRACTION, 0)
        encoder_warmup = min(unfrozen_progress / ENCODER_WARMUP_FRACTION, 1)
        head_group, *encoder_groups = self.optimizer.param_groups
        head_group['lr'] = head_group['base_lr'] * decay * head_warmup
        for group in encoder_groups:
            group['lr'] = group['base_lr'] * decay * encoder_warmup
