"""The device and the process group of a training run, with or without ``torchrun``."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from monodepth_ros.errors import MonodepthError

T = TypeVar('T')


def autocast(device: torch.device) -> torch.autocast:
    """Enable bfloat16 only if `device` supports it natively; emulation is slower than float32."""
    if device.type == 'cuda':
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native)


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_primary(self) -> bool:
        """True for rank 0, which validates, reports and writes files."""
        return self.rank == 0

    def broadcast(self, value: T) -> T:
        """Return the `value` of rank 0 on every rank."""
        objects = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(objects)
        return objects[0]

    def autocast(self) -> torch.autocast:
        return autocast(self.device)

    def wrap_ddp(self, module: nn.Module) -> nn.Module:
        """Wrap `module` so that gradients are averaged over the ranks, if there are several.

        Call this after moving `module` to the device and freezing parameters. Every trainable
        parameter must contribute to the output of each call of the wrapper.
        """
        return DistributedDataParallel(module) if self.world_size > 1 else module

    def optimizer_step(
        self, optimizer: torch.optim.Optimizer, loss: torch.Tensor, max_norm: float, step: int
    ) -> None:
        """Backpropagate `loss`, clip the gradient norm to `max_norm` and update the parameters."""
        loss.backward()
        parameters = [entry for group in optimizer.param_groups for entry in group['params']]
        gradient_norm = nn.utils.clip_grad_norm_(parameters, max_norm, foreach=True)
        if not gradient_norm.isfinite():
            raise MonodepthError(
                f'training diverged at step {step}: the gradient norm is {gradient_norm.item()}; '
                'lower the learning rates'
            )
        optimizer.step()
        optimizer.zero_grad()


@contextmanager
def init_distributed(device_name: str) -> Iterator[DistributedContext]:
    device = _select_device(device_name)
    if not distributed.is_torchelastic_launched():
        yield DistributedContext(device)
        return
    distributed.init_process_group('nccl' if device.type == 'cuda' else 'gloo')
    try:
        yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def _select_device(name: str) -> torch.device:
    match = re.fullmatch(r'auto|cpu|cuda(?::(\d+))?', name)
    if not match:
        raise MonodepthError(f'device must be auto, cpu or cuda[:N] for training, not {name!r}')
    if name == 'cpu' or (name == 'auto' and not torch.cuda.is_available()):
        return torch.device('cpu')
    index = int(match[1] or os.environ.get('LOCAL_RANK', '0'))
    if index >= torch.cuda.device_count():
        raise MonodepthError(
            f'device {name} is unavailable: torch {torch.__version__} finds '
            f'{torch.cuda.device_count()} CUDA devices'
        )
    torch.cuda.set_device(index)
    return torch.device('cuda', index)
