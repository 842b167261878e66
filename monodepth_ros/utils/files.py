"""Atomic file writes: after a crash, a path holds its old content or its new content."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write to a hidden temporary file, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(f'.{path.name}.{os.getpid()}.partial')
    try:
        with temp_path.open('wb') as stream:
            yield stream
        temp_path.replace(path)
    except OSError as error:
        if error.errno and not error.filename:  # a failed write names no file
            error.filename = str(path)
        raise
    finally:
        temp_path.unlink(missing_ok=True)
