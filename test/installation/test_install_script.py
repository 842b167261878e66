"""Failure handling of scripts/install. scripts/test-versions runs it to completion."""

import subprocess
import sys
from pathlib import Path

import pytest

from monodepth_ros.installation import get_library_directory

SCRIPT = Path(__file__).parents[2] / 'scripts/install'


@pytest.fixture(autouse=True)
def isolate_installation(tmp_path, monkeypatch):
    monkeypatch.setenv('XDG_DATA_HOME', str(tmp_path))
    monkeypatch.setenv('PIP_NO_INDEX', '1')


def run_script(*arguments):
    command = [sys.executable, SCRIPT, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (['cuda'], "cpu, gpu or an existing .whl file, not 'cuda'"),
        (['missing.whl'], "cpu, gpu or an existing .whl file, not 'missing.whl'"),
        (['--extras', 'train,snyth'], "accepts train, hub, synth, not 'snyth'"),
    ],
)
def test_invalid_argument_is_named(arguments, message):
    assert message in run_script(*arguments).stderr


def test_failed_installation_keeps_the_previous_one(tmp_path):
    directory = get_library_directory()
    directory.mkdir(parents=True)
    (directory / 'previous.py').touch()
    wheel = tmp_path / 'onnxruntime-1.21.0-py3-none-any.whl'
    wheel.write_bytes(b'truncated')
    result = run_script(wheel)
    assert result.returncode == 1
    assert f'{directory} is unchanged' in result.stderr
    assert list(directory.parent.rglob('*')) == [directory, directory / 'previous.py']


def test_adding_an_extra_keeps_the_previous_runtime_and_extras():
    directory = get_library_directory()
    directory.mkdir(parents=True)
    (directory / 'selection.json').write_text('{"runtime": "gpu", "extras": ["hub"]}')
    assert run_script('--extras', 'synth').stdout.startswith('Installing gpu, hub, synth for')
