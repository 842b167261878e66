"""The input sizes, in encoder tokens, at which networks are trained and run."""

from __future__ import annotations

from typing import NamedTuple


class TokenBudget(NamedTuple):
    token_count: int
    preset: str | None
    depth_probability: float
    """Probability that a depth network batch has this size."""

    generator_probability: float
    """Probability that a CycleGAN batch has this size."""


TOKEN_BUDGETS = (
    TokenBudget(88, 'fast', depth_probability=0.3, generator_probability=0.2),
    TokenBudget(140, None, depth_probability=0.1, generator_probability=0.0),
    TokenBudget(221, 'balanced', depth_probability=0.5, generator_probability=0.72),
    TokenBudget(520, 'accurate', depth_probability=0.1, generator_probability=0.08),
)
PRESET_TOKENS = {budget.preset: budget.token_count for budget in TOKEN_BUDGETS if budget.preset}
