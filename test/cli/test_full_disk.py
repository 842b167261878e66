import shlex
import subprocess
import sys

import numpy as np
import pytest
from builders import write_image
from rosbags.highlevel import AnyReader

from monodepth_ros.conversions.depth import decode_depth
from monodepth_ros.datasets.rosbag.files import find_bag_files
from monodepth_ros.datasets.rosbag.reader import BagReader

pytestmark = pytest.mark.skipif(sys.platform != 'linux', reason='needs tmpfs and RLIMIT_FSIZE')
FRAME_BYTES = 640 * 480 * 4


def build_command(tmp_path, image, output_directory, storage):
    for index in range(5):
        write_image(tmp_path / f'in/{index}.jpg', image)
    command = [sys.executable, '-m', 'monodepth_ros', 'infer', str(tmp_path / 'in'), '--fov', '60']
    options = ['--preset', 'fast', '--save', 'depth', '--format', storage]
    return shlex.join([*command, *options, '--out', str(output_directory)])


def run_on_small_disk(tmp_path, image, storage, byte_count):
    """Run infer on a tmpfs in a private mount namespace, and copy its output to `tmp_path/out`."""
    (tmp_path / 'disk').mkdir()
    mount = f'mount -t tmpfs -o size={byte_count} none disk'
    shell = ['unshare', '--map-root-user', '--mount', 'sh', '-c']
    if subprocess.run([*shell, mount], cwd=tmp_path, check=False).returncode:
        pytest.skip('mount namespaces are not permitted')
    infer = build_command(tmp_path, image, tmp_path / 'disk/out', storage)
    script = f'(cd "$0" && {mount}) && {infer}; code=$?; cp -r "$0/disk/out" "$0"; exit $code'
    return subprocess.run([*shell, script, tmp_path], capture_output=True, text=True, check=False)


def run_with_file_size_limit(tmp_path, image, storage, byte_count):
    infer = build_command(tmp_path, image, tmp_path / 'out', storage)
    script = f'ulimit -f {byte_count // 512}; {infer}'
    return subprocess.run(['sh', '-c', script], capture_output=True, text=True, check=False)


def assert_reports_error(process, cause):
    assert process.returncode == 2
    assert cause in process.stderr
    assert 'Traceback' not in process.stderr


def test_full_disk_keeps_finished_files(tmp_path, sample_image):
    process = run_on_small_disk(tmp_path, sample_image, 'files', FRAME_BYTES * 5 // 2)
    assert_reports_error(process, 'No space left on device')
    assert '2 frames were saved' in process.stderr
    shapes = {path.name: np.load(path).shape for path in tmp_path.glob('out/*.npy*')}
    assert shapes == {'0.depth.npy': (480, 640), '1.depth.npy': (480, 640)}


@pytest.mark.parametrize('storage', ['mcap', 'sqlite3'])
def test_full_disk_leaves_a_complete_bag_of_finished_frames(tmp_path, sample_image, storage):
    process = run_on_small_disk(tmp_path, sample_image, storage, FRAME_BYTES * 7 // 2)
    assert_reports_error(process, 'No space left on device')
    assert '2 frames were saved' in process.stderr
    with AnyReader([tmp_path / 'out']) as reader:
        topics = sorted(connection.topic for connection, _, _ in reader.messages())
    assert topics == ['/depth/camera_info'] * 2 + ['/depth/image'] * 2


@pytest.mark.parametrize(('storage', 'cause'), [('mcap', 'File too large'), ('sqlite3', 'disk')])
def test_failed_bag_write_keeps_finished_frames(tmp_path, sample_image, storage, cause):
    process = run_with_file_size_limit(tmp_path, sample_image, storage, FRAME_BYTES * 5 // 2)
    assert_reports_error(process, cause)
    records = BagReader(find_bag_files(tmp_path / 'out')).read_messages(['/depth/image'])
    assert [decode_depth(record.message).shape for record in records] == [(480, 640)] * 2


def test_failed_file_write_names_the_file(tmp_path, sample_image):
    process = run_with_file_size_limit(tmp_path, sample_image, 'files', FRAME_BYTES // 2)
    assert_reports_error(process, f"File too large: '{tmp_path}/out/0.depth.npy'")
