"""One optimizer step of the teacher or the student, on a batch that is built on the device."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from monodepth_ros.image_proc.resize import compute_patch_grid
from monodepth_ros.training.distributed import DistributedContext
from monodepth_ros.training.neural.losses import depth_loss, ground_loss, small_object_loss
from monodepth_ros.training.neural.network import DepthNetwork, compute_log_zoom
from monodepth_ros.training.pretraining.image_store import ImageStore, LabelSource
from monodepth_ros.training.pretraining.losses import compute_photograph_loss
from monodepth_ros.training.pretraining.sensor_effects import apply_sensor_effects
from monodepth_ros.training.pretraining.teacher import LOG_ZOOM_LIMITS, Teacher
from monodepth_ros.training.pretraining.views import Views, sample_uniform, sample_views

ASPECT_PROBABILITIES = {4 / 3: 0.5, 16 / 9: 0.27, 1.0: 0.06, 3 / 4: 0.05, 3.3: 0.12}
HEAD_WARMUP_FRACTION = 0.01
ENCODER_DELAY_FRACTION = 0.012
"""The encoder is frozen until the random head gives useful gradients."""
ENCODER_WARMUP_FRACTION = 0.04
DECAY_START_FRACTION = 0.25
MAX_GRADIENT_NORM = 1.0
ZOOM_WEIGHT = 0.15
MIN_TOKENS_PER_IMAGE = 128
"""Smaller images count as this size, because the augmentation's memory dominates."""
MAX_LOG_FOCAL_JITTER = 0.2
"""A photograph's focal length is an estimate, so it is varied together with its depth."""


@dataclass(frozen=True)
class Stage:
    token_probabilities: Mapping[int, float]
    batch_fractions: Mapping[LabelSource, float]
    encoder_lr: float
    head_lr: float
    layer_decay: float
    frozen_fraction: float
    """Of the encoder's layers, counted from the input."""


TEACHER_STAGE = Stage(
    {300: 0.6, 588: 0.4},
    {LabelSource.MEASURED: 0.22, LabelSource.RENDERED: 0.38, LabelSource.PHOTOGRAPH: 0.4},
    encoder_lr=2.5e-5,
    head_lr=7e-4,
    layer_decay=0.9,
    frozen_fraction=0.25,
)
STUDENT_STAGE = Stage(
    {48: 0.03, 88: 0.22, 154: 0.1, 221: 0.47, 520: 0.18},
    {LabelSource.MEASURED: 0.07, LabelSource.RENDERED: 0.35, LabelSource.PHOTOGRAPH: 0.58},
    encoder_lr=9e-5,
    head_lr=1.2e-3,
    layer_decay=0.88,
    frozen_fraction=0,
)


