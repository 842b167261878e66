"""Training of the depth head on cached features, with one head per cross-validation fold.

The scale error of a frame depends on its scene, so a head that learns it is worse in the next
scene. The heads therefore learn only depth within a frame, and the scale is one separate factor.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from monodepth_ros.evaluation.accumulators import AverageMeter
from monodepth_ros.training.adaptation.features import (
    VALIDATION_PRESET,
    EncodedView,
    sample_log_depth,
)
from monodepth_ros.training.distributed import DistributedContext
from monodepth_ros.training.ema import update_ema
from monodepth_ros.training.neural.losses import ranking_loss
from monodepth_ros.training.neural.network import DepthNetwork, RawPlane

LEARNING_RATE = 5e-4
WARMUP_STEP_COUNT = 8
BATCH_SIZE = 2
MAX_GRADIENT_NORM = 2.0
MAX_LOG_ERROR = 1.0
"""A measurement with a larger error is an outlier, and has no gradient."""

RETENTION_WEIGHT = 0.2
RETENTION_HUBER_BETA = 0.05
INTERPOLATION_WEIGHT = 0.5
"""The weight of the trained head against the initial head (WiSE-FT, Wortsman et al. 2022)."""

Fold = Sequence[EncodedView]


class HeadModule:
    """The `TrainingModule` of adaptation. Head `i` is trained on all `folds` except fold `i`.

    `network` is the initial network, already rescaled by `log_scale`.
    """

    def __init__(
        self,
        network: DepthNetwork,
        log_scale: float,
        folds: Sequence[Fold],
        seed: int,
        distributed_context: DistributedContext,
    ) -> None:
        self.distributed_context = distributed_context
        self.step_count = 0
        self._network = network
        self._log_scale = log_scale
        self._folds = folds
        self._seed = seed
        self._fold_networks = [self._copy_network() for _ in folds]
        self._heads = nn.ModuleList(fold_network.head for fold_network in self._fold_networks)
        self.ema_model = copy.deepcopy(self._heads).requires_grad_(False)
        parameters = self._heads.requires_grad_().parameters()
        self._optimizer = torch.optim.Adam(parameters, LEARNING_RATE, fused=True)

    def get_stateful_components(self) -> dict[str, Any]:
        return {'heads': self._heads, 'optimizer': self._optimizer}

    def training_step(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        warmup_factor = min((self.step_count + 1) / WARMUP_STEP_COUNT, 1)
        self._optimizer.param_groups[0]['lr'] = LEARNING_RATE * warmup_factor * (1 - progress)
        rng = np.random.default_rng([self._seed, self.step_count])
        losses = []
        for validation_fold, network in zip(self._folds, self._fold_networks, strict=True):
            views = [view for fold in self._folds if fold is not validation_fold for view in fold]
            for view in (views[index] for index in rng.integers(len(views), size=BATCH_SIZE)):
                losses.append(compute_loss(view.decode(network), view, self._log_scale))
        loss = torch.stack(losses).sum()
        self.distributed_context.optimizer_step(
            self._optimizer, loss, MAX_GRADIENT_NORM, self.step_count
        )
        self.step_count += 1
        update_ema(self.ema_model, self._heads, self.step_count)
        return loss.detach() / len(losses)

    @torch.no_grad()
    def cross_validate(self) -> dict[str, float]:
        """Return the mean metrics of each head on the fold that it was not trained on."""
        meter = AverageMeter()
        for fold, head in zip(self._folds, self.ema_model, strict=True):
            network = self.merge_heads([head])
            for view in fold:
                if view.preset == VALIDATION_PRESET:
                    meter.add(compute_metrics(view.decode(network), view))
        return meter.get_means()

    @torch.no_grad()
    def merge_heads(self, heads: Sequence[nn.Module]) -> DepthNetwork:
        """Return the initial network, with its head interpolated toward the mean of `heads`."""
        network = self._copy_network()
        for name, parameter in network.head.named_parameters():
            mean = torch.stack([head.get_parameter(name) for head in heads]).mean(0)
            parameter.lerp_(mean, INTERPOLATION_WEIGHT)
        return network

    def _copy_network(self) -> DepthNetwork:
        """The copy shares the encoder."""
        encoder = self._network.encoder
        return copy.deepcopy(self._network, {id(encoder): encoder})


def compute_loss(planes: Tensor, view: EncodedView, log_scale: float) -> Tensor:
    """Fit the labels, and retain the initial prediction of everything that they do not cover.

    Measurements are first rescaled to the initial prediction times exp(`log_scale`).
    """
    changes = planes - view.initial_planes
    depth_change = changes[RawPlane.LOG_DEPTH] - log_scale
    retained = torch.cat([(depth_change * view.is_unmeasured)[None], changes[RawPlane.LOG_ERROR :]])
    retention_losses = functional.smooth_l1_loss(
        retained, torch.zeros_like(retained), reduction='none', beta=RETENTION_HUBER_BETA
    )
    loss = RETENTION_WEIGHT * retention_losses.mean((1, 2)).sum()
    if view.has_depth:
        frame_log_scale = view.compute_log_errors(view.initial_planes).median() + log_scale
        errors = view.compute_log_errors(planes) - frame_log_scale
        loss = loss + errors.clamp(max=MAX_LOG_ERROR).expm1().abs().mean()
    else:
        loss = loss + depth_change.mean().abs()
    if len(view.pairs):
        loss = loss + ranking_loss(planes[None, RawPlane.LOG_DEPTH], view.pairs[None])
    return loss


def compute_metrics(planes: Tensor, view: EncodedView) -> dict[str, float]:
    metrics = {}
    if view.has_depth:
        metrics['abs_rel'] = view.compute_log_errors(planes).expm1().abs().mean().item()
    ordered_pairs = view.pairs[view.pairs[:, 4] != 0]
    if len(ordered_pairs):
        first, second = sample_log_depth(planes, ordered_pairs[:, :4].unflatten(1, (2, 2))).T
        is_wrong = (first - second) * ordered_pairs[:, 4] <= 0
        metrics['label_error'] = is_wrong.float().mean().item()
    return metrics
