"""The model file: a zip archive of a JSON card, ONNX graphs and weights. No code, no pickle."""

from __future__ import annotations

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import read_array

from monodepth_ros.errors import ModelError
from monodepth_ros.methods.base import DepthType
from monodepth_ros.methods.graph_validation import validate_graph
from monodepth_ros.utils.arrays import FloatArray
from monodepth_ros.utils.files import atomic_write
from monodepth_ros.utils.options import suggest_closest_match

FORMAT_VERSION = 2
"""The newest format that this release reads."""

FORMAT_1_MAX_PLANE_COUNT = 2
MODEL_SUFFIX = '.depthmodel'
BUNDLED_MODEL_DIRECTORY = Path(__file__).parent.parent / 'models'
MAX_UNPACKED_BYTES = 4 << 30
MAX_JSON_BYTES = 1 << 20
CARD_MEMBER = 'card.json'
SHARED_WEIGHTS_MEMBER = 'borrowed.json'

DEPTH_TYPE_BY_MEANING = {
    'metres': DepthType.METRIC,
    'focal_normalised': DepthType.METRIC,
    'relative': DepthType.RELATIVE,
    'ordinal': DepthType.ORDINAL,
}


@dataclass(frozen=True)
class ModelCard:
    """A model's method, input and output specification, provenance and metrics."""

    method: str
    preprocessing: dict[str, Any]
    output: dict[str, Any]
    training: dict[str, Any] = field(default_factory=dict)
    licence: str = 'unspecified'
    scores: dict[str, Any] = field(default_factory=dict)
    """Metrics by dataset, then by preset."""

    format_version: int = 1
    """Derived from `output`: the oldest format whose readers interpret all of its planes."""

    def __post_init__(self) -> None:
        mappings = [self.preprocessing, self.output, self.training]
        for metrics_by_preset in self.scores.values():
            mappings += [metrics_by_preset, *metrics_by_preset.values()]
        if not all(isinstance(mapping, dict) for mapping in mappings):
            raise TypeError('the card has a value where a JSON object is required')
        is_format_1 = len(self.output.get('planes', ())) <= FORMAT_1_MAX_PLANE_COUNT
        object.__setattr__(self, 'format_version', 1 if is_format_1 else FORMAT_VERSION)

    @property
    def is_imported(self) -> bool:
        """Whether the graph is a third-party network that comes with a ModelIOSpec."""
        return 'contract' in self.preprocessing

    @property
    def depth_type(self) -> DepthType:
        meaning = str(self.output.get('meaning'))
        if meaning not in DEPTH_TYPE_BY_MEANING:
            raise ModelError(f'unknown output.meaning {meaning!r}')
        return DEPTH_TYPE_BY_MEANING[meaning]


@dataclass(frozen=True)
class ModelFile:
    card: ModelCard
    graphs: dict[str, bytes]
    """Serialized ONNX graphs by target: `cpu` and optionally `gpu`, or else `any`."""

    weights: dict[str, FloatArray]
    """Tensors that the graphs reference by name, as external data."""

    base_model: str = ''
    """The bundled model that supplied some of `weights` when the file was read, if any."""

    def get_graph(self, target: str) -> bytes | None:
        return self.graphs.get(target) or self.graphs.get('any')


@dataclass(frozen=True)
class BaseModelDependency:
    """The weights that a model file omits because the bundled model `name` stores them."""

    name: str
    checksums: dict[str, int]
    """CRC-32 by tensor name. They pin the base model's version."""

    @classmethod
    def from_weights(cls, name: str, weights: dict[str, FloatArray]) -> BaseModelDependency:
        """Declare those of `weights` that are identical in the base model `name`."""
        base_weights = _read_base_weights(name, BUNDLED_MODEL_DIRECTORY)
        checksums = {
            key: _compute_checksum(weight)
            for key, weight in weights.items()
            if key in base_weights and np.array_equal(weight, base_weights[key])
        }
        return cls(name, checksums)

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> BaseModelDependency:
        return cls(content['from'], dict(content['crc32']))

    def to_json(self) -> dict[str, Any]:
        return {'from': self.name, 'crc32': self.checksums}

    def load_shared_weights(self, model_directory: Path) -> dict[str, FloatArray]:
        """Load from the bundled base model, or from its older version in `model_directory`."""
        for directory in (BUNDLED_MODEL_DIRECTORY, model_directory):
            base_weights = _read_base_weights(self.name, directory)
            shared = {key: base_weights[key] for key in self.checksums if key in base_weights}
            if {key: _compute_checksum(weight) for key, weight in shared.items()} == self.checksums:
                return shared
        raise ModelError(
            f'it needs the base model {self.name!r} of another release; put that '
            f"release's {self.name}{MODEL_SUFFIX} in {model_directory}, or use a bundled model"
        )


def list_bundled_models() -> list[str]:
    return sorted(path.stem for path in BUNDLED_MODEL_DIRECTORY.glob(f'*{MODEL_SUFFIX}'))