class StudentModule:
    """Trains the student, on dense labels for every image."""

    stage = STUDENT_STAGE
    has_photograph_intrinsics = True

    def __init__(
        self,
        network: DepthNetwork,
        stores: Sequence[ImageStore],
        batch_tokens: int,
        seed: int,
        distributed_context: DistributedContext,
    ) -> None:
        # The learning rate decays to zero, so the final weights need no averaging.
        self.ema_model = self.network = network.to(distributed_context.device)
        self.distributed_context = distributed_context
        self.step_count = 0
        self._batch_tokens = batch_tokens
        self._seed = seed
        self._stores = sorted(stores, key=lambda store: list(LabelSource).index(store.label_source))
        self._optimizer = torch.optim.AdamW(
            self._create_parameter_groups(), betas=(0.9, 0.98), weight_decay=0.02, fused=True
        )

    def get_stateful_components(self) -> dict[str, Any]:
        return {'optimizer': self._optimizer}

    def training_step(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        """`batch` is unused: the seed and the step number determine the images."""
        self._update_learning_rates(progress)
        loss = self._compute_loss(*self._sample_batch())
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        # As GradScaler does: the fused optimizer skips a non-finite step without a device sync.
        vars(self._optimizer).update(found_inf=(~norm.isfinite()).float(), grad_scale=None)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.step_count += 1
        return loss.detach()

    def _compute_loss(self, views: Views, rendered: slice, photographs: slice) -> Tensor:
        log_ratio = torch.zeros_like(views.focal)
        log_ratio[photographs] = sample_uniform(
            log_ratio[photographs], -MAX_LOG_FOCAL_JITTER, MAX_LOG_FOCAL_JITTER
        )
        target = views.log_depth + log_ratio[:, None, None]
        with self.distributed_context.autocast():
            planes = self.network.forward_raw(views.images, views.focal * log_ratio.exp())
        views = replace(views, log_depth=target)
        return _compute_dense_loss(planes, views, slice(None), rendered)

    def _sample_batch(self) -> tuple[Views, slice, slice]:
        """NHWC views in the order of `LabelSource`, with the slices of renders and photographs."""
        rng = random.Random(f'{self._seed} {self.step_count}')
        torch.manual_seed(rng.getrandbits(63))
        token_count, aspect = (
            rng.choices(list(table), list(table.values()))[0]
            for table in (self.stage.token_probabilities, ASPECT_PROBABILITIES)
        )
        batch_size = self._batch_tokens / max(token_count, MIN_TOKENS_PER_IMAGE)
        draws, counts = [], dict.fromkeys(LabelSource, 0)
        for store in self._stores:
            source = store.label_source
            weights = [len(other) ** 0.5 for other in self._stores if other.label_source is source]
            fraction = self.stage.batch_fractions[source] * len(store) ** 0.5 / sum(weights)
            count = max(round(batch_size * fraction), 1)
            counts[source] += count
            indices = torch.randint(len(store), (count,), device=self.distributed_context.device)
            can_pan = self.has_photograph_intrinsics or source is not LabelSource.PHOTOGRAPH
            draws.append((store, indices, can_pan))
        views = apply_sensor_effects(
            sample_views(draws, *compute_patch_grid(aspect, int(token_count)))
        )
        views = replace(views, images=(255 * views.images).round_().permute(0, 2, 3, 1))
        start = counts[LabelSource.MEASURED]
        end = start + counts[LabelSource.RENDERED]
        return views, slice(start, end), slice(end, None)

    def _create_parameter_groups(self) -> list[dict[str, Any]]:
        encoder, stage = self.network.encoder, self.stage
        embeddings = [encoder.positions, encoder.summary_token, *encoder.embed.parameters()]
        layers = [embeddings, *(list(block.parameters()) for block in encoder.blocks)]
        trained = layers[math.ceil(stage.frozen_fraction * len(layers)) :]
        encoder.requires_grad_(False)
        head = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        groups: list[dict[str, Any]] = [{'params': head, 'base_lr': stage.head_lr}]
        for distance, layer in enumerate(reversed(trained)):
            parameters = [parameter.requires_grad_() for parameter in layer]
            base_lr = stage.encoder_lr * stage.layer_decay**distance
            groups.append({'params': parameters, 'base_lr': base_lr})
        return groups

    def _update_learning_rates(self, progress: float) -> None:
        decay = min((1 - progress) / (1 - DECAY_START_FRACTION), 1)
        head, *encoder = self._optimizer.param_groups
        head['lr'] = head['base_lr'] * decay * min(0.02 + progress / HEAD_WARMUP_FRACTION, 1)
        warmup = min(max(progress - ENCODER_DELAY_FRACTION, 0) / ENCODER_WARMUP_FRACTION, 1)
        for group in encoder:
            group['lr'] = group['base_lr'] * decay * warmup


class TeacherModule(StudentModule):
    """Trains the teacher, with weak labels and no intrinsics for photographs."""

    network: Teacher
    stage = TEACHER_STAGE
    has_photograph_intrinsics = False

    def _compute_loss(self, views: Views, rendered: slice, photographs: slice) -> Tensor:
        labeled = slice(photographs.start)
        log_zoom = compute_log_zoom(views.images, views.focal)
        with self.distributed_context.autocast():
            features = self.network.encoder(views.images)
            estimated = self.network.estimate_log_zoom(features)
            # An object's size fixes only the ratio of its depth to the focal length.
            log_ratio = estimated.detach().clamp(min=LOG_ZOOM_LIMITS[0]) - log_zoom
            log_ratio[labeled] = 0
            planes = self.network.decode(features, views.images, views.focal * log_ratio.exp())
        object_log_depth = (views.log_depth + log_ratio[:, None, None])[photographs]
        weak_loss = compute_photograph_loss(
            planes[photographs], object_log_depth, views.auxiliary[photographs]
        )
        zoom_loss = (estimated - log_zoom)[labeled].abs().mean()
        dense_loss = _compute_dense_loss(planes, views, labeled, rendered) + ZOOM_WEIGHT * zoom_loss
        return (photographs.start * dense_loss + weak_loss.sum()) / len(planes)


def _compute_dense_loss(planes: Tensor, views: Views, labeled: slice, rendered: slice) -> Tensor:
    output, target = planes[labeled], views.log_depth[labeled]
    loss = depth_loss(output, target, label_scale_error=views.label_scale_error[labeled])
    small_obstacle_loss = small_object_loss(output[rendered, 0], target[rendered])
    rendered_fraction = (rendered.stop - rendered.start) / len(output)
    loss = loss + rendered_fraction * small_obstacle_loss
    return loss + ground_loss(output, views.auxiliary[labeled])
