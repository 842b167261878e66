"""Declaration and validation of ROS parameters from typed options."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Mapping
from dataclasses import asdict

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from monodepth_ros.errors import MonodepthError
from monodepth_ros.ros.config import PARAMETER_GROUPS
from monodepth_ros.utils.options import OptionsT, require_choice

MIN_TYPO_SIMILARITY = 0.8
"""An unknown name this similar to a known one is a typo, not another node's parameter."""


def declare_options(
    node: Node, group: type[OptionsT], prefix: str = '', read_only: bool = True
) -> OptionsT:
    """Declare a parameter for each option of `group`, and return the validated values."""
    values = {}
    for name, option in group.get_declarations().items():
        descriptor = ParameterDescriptor(
            description=option.format_help(),
            additional_constraints=option.format_range(),
            read_only=read_only,
            dynamic_typing=True,  # YAML parses fov:=70 as an integer and rectified:=true as a bool
        )
        values[name] = node.declare_parameter(prefix + name, option.default, descriptor).value
    try:
        return group.from_mapping(values)
    except MonodepthError as error:
        raise MonodepthError(f'in {prefix[:-1]}: {error}' if prefix else error) from error


def apply_parameter_changes(options: OptionsT, changes: Mapping[str, object]) -> OptionsT:
    """Return `options` updated with those of `changes` that it declares."""
    declared = options.get_declarations()
    updates = {name: value for name, value in changes.items() if name in declared}
    return options.from_mapping(asdict(options) | updates)


def get_declared_names(node: Node) -> Collection[str]:
    return node.get_parameters_by_prefix('')


def reject_misspelled_parameters(node: Node) -> None:
    """Raise for a typo. Only warn about other names, since a file may serve several nodes."""
    known = set(get_declared_names(node))
    for group in PARAMETER_GROUPS:
        known.update(group.get_declarations())
    # rclpy has no public API for overrides that were never declared.
    unknown = sorted(set(node._parameter_overrides) - known)
    for name in unknown:
        if candidates := _find_similar_names(name, known):
            require_choice('parameter', name, candidates)
    if unknown:
        node.get_logger().warning(f'Ignoring unknown parameters: {", ".join(unknown)}')


def _find_similar_names(name: str, known: Collection[str]) -> list[str]:
    prefix, dot, _ = name.rpartition('.')
    if dot:
        return [other for other in known if other.startswith(f'{prefix}.')]
    return difflib.get_close_matches(name.lower(), known, 1, MIN_TYPO_SIMILARITY)
