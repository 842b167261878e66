"""Checkpoint paths and Ctrl-C handling. This module does not import torch."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def get_checkpoint_path(model_path: Path, stage: str = '') -> Path:
    return model_path.with_name(f'{model_path.name}.{stage}checkpoint')


def get_style_checkpoint_paths(model_path: Path) -> tuple[Path, Path]:
    """The checkpoints of the generator stage and of the depth stage."""
    return get_checkpoint_path(model_path), get_checkpoint_path(model_path, 'depth.')


def get_teacher_student_paths(model_path: Path) -> tuple[Path, Path, Path]:
    """The directory of renders, and the checkpoints of the teacher and of the student."""
    render_directory = model_path.with_name(f'{model_path.name}.renders')
    return (
        render_directory,
        get_checkpoint_path(model_path, 'teacher.'),
        get_checkpoint_path(model_path),
    )


@contextmanager
def defer_interrupt() -> Iterator[None]:
    """Deliver SIGINT after the block, so that a checkpoint never holds a partial optimizer step."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    previous_handler = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        if received:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def report_interrupt(*checkpoint_paths: Path) -> Iterator[None]:
    """On Ctrl-C, print which of `checkpoint_paths` exist and how to resume."""
    try:
        yield
    except KeyboardInterrupt:
        # Under torchrun only rank 0 writes checkpoints.
        if os.environ.get('RANK', '0') == '0':
            existing = ' and '.join(str(path) for path in checkpoint_paths if path.exists())
            hint = (
                f'repeat the same command to resume from {existing}'
                if existing
                else 'no checkpoint exists, so the same command starts from the beginning'
            )
            print(f'\ninterrupted; {hint}', file=sys.stderr)
        raise
