"""Reading and writing calibration files.

The format is detected from the content. Each parser returns one key-value mapping per camera.
"""

from __future__ import annotations

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from monodepth_ros.errors import MonodepthError
from monodepth_ros.geometry.calibration import Calibration
from monodepth_ros.geometry.calibration_keys import FIELD_KEYS, parse_calibration_mapping
from monodepth_ros.geometry.camera import Camera
from monodepth_ros.utils.text_files import parse_mapping, read_text

CameraMappings = dict[str, dict[str, Any]]
"""By camera name."""

MAX_FILE_BYTES = 1 << 22
"""About three minutes of ``ros2 topic echo`` at 30 Hz."""

UNSUPPORTED_SUFFIXES = {
    '.gz': 'archives are not supported; extract ost.yaml from it',
    '.bin': 'COLMAP binary models are not supported; run colmap model_converter --output_type TXT',
    '.xml': 'OpenCV XML is not supported; save the calibration under a .yaml name',
    '.npz': 'NumPy archives are not supported; write K and D to a ROS calibration YAML file',
}

INI_START = re.compile(r'^[ \t]*\[image\]', re.MULTILINE | re.IGNORECASE)
COLMAP_LINE = re.compile(r'^[ \t]*\d+[ \t]+[A-Z][A-Z_]+[ \t]+\d+[ \t]+\d+[ \t]', re.MULTILINE)
DOCUMENT_SEPARATOR = re.compile(r'^---[ \t]*(?:#.*)?$', re.MULTILINE)
MESSAGE_HEADER = re.compile(r'^header:.*\n(?:[ \t].*\n|\n)*', re.MULTILINE)
NON_MESSAGE_LINE = re.compile(
    r'^(#|```|WARNING: |A message was lost|\ttotal count).*\n?', re.MULTILINE
)
"""Comments, code fences and the status lines of ``ros2 topic echo``."""

COLMAP_MODELS = {
    'SIMPLE_PINHOLE': (1, 0),
    'PINHOLE': (2, 0),
    'SIMPLE_RADIAL': (1, 1),
    'RADIAL': (1, 2),
    'OPENCV': (2, 4),
    'FULL_OPENCV': (2, 8),
    'SIMPLE_RADIAL_FISHEYE': (1, 1),
    'RADIAL_FISHEYE': (1, 2),
    'OPENCV_FISHEYE': (2, 4),
}
"""The number of focal lengths, and of distortion coefficients, which are in OpenCV's order."""


def read_calibration(path: str | os.PathLike[str]) -> Calibration:
    """Read a path, a ``file://`` URL or a ``package://`` URL.

    ``PATH#NAME`` selects one camera of a file that has several, such as ``camchain.yaml#cam1``.
    """
    if not isinstance(path, str | os.PathLike):
        raise MonodepthError(f'expected the path of a calibration file, not {type(path).__name__}')
    location = os.fspath(path)
    camera_name = ''
    if '#' in Path(location).name and not os.path.exists(_resolve_location(location)):  # noqa: PTH110
        location, camera_name = location.rsplit('#', 1)
    file_path = _resolve_location(location)
    if hint := UNSUPPORTED_SUFFIXES.get(file_path.suffix.lower()):
        raise MonodepthError(f'{file_path}: {hint}')
    return _parse_calibration(read_text(file_path, MAX_FILE_BYTES), file_path, camera_name)


def is_colmap_text(text: str) -> bool:
    return bool(COLMAP_LINE.search(text))


def _resolve_location(location: str) -> Path:
    if url := re.fullmatch(r'package://?([^/]+)/(.+)', location):
        for prefix in filter(None, os.environ.get('AMENT_PREFIX_PATH', '').split(os.pathsep)):
            if (share_directory := Path(prefix, 'share', url[1])).is_dir():
                return share_directory / url[2]
        raise MonodepthError(
            f'{location}: package {url[1]!r} is not in AMENT_PREFIX_PATH; source its workspace'
        )
    if url := re.fullmatch(r'file:(?://localhost|//)?(/.*)', location):
        # ROS drivers take the URL literally, and file managers percent-encode it.
        return Path(url[1] if os.path.exists(url[1]) else unquote(url[1]))  # noqa: PTH110
    if re.match(r'\w+://', location):
        raise MonodepthError(f'{location}: expected a path, file:///PATH or package://NAME/PATH')
    return Path(os.path.expanduser(location))  # noqa: PTH111


@lru_cache(maxsize=4)
def _parse_calibration(text: str, path: Path, camera_name: str) -> Calibration:
    """Cached, because a caller may pass the path with every frame."""
    if INI_START.search(text):
        format_name = 'ROS INI calibration'
        cameras = _parse_ini(text, path)
    elif is_colmap_text(text):
        format_name = 'COLMAP camera list'
        cameras = _parse_colmap(text, path)
    else:
        content = parse_mapping(_extract_yaml_document(text, path), path)
        cameras = {
            k: v for k, v in content.items() if re.fullmatch(r'cam\d+', k) and isinstance(v, dict)
        }
        format_name = 'Kalibr camchain' if cameras else 'calibration file'
        cameras = cameras or {'': content}
    names = list(cameras)
    first_mapping = next(iter(cameras.values()))
    listing = ', '.join(names[:10]) or 'one unnamed camera'
    if camera_name and camera_name not in cameras:
        raise MonodepthError(f'{path} has no camera {camera_name!r}; it has {listing}')
    if not camera_name and any(mapping != first_mapping for mapping in cameras.values()):
        raise MonodepthError(
            f'{path} is a {format_name} with {len(names)} cameras ({listing}); '
            f'select one, as in {path}#{names[0]}'
        )
    try:
        return parse_calibration_mapping(cameras.get(camera_name, first_mapping))
    except MonodepthError as error:
        raise MonodepthError(f'{path} ({format_name}): {error}') from error


