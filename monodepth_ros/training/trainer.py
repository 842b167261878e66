"""The training loop: optimizer steps, validation and checkpoints within a step and time budget."""

from __future__ import annotations

import copy
import itertools
import math
import pickle
import signal
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import cv2
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from monodepth_ros.errors import ModelError, MonodepthError
from monodepth_ros.training.checkpoints import defer_interrupt
from monodepth_ros.training.config import UNLIMITED_STEPS, TrainerOptions
from monodepth_ros.training.data import SUMMARY_METRICS, get_validation_error
from monodepth_ros.training.distributed import DistributedContext
from monodepth_ros.training.status import print_status
from monodepth_ros.utils.files import atomic_write
from monodepth_ros.utils.system import configure_allocator, get_usable_cpu_count

VALIDATION_COUNT = 5
MAX_WORKER_COUNT = 16
CHECKPOINT_KEYS = {'components', 'resume_signature', 'trainer_state', 'step_count'}
Validator = Callable[[], dict[str, float]]


class TrainingModule(Protocol):
    step_count: int
    distributed_context: DistributedContext

    @property
    def ema_model(self) -> nn.Module:
        """The model that is validated. After training it holds the best weights."""

    def get_stateful_components(self) -> dict[str, Any]:
        """Return the other objects whose `state_dict` belongs in a checkpoint, by name."""

    def training_step(self, batch: Sequence[Tensor], progress: float) -> Tensor | float:
        """Run one optimizer step, increment `step_count` and return the loss.

        `progress` runs from 0 to 1. `batch` is empty if the trainer was given no batches.
        """


@dataclass
class TrainerState:
    seconds: float = 0.0
    """Time spent in training steps, without validation and checkpoints."""

    progress: float = 0.0
    validation_count: int = 0
    best_step: int = 0
    best_error: float = math.inf
    best_weights: dict[str, Tensor] | None = None


def _initialize_worker(_worker_id: int) -> None:
    # A terminal sends Ctrl-C to the workers too; the main process shuts them down.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    configure_allocator()
    cv2.setNumThreads(1)