def find_model(name: str) -> Path:
    """Resolve a bundled model's name or a path. A bundled name takes precedence over a file."""
    if name in list_bundled_models():
        return BUNDLED_MODEL_DIRECTORY / f'{name}{MODEL_SUFFIX}'
    path = Path(name).expanduser()
    if not path.is_file():
        hint = suggest_closest_match(name, list_bundled_models())
        raise ModelError(f'model {name!r} is neither a file nor a bundled model; {hint}')
    return path


def write_model_file(model_file: ModelFile, path: Path, base_model: str = '') -> None:
    """Write a self-contained file, or omit the weights that the bundled `base_model` has too."""
    dependency = BaseModelDependency.from_weights(base_model, model_file.weights)
    with atomic_write(path) as stream, zipfile.ZipFile(stream, 'w') as archive:
        archive.writestr(_make_zip_info(CARD_MEMBER), json.dumps(asdict(model_file.card), indent=1))
        if dependency.checksums:
            archive.writestr(
                _make_zip_info(SHARED_WEIGHTS_MEMBER), json.dumps(dependency.to_json())
            )
        for name, graph in model_file.graphs.items():
            archive.writestr(_make_zip_info(f'graphs/{name}.onnx'), graph)
        for name, weight in model_file.weights.items():
            if name not in dependency.checksums:
                with archive.open(_make_zip_info(f'weights/{name}.npy'), 'w') as member:
                    np.save(member, weight, allow_pickle=False)


def read_model_file(path: Path) -> ModelFile:
    """Read a model file, and validate its graphs unless it is bundled."""
    try:
        with _open_archive(path) as archive:
            model_file = _read_archive(archive, path.parent)
        if path.parent != BUNDLED_MODEL_DIRECTORY:
            for graph in model_file.graphs.values():
                validate_graph(graph, model_file.weights)
    except ModelError as error:
        raise ModelError(f'cannot load {path}: {error}') from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise ModelError(f'cannot read {path}: {error.strerror}') from error
    except Exception as error:  # zipfile, json and NumPy raise many types for corrupt data
        diagnosis = diagnose_invalid_file(path, 'is not a monodepth model file')
        raise ModelError(f'{path} {diagnosis} ({error})') from error
    return model_file


def diagnose_invalid_file(path: Path, default: str) -> str:
    """Describe an unreadable model from its first bytes, or return `default`."""
    with path.open('rb') as stream:
        header = stream.read(64)
    if header.startswith(b'version https://git-lfs'):
        return 'is a Git LFS pointer; run "git lfs pull" to get the model'
    if CARD_MEMBER.encode() in header or not header:
        return 'is truncated or damaged; copy it again'
    return default


def _make_zip_info(name: str) -> zipfile.ZipInfo:
    """Return a compressed member with a fixed date, so that equal models give equal files."""
    member = zipfile.ZipInfo(name)
    member.compress_type = zipfile.ZIP_DEFLATED
    return member


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            limit_gib = MAX_UNPACKED_BYTES >> 30
            raise ModelError(f'{path.name} unpacks to over the limit of {limit_gib} GiB')
        yield archive


def _read_archive(archive: zipfile.ZipFile, directory: Path) -> ModelFile:
    card = _read_card(archive)
    names = archive.namelist()
    graphs = {Path(name).stem: archive.read(name) for name in names if name.endswith('.onnx')}
    weights = _read_weights(archive)
    if SHARED_WEIGHTS_MEMBER not in names:
        return ModelFile(card, graphs, weights)
    dependency = BaseModelDependency.from_json(_read_json(archive, SHARED_WEIGHTS_MEMBER))
    weights |= dependency.load_shared_weights(directory)
    return ModelFile(card, graphs, weights, dependency.name)


def _read_json(archive: zipfile.ZipFile, name: str) -> Any:
    if archive.getinfo(name).file_size > MAX_JSON_BYTES:
        raise ModelError(f'{name} is over the limit of {MAX_JSON_BYTES >> 20} MiB')
    return json.loads(archive.read(name))


def _read_card(archive: zipfile.ZipFile) -> ModelCard:
    content = _read_json(archive, CARD_MEMBER)
    if content['format_version'] > FORMAT_VERSION:
        raise ModelError(
            f'it has the newer format {content["format_version"]}, and this release reads up to '
            f'format {FORMAT_VERSION}; upgrade monodepth_ros'
        )
    return ModelCard(**content)


def _read_weights(archive: zipfile.ZipFile) -> dict[str, FloatArray]:
    names = (name for name in archive.namelist() if name.endswith('.npy'))
    return {Path(name).stem: read_array(archive.open(name), allow_pickle=False) for name in names}


def _read_base_weights(name: str, directory: Path) -> dict[str, FloatArray]:
    """Return no weights unless `name` is a bundled name, so that it cannot be a path."""
    path = directory / f'{name}{MODEL_SUFFIX}'
    if name not in list_bundled_models() or not path.is_file():
        return {}
    with _open_archive(path) as archive:
        return _read_weights(archive)


def _compute_checksum(weight: FloatArray) -> int:
    return zlib.crc32(weight.tobytes())
