"""Convert a third-party ONNX network to a model file."""

from __future__ import annotations

import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from monodepth_ros.cli.arguments import add_options, parse_config
from monodepth_ros.cli.info import format_model_card
from monodepth_ros.cli.inputs import require_file_path
from monodepth_ros.config import Settings
from monodepth_ros.errors import MonodepthError, require_extra
from monodepth_ros.methods.factory import load_and_warm_up
from monodepth_ros.methods.imported.io_spec import ModelIOSpec
from monodepth_ros.methods.imported.onnx_import import wrap_onnx
from monodepth_ros.methods.imported.registry import MODEL_REGISTRY, HubModel
from monodepth_ros.methods.model_file import ModelFile, write_model_file
from monodepth_ros.utils.options import require_choice
from monodepth_ros.utils.text_files import read_options

EXAMPLE = 'monodepth import network.onnx --description network.yaml --out network.depthmodel'


def add_arguments(parser: ArgumentParser) -> None:
    names = ', '.join(MODEL_REGISTRY)
    parser.add_argument('onnx', help=f'An ONNX file, or the name of a model to download: {names}.')
    parser.add_argument('--out', type=Path, required=True, help='The model file to write.')
    parser.add_argument(
        '--description',
        help='A YAML file of the description options, or the name of a downloadable model whose '
        'description to use. Flags override it (default: the .yaml file beside the ONNX file).',
    )
    add_options(parser, ModelIOSpec, "description of the network's input and output")


def run(arguments: Namespace) -> int:
    require_file_path(arguments.out)
    onnx_path = Path(arguments.onnx).expanduser()
    if onnx_path.exists() and arguments.out.exists() and arguments.out.samefile(onnx_path):
        raise MonodepthError(f'--out would replace the ONNX file {onnx_path}; choose another path')
    if _is_registry_name(arguments.onnx):
        name = require_choice('model', arguments.onnx, MODEL_REGISTRY)
        io_spec = parse_config(arguments, _load_io_spec(arguments.description or name))
        print(f'{name} has the licence: {io_spec.licence}')
        model = _download_model(MODEL_REGISTRY[name], io_spec)
    else:
        description = arguments.description or _find_sidecar_file(onnx_path)
        defaults = _load_io_spec(description) if description else ModelIOSpec()
        model = wrap_onnx(onnx_path, parse_config(arguments, defaults))
    load_and_warm_up(model, Settings(device='cpu'))
    write_model_file(model, arguments.out)
    print(format_model_card(model.card))
    print(f'wrote {arguments.out}')
    return 0


def _is_registry_name(text: str) -> bool:
    """Text that is not an existing path and has no suffix counts as a misspelled name."""
    path = Path(text).expanduser()
    return text in MODEL_REGISTRY or not (path.suffix or path.exists())


def _find_sidecar_file(onnx_path: Path) -> str | None:
    sidecar_path = onnx_path.with_suffix('.yaml')
    return str(sidecar_path) if sidecar_path.exists() else None


def _load_io_spec(description: str) -> ModelIOSpec:
    if _is_registry_name(description):
        return MODEL_REGISTRY[require_choice('description', description, MODEL_REGISTRY)].io_spec
    return read_options(Path(description).expanduser(), ModelIOSpec)


def _download_model(hub_model: HubModel, io_spec: ModelIOSpec) -> ModelFile:
    if hub_model.onnx_file:
        return wrap_onnx(hub_model.download_onnx(), io_spec, hub_model.repository)
    with require_extra('train,hub'):
        from monodepth_ros.training.hub_export import export_from_hub
    with tempfile.TemporaryDirectory(prefix='monodepth-') as temp_directory:
        onnx_path = Path(temp_directory, 'model.onnx')
        export_from_hub(hub_model.repository, onnx_path)
        return wrap_onnx(onnx_path, io_spec, hub_model.repository)
