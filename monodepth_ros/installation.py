"""Where a colcon installation's libraries are, and the command that installs a missing one.

Importing this module puts the library directory on `sys.path`. It uses only the standard library,
because scripts/install runs it before any dependency is installed.
"""

from __future__ import annotations

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

PACKAGE_NAME = 'monodepth_ros'


def get_library_directory() -> Path:
    """Return the directory that scripts/install fills. Each interpreter has its own."""
    # Path.home() raises for a container user that has no home directory.
    default_data_home = os.path.expanduser('~/.local/share')  # noqa: PTH111
    data_home = Path(os.environ.get('XDG_DATA_HOME') or default_data_home).absolute()
    version = f'{sys.version_info.major}.{sys.version_info.minor}'
    return data_home / PACKAGE_NAME / '-'.join([f'python{version}', *Path(sys.prefix).parts[1:]])


def format_extra_command(extras: str) -> str:
    """Return the shell command that adds the comma-separated `extras` to this installation."""
    origin = _read_pip_origin()
    if origin is None:
        return _format_script_command('--extras', extras)
    url = origin['url']
    if 'dir_info' in origin:
        editable_flag = ['--editable'] if origin['dir_info'].get('editable') else []
        return _format_pip_command(*editable_flag, f'{unquote(urlparse(url).path)}[{extras}]')
    if vcs_info := origin.get('vcs_info'):
        url = f'{vcs_info["vcs"]}+{url}@{vcs_info["commit_id"]}'
    return _format_pip_command(f'{PACKAGE_NAME}[{extras}] @ {url}')


def format_library_command(library: str) -> str:
    """Return the shell command that installs or upgrades the required PyPI package `library`."""
    if _read_pip_origin() is None:
        return _format_script_command(*(['gpu'] if library == 'onnxruntime-gpu' else []))
    return _format_pip_command(library, '--upgrade')


def _read_pip_origin() -> dict[str, Any] | None:
    """Return pip's record of the source (PEP 610), or None if scripts/install is responsible."""
    from importlib.metadata import distributions  # slow to import, and needed only for errors

    if str(get_library_directory()) in sys.path:
        return None
    for distribution in distributions(name=PACKAGE_NAME):
        if text := distribution.read_text('direct_url.json'):
            origin: dict[str, Any] = json.loads(text)
            return origin
    return None


def _format_pip_command(*arguments: str) -> str:
    return shlex.join([sys.executable, '-m', 'pip', 'install', *arguments])


def _format_script_command(*arguments: str) -> str:
    command = shlex.join([sys.executable, f'src/{PACKAGE_NAME}/scripts/install', *arguments])
    return f'{command}  # in the colcon workspace'


# First on the path: onnx and rosbags need a newer protobuf and typing_extensions than apt's.
if os.path.isdir(get_library_directory()):  # noqa: PTH112 (Path.is_dir raises PermissionError)
    sys.path.insert(0, str(get_library_directory()))
