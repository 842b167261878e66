import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from builders import write_camera
from scipy.spatial.transform import Rotation

from monodepth_ros import Camera
from monodepth_ros.cli.main import main
from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.geometry.transforms import make_transform
from monodepth_ros.synthetic.config import RenderConfig

pytest.importorskip('embreex')


def run_synth(output_directory, *options):
    return main(['synth', '--out', str(output_directory), *options])


def compute_world_points(frame, pose_row):
    """Unproject the stored depth with the stored intrinsics and pose."""
    sample = frame.load()
    depth = sample.ground_truth
    v, u = np.nonzero(np.isfinite(depth))
    pose = make_transform(pose_row[1:4], pose_row[4:])
    return (
        np.column_stack(sample.rectifier.camera.unproject(u, v, depth[v, u])) @ pose[:3, :3].T
        + pose[:3, 3]
    )


def test_output_depends_on_seed_but_not_on_worker_count(tmp_path):
    for name, options in {'a': ['--workers', '1'], 'b': [], 'c': ['--seed', '1']}.items():
        assert run_synth(tmp_path / name, '--count', '26', '--size', '64x48', *options) == 0
    a, b, c = ([p.read_bytes() for p in sorted((tmp_path / n).glob('*/*'))] for n in 'abc')
    assert len(a) == 3 * 26
    assert a == b
    assert not set(a) & set(c)
    assert sorted(path.name for path in tmp_path.iterdir()) == ['a', 'b', 'c']


def test_independent_frames_store_intrinsics_pose_and_sky_mask(tmp_path):
    assert run_synth(tmp_path, '--count', '12', '--size', '96x72', '--scenes', 'street') == 0
    dataset = open_dataset(tmp_path)
    poses = np.loadtxt(tmp_path / 'still_poses.txt')
    assert not dataset.is_sequence
    assert len({frame.camera_model for frame in dataset.frames}) == 12
    ground_heights = [
        np.percentile(compute_world_points(frame, p)[:, 2], 3)
        for frame, p in zip(dataset.frames, poses, strict=True)
    ]
    assert np.median(np.abs(ground_heights)) < 0.01
    depths = [frame.load().ground_truth for frame in dataset.frames]
    assert np.array_equal(
        np.isposinf(depths), [frame.load_segments() == 0 for frame in dataset.frames]
    )
    assert np.isposinf(depths).mean() > 0.02


def test_drive_with_calibration_file_is_sequence_over_ground_plane(tmp_path):
    camera = Camera(128, 80, 70, 75, 60, 36)
    camera_options = [
        '--camera',
        str(write_camera(tmp_path / 'c.yaml', camera)),
        '--camera-height',
        '0.3',
    ]
    assert (
        run_synth(
            tmp_path / 'run', '--drive', '--count', '15', '--scenes', 'corridor', *camera_options
        )
        == 0
    )
    dataset = open_dataset(tmp_path / 'run')
    poses = np.loadtxt(tmp_path / 'run/poses.txt')
    assert [frame.stamp for frame in dataset.frames] == [n * 10**8 for n in range(15)]
    assert dataset.frames[0].camera_model.get_rectified_camera(128, 80) == camera
    assert np.allclose(poses[:, 3], 0.3)
    assert poses[-1, 1] == pytest.approx(1.4 * 0.6)
    for frame, pose in zip(dataset.frames, poses, strict=True):
        assert abs(np.percentile(compute_world_points(frame, pose)[:, 2], [1, 8])).max() < 0.001


@pytest.mark.parametrize('pitch_deg', [35, 90])
def test_camera_pitch_sets_pitch_of_every_stored_pose(tmp_path, pitch_deg):
    options = ['--count', '12', '--size', '32x24', '--scenes', 'room']
    assert run_synth(tmp_path, *options, '--camera-pitch', str(pitch_deg)) == 0
    quaternions = np.loadtxt(tmp_path / 'still_poses.txt')[:, 4:]
    x, y, z = Rotation.from_quat(quaternions).apply([0, 0, 1]).T
    assert np.degrees(np.arctan2(-z, np.hypot(x, y))) == pytest.approx([pitch_deg] * 12, abs=1e-4)


@pytest.mark.parametrize('scene_type', ['room', 'corridor'])
def test_view_distance_renders_close_ups_of_furnished_scenes(tmp_path, scene_type):
    options = ['--count', '24', '--size', '33x25', '--scenes', scene_type]
    assert run_synth(tmp_path, *options, '--view-distance', '1') == 0
    depths = np.array([frame.load().ground_truth[12, 16] for frame in open_dataset(tmp_path)])
    # A pose that aims at a table targets a point above it, which clutter may also occlude.
    assert np.mean((depths >= 0.2) & (depths <= 1)) > 0.8
    assert depths.max() < 1.5


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (['--scenes', 'room,stret'], "did you mean 'street'"),
        (['--size', '640'], 'WIDTHxHEIGHT'),
        (['--size', '9000x9000'], 'cannot render 9000x9000'),
        (['--min-fov', '100', '--max-fov', '60'], 'min_fov (100) must not exceed max_fov (60)'),
        (['--min-height', '2.1'], 'min_height (2.1) must not exceed max_height (2)'),
        (['--camera-height', '0.01'], 'at least 0.03 m, not 0.01'),
        (['--fov', '1.2'], 'at least 10 degrees'),
        (['--camera', 'absent.yaml'], 'cannot read absent.yaml'),
    ],
)
def test_invalid_option_is_reported(tmp_path, capsys, options, message):
    assert run_synth(tmp_path / 'out', *options) == 2
    assert message in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_non_empty_output_directory_is_unchanged(tmp_path, capsys):
    (tmp_path / 'existing.txt').write_text('kept')
    assert run_synth(tmp_path) == 2
    assert 'new or empty' in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ['existing.txt']


def test_interrupted_run_leaves_no_files(tmp_path):
    command = [sys.executable, '-m', 'monodepth_ros', 'synth', '--out', str(tmp_path / 'out')]
    with subprocess.Popen(
        [*command, '--size', '64x48', '--count', '9999'],
        start_new_session=True,
        # A shell's background job starts with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(tmp_path.glob('.*/*/rgb/*')):
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 130
    assert not any(tmp_path.iterdir())


def test_litter_changes_depth_only_near_ground():
    from monodepth_ros.synthetic.samples import render_sample

    without_litter, with_litter = (
        render_sample(RenderConfig(scenes='warehouse', drive=True, camera_height=0.6, litter=n), 0)
        for n in (0, 5)
    )
    rows, columns = np.nonzero(abs(without_litter.depth - with_litter.depth) > 1e-3)
    points = np.array(with_litter.camera.unproject(columns, rows, with_litter.depth[rows, columns]))
    heights = with_litter.pose[2, :3] @ points + with_litter.pose[2, 3]
    assert len(heights) > 100
    assert 0.1 < heights.max() < 0.38
