import signal
import subprocess
import sys
import time

import numpy as np
from builders import write_rgbd_directory

from monodepth_ros.cli.main import main

JPEG_END_MARKER = b'\xff\xd9'
KILL_DURING_WRITE_SCRIPT = """
import os, pathlib, sys
from monodepth_ros.utils.files import atomic_write
with atomic_write(pathlib.Path(sys.argv[1])) as stream:
    stream.write(bytes(100_000))
    os.kill(os.getpid(), 9)
"""


def test_kill_during_write_keeps_old_file(tmp_path):
    (tmp_path / 'model').write_text('old')
    process = subprocess.run(
        [sys.executable, '-c', KILL_DURING_WRITE_SCRIPT, tmp_path / 'model'], check=False
    )
    assert process.returncode == -signal.SIGKILL
    assert (tmp_path / 'model').read_text() == 'old'


def build_infer_arguments(tmp_path, storage):
    input_directory = write_rgbd_directory(tmp_path / 'in', count=60)
    options = ['--out', str(tmp_path / 'out'), '--preset', 'fast', '--format', storage]
    return ['infer', str(input_directory), *options]


def kill_when_files_exist(arguments, output_directory, pattern, count):
    with subprocess.Popen([sys.executable, '-m', 'monodepth_ros', *arguments]) as process:
        while process.poll() is None and len(list(output_directory.rglob(pattern))) < count:
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL


def test_killed_infer_leaves_complete_files_and_can_rerun(tmp_path):
    arguments = build_infer_arguments(tmp_path, 'files')
    kill_when_files_exist(arguments, tmp_path / 'out', '*.preview.jpg', 2)
    assert {np.load(path).shape for path in tmp_path.glob('out/*.npy')} == {(96, 128), (12, 16)}
    image_endings = {path.read_bytes()[-2:] for path in tmp_path.glob('out/*.jpg')}
    assert image_endings == {JPEG_END_MARKER}
    assert main([*arguments, '--every', '30']) == 0


def test_killed_infer_leaves_no_incomplete_bag_and_can_rerun(tmp_path):
    arguments = build_infer_arguments(tmp_path, 'mcap')
    kill_when_files_exist(arguments, tmp_path / 'out', '*.mcap', 1)
    assert [path.suffix for path in (tmp_path / 'out').iterdir()] == ['.partial']
    assert main([*arguments, '--every', '30']) == 0
    assert (tmp_path / 'out/out.mcap').exists()
