"""The exceptions that are reported to users without a traceback."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from monodepth_ros.installation import format_extra_command


class MonodepthError(ValueError):
    """Invalid input or configuration. The message names the cause and needs no traceback."""


class ModelError(MonodepthError):
    """The model file or its output is invalid, whatever the image."""


class CalibrationError(MonodepthError):
    """The calibration does not match the image."""


class LabelError(MonodepthError):
    """Ordinal labels do not match their input. Skipping the frame would silently drop labels."""


class NoPosesError(MonodepthError):
    """Poses were requested from an input that has none."""


class SensorDataError(MonodepthError):
    """The sensor data or the extrinsics that a scale anchor needs are missing or invalid."""


class TopicSelectionError(MonodepthError):
    """The user must select one of a bag's topics."""

    def __init__(self, message: str, choices: list[str]) -> None:
        super().__init__(message)
        self.choices = choices


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a missing module into an error that names the command to install `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MonodepthError(
            f'this needs {error.name}; run: {format_extra_command(extra)}'
        ) from error