class Trainer:
    """Trains `module`. An existing checkpoint is resumed if its `resume_signature` is equal."""

    def __init__(
        self,
        module: TrainingModule,
        options: TrainerOptions,
        resume_signature: dict[str, Any],
        checkpoint_path: Path,
    ) -> None:
        self.module = module
        self.options = options
        self.checkpoint_path = checkpoint_path
        self.distributed_context = module.distributed_context
        self.state = TrainerState()
        self._resume_signature = resume_signature
        self._components = module.get_stateful_components() | {'ema_model': module.ema_model}
        self._resume_from_checkpoint()

    def train(
        self,
        batches: Dataset[list[Tensor]] | None,
        validator: Validator | None,
        *,
        validate_initial_weights: bool = False,
    ) -> None:
        """Leave the best validated weights in `ema_model`, or the last without a `validator`.

        `batches` is indexed by step. Pass None for a module that builds its own batches.
        """
        if validate_initial_weights and not self.module.step_count:
            self._validate(validator)
        with tqdm(
            total=self.options.steps if self.options.steps < UNLIMITED_STEPS else None,
            initial=self.module.step_count,
            disable=not self.distributed_context.is_primary,
            mininterval=1,
        ) as progress_bar:
            try:
                self._run_steps(self._create_loader(batches), validator, progress_bar)
            except KeyboardInterrupt:
                self._save_checkpoint()
                raise
        if best_weights := self.distributed_context.broadcast(self.state.best_weights):
            self.module.ema_model.load_state_dict(best_weights)

    def get_statistics(self) -> dict[str, Any]:
        """Return the run's entries for the model card."""
        statistics = {
            'steps': self.module.step_count,
            'processes': self.distributed_context.world_size,
            'minutes': round(self.state.seconds / 60, 2),
        }
        if self.state.best_weights:
            statistics['kept step'] = self.state.best_step
        return statistics

    def _run_steps(
        self,
        loader: Iterable[Sequence[Tensor]],
        validator: Validator | None,
        progress_bar: tqdm[Any],
    ) -> None:
        state = self.state
        self._validate_if_due(validator)  # Ctrl-C may have interrupted the last validation.
        last_save_time = step_start_time = time.monotonic()
        for batch in loader:
            if state.progress >= 1:
                break
            try:
                with defer_interrupt():
                    loss = self.module.training_step(batch, state.progress)
                    self._update_progress(time.monotonic() - step_start_time)
            except MonodepthError as error:
                if not self.distributed_context.broadcast(state.best_weights is not None):
                    raise
                tqdm.write(f'{error}. Training stops with the best validated weights')
                break
            # Formatting a CUDA tensor synchronizes the device, so do it only when the bar redraws.
            if progress_bar.update():
                progress_bar.set_postfix(loss=f'{loss:.3f}', done=f'{min(state.progress, 1):.0%}')
            self._validate_if_due(validator)
            is_save_due = time.monotonic() - last_save_time > self.options.checkpoint_seconds
            if is_save_due or state.progress >= 1:
                self._save_checkpoint()
                last_save_time = time.monotonic()
            step_start_time = time.monotonic()

    def _update_progress(self, step_seconds: float) -> None:
        self.state.seconds += step_seconds
        progress = self.module.step_count / self.options.steps
        if self.options.minutes:
            progress = max(progress, self.state.seconds / (60 * self.options.minutes))
        self.state.progress = self.distributed_context.broadcast(progress)

    def _create_loader(self, batches: Dataset[list[Tensor]] | None) -> Iterable[Sequence[Tensor]]:
        if batches is None:
            return itertools.repeat(())
        # On a CPU the network needs every core; a GPU would starve without workers.
        is_cuda = self.distributed_context.device.type == 'cuda'
        spare_cpu_count = get_usable_cpu_count() // self.distributed_context.world_size - 1
        return DataLoader(
            batches,
            batch_size=None,
            sampler=itertools.count(self.module.step_count),
            num_workers=min(max(spare_cpu_count, 1), MAX_WORKER_COUNT) if is_cuda else 0,
            pin_memory=is_cuda,
            worker_init_fn=_initialize_worker,
        )

    def _validate_if_due(self, validator: Validator | None) -> None:
        due_count = int(self.state.progress * VALIDATION_COUNT)
        if due_count > self.state.validation_count:
            self._validate(validator)
            self.state.validation_count = due_count

    def _validate(self, validator: Validator | None) -> None:
        if not (self.distributed_context.is_primary and validator):
            return
        step = self.module.step_count
        print_status(f'step {step}: validating')
        try:
            metrics = validator()
        except ModelError as error:
            tqdm.write(f'step {step}: validation failed, so these weights are not kept: {error}')
            return
        validation_error = get_validation_error(metrics)
        summary = (f'{name} {metrics[name]:.3f}' for name in SUMMARY_METRICS if name in metrics)
        tqdm.write(f'step {step}: validation {", ".join(summary)}')
        if validation_error < self.state.best_error:
            self.state.best_weights = copy.deepcopy(self.module.ema_model).cpu().state_dict()
            self.state.best_error = validation_error
            self.state.best_step = step

    def _save_checkpoint(self) -> None:
        if not self.distributed_context.is_primary:
            return
        checkpoint = {
            'components': {name: value.state_dict() for name, value in self._components.items()},
            'resume_signature': self._resume_signature,
            'trainer_state': vars(self.state),
            'step_count': self.module.step_count,
        }
        with atomic_write(self.checkpoint_path) as stream:
            torch.save(checkpoint, stream)

    def _resume_from_checkpoint(self) -> None:
        context = self.distributed_context
        checkpoint = context.broadcast(self._load_checkpoint() if context.is_primary else None)
        if checkpoint is None:
            return
        signature = checkpoint['resume_signature']
        differences = [
            f'{name} was {signature.get(name)!r} and is now {value!r}'
            for name, value in self._resume_signature.items()
            if signature.get(name) != value
        ]
        if differences:
            raise MonodepthError(
                f'cannot resume from {self.checkpoint_path}: {", ".join(differences)}; '
                'repeat the original command, or delete the file to restart'
            )
        for name, component in self._components.items():
            component.load_state_dict(checkpoint['components'][name])
        self.module.step_count = checkpoint['step_count']
        self.state = TrainerState(**checkpoint['trainer_state'])
        if context.is_primary:
            tqdm.write(f'resuming from step {self.module.step_count}')

    def _load_checkpoint(self) -> Any:
        if not self.checkpoint_path.exists():
            return None
        message = f'{self.checkpoint_path} is corrupt or from another release; delete it to restart'
        try:
            checkpoint = torch.load(self.checkpoint_path, map_location='cpu', weights_only=True)
        except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise MonodepthError(message) from error
        if not isinstance(checkpoint, dict) or checkpoint.keys() != CHECKPOINT_KEYS:
            raise MonodepthError(message)
        return checkpoint
