"""Rejects ONNX graphs that read other files, load code or may not terminate."""

from __future__ import annotations

import sys
from collections.abc import Container, Iterator
from typing import Any

from monodepth_ros.errors import ModelError
from monodepth_ros.installation import format_library_command

FORBIDDEN_OPERATORS = {
    'EPContext': 'loads compiled code',
    'Loop': 'may not terminate',
}


def import_onnx() -> Any:
    try:
        import onnx
    except ImportError as error:
        raise ModelError(
            f'{sys.executable} cannot import onnx, which validates models that are not bundled; '
            f'run: {format_library_command("onnx")}'
        ) from error
    return onnx


def validate_graph(graph: bytes, weight_names: Container[str]) -> None:
    onnx = import_onnx()
    try:
        model = onnx.load_model_from_string(graph)
    except Exception as error:  # protobuf's DecodeError, which varies by backend
        raise ModelError('a graph is truncated or damaged') from error
    require_self_contained(model, weight_names)


def require_self_contained(model: Any, weight_names: Container[str]) -> None:
    """Reject forbidden operators, and external data that is not in `weight_names`."""
    supplied_count = sum(
        _is_external(tensor) and tensor.name in weight_names for tensor in model.graph.initializer
    )
    external_count = 0
    for message in _walk_messages(model):
        if message.DESCRIPTOR.name == 'TensorProto':
            external_count += _is_external(message)
        elif message.DESCRIPTOR.name == 'NodeProto' and message.op_type in FORBIDDEN_OPERATORS:
            reason = FORBIDDEN_OPERATORS[message.op_type]
            raise ModelError(f'the graph has a {message.op_type} node, which {reason}')
    if external_count > supplied_count:
        raise ModelError('the graph refers to data outside the model file')


def _is_external(tensor: Any) -> bool:
    return bool(tensor.data_location or tensor.external_data)


def _walk_messages(message: Any) -> Iterator[Any]:
    """Yield `message` and its descendants: attributes, subgraphs and functions hold tensors too."""
    yield message
    if message.DESCRIPTOR.name in ('TensorProto', 'ValueInfoProto'):
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if hasattr(value, 'ListFields') else value:
                yield from _walk_messages(child)
