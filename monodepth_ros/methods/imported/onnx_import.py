"""Converts an ONNX file and its ModelIOSpec to a ModelFile."""

from __future__ import annotations

import copy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from monodepth_ros.errors import ModelError, MonodepthError
from monodepth_ros.methods.graph_validation import import_onnx, require_self_contained
from monodepth_ros.methods.imported.io_spec import ModelIOSpec
from monodepth_ros.methods.imported.method import ONNX_DTYPES
from monodepth_ros.methods.model_file import ModelCard, ModelFile, diagnose_invalid_file

MAX_GRAPH_BYTES = (2 << 30) - 1
"""The size limit of a protocol buffer."""


def wrap_onnx(path: Path, io_spec: ModelIOSpec, origin: str = '') -> ModelFile:
    io_spec.require_complete()
    model = _read_onnx(path)
    try:
        layout, dtype, fixed_size = _inspect_image_input(model.graph)
        _select_outputs(model.graph, io_spec)
        require_self_contained(model, ())
    except MonodepthError as error:
        raise ModelError(f'{path}: {error}') from error
    if fixed_size:
        # Padding is only right for a network that was trained with it, so it is never implied.
        fit = 'pad' if io_spec.fit == 'pad' else 'stretch'
        io_spec = replace(io_spec, size='{}x{}'.format(*fixed_size), fit=fit)
    card = ModelCard(
        method='neural',
        preprocessing={'contract': asdict(io_spec), 'axes': layout, 'element': dtype},
        output={'meaning': io_spec.meaning},
        training={'imported from': origin or path.name},
        licence=io_spec.licence,
    )
    return ModelFile(card, {'any': model.SerializeToString()}, {})


def _read_onnx(path: Path) -> Any:
    """Load a model and embed its external data, which onnx restricts to the same directory."""
    onnx = import_onnx()
    try:
        if path.stat().st_size > MAX_GRAPH_BYTES:
            raise ModelError(f'{path} is over the limit of 2 GiB')
        model = onnx.load_model_from_string(path.read_bytes())
    except ModelError:
        raise
    except OSError as error:
        raise ModelError(f'cannot read {path}: {error.strerror}') from error
    except Exception as error:  # protobuf's DecodeError, which varies by backend
        raise ModelError(
            f'{path} {diagnose_invalid_file(path, "is truncated, or is not ONNX")}'
        ) from error
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
        model.ByteSize()
    except Exception as error:
        raise ModelError(f'cannot load the external data of {path}: {error}') from error
    return model


def _inspect_image_input(graph: Any) -> tuple[str, str, tuple[int, int] | None]:
    """Return the input's layout (such as `nchw`), dtype, and width and height if they are fixed."""
    initializer_names = {tensor.name for tensor in graph.initializer}
    inputs = [value_info for value_info in graph.input if value_info.name not in initializer_names]
    if len(inputs) != 1:
        names = ', '.join(str(value_info.name) for value_info in inputs)
        raise MonodepthError(
            f'the graph must take one image, but its inputs are: {names or "none"}'
        )
    tensor = inputs[0].type.tensor_type
    shape = [dimension.dim_value for dimension in tensor.shape.dim]
    if not 3 <= len(shape) <= 5 or tensor.elem_type not in ONNX_DTYPES:
        raise MonodepthError('the input must be a color image of float32, float16 or uint8')
    layout = 'n' * (len(shape) - 3) + ('hwc' if shape[-1] == 3 else 'chw')
    size = shape[layout.index('w')], shape[layout.index('h')]
    return layout, ONNX_DTYPES[tensor.elem_type], size if min(size) > 0 else None


def _select_outputs(graph: Any, io_spec: ModelIOSpec) -> None:
    outputs = {str(output.name): output for output in graph.output}
    names = [io_spec.output or next(iter(outputs), '')]
    if io_spec.sky_output:
        names.append(io_spec.sky_output)
    if missing := [name for name in names if name not in outputs]:
        raise MonodepthError(f'there is no output {missing[0]!r}, only: {", ".join(outputs)}')
    kept = [copy.deepcopy(outputs[name]) for name in names]
    graph.ClearField('output')
    graph.output.extend(kept)
