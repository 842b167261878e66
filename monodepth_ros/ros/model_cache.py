"""Sharing of loaded models between the depth nodes of one process."""

from __future__ import annotations

from collections.abc import Callable
from weakref import WeakValueDictionary

from monodepth_ros.config import Settings
from monodepth_ros.methods.base import DepthMethod
from monodepth_ros.methods.factory import load_method
from monodepth_ros.methods.model_file import find_model

METHOD_SETTINGS = ('method', 'model', 'device', 'preset', 'threads')
"""The settings whose change requires loading a model."""


class ModelCache:
    """Keeps a method loaded while any node references it."""

    def __init__(self) -> None:
        self._methods: WeakValueDictionary[object, DepthMethod] = WeakValueDictionary()

    def get_method(self, settings: Settings, warn: Callable[[str], object]) -> DepthMethod:
        """Return the cached method, or load it if it is missing or its file has been modified."""
        modified_ns = find_model(settings.model_name).stat().st_mtime_ns
        key = modified_ns, *(getattr(settings, name) for name in METHOD_SETTINGS)
        method = self._methods.get(key) or load_method(settings, warn)
        self._methods[key] = method
        return method
