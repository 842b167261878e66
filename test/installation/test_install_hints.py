import json
import os
import shlex
import subprocess
import sys

import pytest

from monodepth_ros import installation
from monodepth_ros.errors import MonodepthError, require_extra

PIP = [sys.executable, '-m', 'pip', 'install']
SCRIPT = [sys.executable, 'src/monodepth_ros/scripts/install']
CHECKOUT = {'url': 'file:///home/me/my%20robot', 'dir_info': {}}
GIT_URL = {'url': 'https://example.invalid/m.git', 'vcs_info': {'vcs': 'git', 'commit_id': 'abc'}}


@pytest.fixture
def set_origin(tmp_path, monkeypatch):
    """Return a function that leaves one distribution on sys.path, with the given PEP 610 record."""

    def write_distribution(origin):
        metadata_directory = tmp_path / 'monodepth_ros-1.dist-info'
        metadata_directory.mkdir()
        if origin:
            (metadata_directory / 'direct_url.json').write_text(json.dumps(origin))
        monkeypatch.setattr(sys, 'path', [str(tmp_path)])

    return write_distribution


@pytest.mark.parametrize(
    ('origin', 'expected'),
    [
        (CHECKOUT, [*PIP, '/home/me/my robot[train]']),
        (
            CHECKOUT | {'dir_info': {'editable': True}},
            [*PIP, '--editable', '/home/me/my robot[train]'],
        ),
        (GIT_URL, [*PIP, 'monodepth_ros[train] @ git+https://example.invalid/m.git@abc']),
        (None, [*SCRIPT, '--extras', 'train']),
    ],
    ids=['checkout', 'editable', 'git', 'colcon'],
)
def test_missing_extra_hint_matches_the_installation(set_origin, origin, expected):
    set_origin(origin)
    with pytest.raises(MonodepthError) as error, require_extra('train'):
        import torch_that_is_not_installed  # noqa: F401
    assert shlex.split(str(error.value).split('run: ')[1], comments=True) == expected


@pytest.mark.parametrize(
    ('origin', 'library', 'expected'),
    [
        (GIT_URL, 'onnxruntime-gpu', [*PIP, 'onnxruntime-gpu', '--upgrade']),
        (None, 'onnxruntime-gpu', [*SCRIPT, 'gpu']),
        (None, 'onnx', SCRIPT),
    ],
)
def test_missing_library_hint_matches_the_installation(set_origin, origin, library, expected):
    set_origin(origin)
    assert shlex.split(installation.format_library_command(library), comments=True) == expected


def test_library_directory_is_importable_only_after_importing_the_package(tmp_path, monkeypatch):
    python_path = os.pathsep.join(sys.path)
    monkeypatch.setenv('PYTHONPATH', python_path)
    monkeypatch.setenv('XDG_DATA_HOME', str(tmp_path))
    directory = installation.get_library_directory()
    directory.mkdir(parents=True)
    (directory / 'private_library.py').touch()
    code = 'from importlib.util import find_spec\n' + 'import monodepth_ros\n'.join(
        2 * ['print(bool(find_spec("private_library")))\n']
    )
    output = subprocess.check_output([sys.executable, '-c', code], text=True)
    assert output.split() == ['False', 'True']