def _extract_yaml_document(text: str, path: Path) -> str:
    """The file's one document. ``ros2 topic echo`` repeats it, each time with another header."""
    if not MESSAGE_HEADER.search(text):
        return text
    *complete, last = DOCUMENT_SEPARATOR.split(NON_MESSAGE_LINE.sub('', text))
    # The text after the last separator is truncated if the echo was interrupted.
    documents = {
        MESSAGE_HEADER.sub('', document).strip()
        for document in complete
        if MESSAGE_HEADER.search(document)
    }
    if len(documents) > 1:
        raise MonodepthError(
            f'{path} is ros2 topic echo output with {len(documents)} different CameraInfo '
            'messages; keep one of them, or save one with --once'
        )
    return documents.pop() if documents else last


def _parse_ini(text: str, path: Path) -> CameraMappings:
    """``ost.txt``: per camera, ``[image]`` and ``[NAME]``, with each key above its numbers."""
    cameras: CameraMappings = {}
    for block in INI_START.split(text)[1:]:
        name = key = ''
        mapping: dict[str, Any] = {}
        for line in block.splitlines():
            line = line.partition('#')[0].strip()
            if line.startswith('['):
                name = line.strip('[]').rpartition('/')[2]
            elif label := re.match(r'(?!nan|inf)[A-Za-z][A-Za-z ]*', line):
                key = label[0].strip().lower()
                if key in mapping:
                    raise MonodepthError(f'{path}: {key} is given twice')
                mapping[key] = line[label.end() :].split()
            elif line:
                mapping.setdefault(key, []).extend(line.split())
        coefficient_count = len(mapping.get('distortion', ()))
        if coefficient_count not in (5, 8, 12, 14):
            raise MonodepthError(
                f'{path} is a ROS INI calibration with {coefficient_count} distortion '
                'coefficients, which does not identify the distortion model (plumb_bob has 5); '
                'use ost.yaml from the same archive'
            )
        if name in cameras:
            raise MonodepthError(f'{path}: camera {name!r} is given twice')
        cameras[name] = mapping
    return cameras


def _parse_colmap(text: str, path: Path) -> CameraMappings:
    cameras: CameraMappings = {}
    for line_number, line in enumerate(text.splitlines(), 1):
        if columns := line.partition('#')[0].split():
            try:
                if columns[0] in cameras:
                    raise MonodepthError(f'camera {columns[0]} is given twice')
                cameras[columns[0]] = _parse_colmap_camera(columns)
            except ValueError as error:
                message = f'{path} (COLMAP camera list), line {line_number}: {error}'
                raise MonodepthError(message) from error
    return cameras


def _parse_colmap_camera(columns: list[str]) -> dict[str, Any]:
    if len(columns) < 4:
        raise MonodepthError('expected CAMERA_ID MODEL WIDTH HEIGHT PARAMS')
    _, model, width, height, *parameters = columns
    if model not in COLMAP_MODELS:
        raise MonodepthError(
            f'camera model {model!r} is not supported; use one of {", ".join(COLMAP_MODELS)}'
        )
    focal_count, coefficient_count = COLMAP_MODELS[model]
    if len(parameters) != (expected_count := focal_count + 2 + coefficient_count):
        raise MonodepthError(f'{model} takes {expected_count} parameters, not {len(parameters)}')
    values = list(map(float, parameters))
    cx, cy, *coefficients = values[focal_count:]
    is_fisheye = model.endswith('FISHEYE')
    return {
        'resolution': [width, height],
        # In COLMAP the first pixel's center is (0.5, 0.5); in ROS it is (0, 0).
        'intrinsics': [values[0], values[focal_count - 1], cx - 0.5, cy - 0.5],
        'distortion': coefficients + [0.0] * ((4 if is_fisheye else 5) - coefficient_count),
    } | ({'distortion_model': 'equidistant'} if is_fisheye else {})


def format_calibration(camera: Camera) -> str:
    calibration = Calibration.from_camera(camera)
    content: dict[str, Any] = {'image_width': camera.width, 'image_height': camera.height}
    content |= {'camera_name': 'camera', 'distortion_model': calibration.distortion_model}
    for name in 'kdrp':
        values = list(map(float, getattr(calibration, name)))
        rows = 1 if name == 'd' else 3
        content[FIELD_KEYS[name][0]] = {'rows': rows, 'cols': len(values) // rows, 'data': values}
    return yaml.safe_dump(content, sort_keys=False, default_flow_style=None)
