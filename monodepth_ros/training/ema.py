"""The exponential moving average (EMA) of a network's weights, which is validated and exported."""

from __future__ import annotations

from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

EMA_WINDOW_FRACTION = 0.08
"""The averaging window as a fraction of the completed steps, so that it suits any run length."""


def update_ema(ema_model: nn.Module, model: nn.Module, step_count: int) -> None:
    """Move the parameters of `ema_model` toward the trainable parameters of `model`."""
    pairs = zip(ema_model.parameters(), model.parameters(), strict=True)
    averages, parameters = zip(*(pair for pair in pairs if pair[1].requires_grad), strict=True)
    window_steps = EMA_WINDOW_FRACTION * step_count
    get_ema_multi_avg_fn(decay=window_steps / (1 + window_steps))(averages, parameters, step_count)
