import re
import subprocess
import sys
import time
from dataclasses import replace

import bag_builders as make
import cv2
import numpy as np
import pytest
from bag_builders import open_bag_recorder
from box_scenes import CAMERA, make_pose, render_room
from builders import write_camera, write_image, write_rgbd_directory

from monodepth_ros import Pipeline, Settings
from monodepth_ros.cli.main import main
from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.datasets.frame import Frame, PointPairs
from monodepth_ros.methods.model_file import read_model_file

torch = pytest.importorskip('torch')

from monodepth_ros.training.adaptation import fitting  # noqa: E402
from monodepth_ros.training.adaptation.features import encode_frames  # noqa: E402
from monodepth_ros.training.adaptation.head_module import compute_loss, compute_metrics  # noqa: E402
from monodepth_ros.training.config import AdaptationRecipe  # noqa: E402
from monodepth_ros.training.neural.initialization import load_network  # noqa: E402

QUICK_FLAGS = ['--minutes', '0.005', '--device', 'cpu']


def run_adapt(recording, start_path, output_path, *options):
    paths = [str(recording), '--start', str(start_path), '--out', str(output_path)]
    return main(['adapt', *paths, *QUICK_FLAGS, *options])


def load_pipeline(model_path):
    return Pipeline(Settings(model=str(model_path)))


def write_scaled_dataset(directory, model_path, scale_factor, outlier_fraction=0):
    """Write a dataset whose ground truth is the model's depth times `scale_factor`."""
    pipeline = load_pipeline(model_path)
    rng = np.random.default_rng(0)
    for frame in open_dataset(write_rgbd_directory(directory, 10)):
        depth = scale_factor * pipeline.process_frame(frame).depth
        depth = np.where(rng.random(depth.shape) < outlier_fraction, 3 * depth, depth)
        cv2.imwrite(str(directory / f'depth/{frame.name}.png'), (1000 * depth).round().astype('u2'))
    return directory


def test_scale_error_is_corrected_despite_outliers(tiny_model, tmp_path, capsys):
    directory = write_scaled_dataset(tmp_path / 'set', tiny_model, 1 / 1.3, outlier_fraction=0.2)
    assert run_adapt(directory, tiny_model, tmp_path / 'model') == 0
    stdout = capsys.readouterr().out
    assert float(re.search(r'scale factor (\S+)', stdout)[1]) == pytest.approx(1 / 1.3, abs=0.01)
    before, after = map(float, re.search(r'held out.*\nabs_rel +(\S+) +(\S+)', stdout).groups())
    assert after < before - 0.15
    frame = open_dataset(directory)[-1]
    depth_before = load_pipeline(tiny_model).process_frame(frame).depth
    depth_after = load_pipeline(tmp_path / 'model').process_frame(frame).depth
    assert np.median(depth_after / depth_before) == pytest.approx(1 / 1.3, abs=0.03)


def test_killed_adaptation_resumes_from_checkpoint(tiny_model, tmp_path, capsys):
    directory = write_scaled_dataset(tmp_path / 'set', tiny_model, 1 / 1.3)
    model_path = tmp_path / 'out/model'
    command = ['adapt', directory, '--start', tiny_model, '--out', model_path, '--minutes', '0.05']
    with subprocess.Popen([sys.executable, '-m', 'monodepth_ros', *command]) as process:
        while process.poll() is None and not (tmp_path / 'out/model.checkpoint').exists():
            time.sleep(0.02)
        process.kill()
    assert [path.name for path in model_path.parent.iterdir()] == ['model.checkpoint']
    assert run_adapt(directory, tiny_model, model_path) == 0
    assert 'resuming from step' in capsys.readouterr().out


def test_model_without_improvement_is_not_written(tiny_model, tmp_path, capsys):
    directory = write_scaled_dataset(tmp_path / 'set', tiny_model, 1)
    model_path = tmp_path / 'out/model'
    model_path.parent.mkdir()
    model_path.write_text('previous model')
    assert run_adapt(directory, tiny_model, model_path) == 1
    expected = f'the cross-validated error did not improve; {model_path} was not written'
    assert expected in capsys.readouterr().out
    assert [path.read_text() for path in model_path.parent.iterdir()] == ['previous model']


def test_model_that_is_worse_on_the_held_out_end_is_not_written(tiny_model, tmp_path, capsys):
    directory = write_scaled_dataset(tmp_path / 'set', tiny_model, 1 / 1.3)
    unscaled_directory = write_scaled_dataset(tmp_path / 'unscaled', tiny_model, 1)
    for name in ('depth/8.png', 'depth/9.png'):
        (unscaled_directory / name).replace(directory / name)
    assert run_adapt(directory, tiny_model, tmp_path / 'model') == 1
    assert 'the held-out error did not improve' in capsys.readouterr().out
    assert not (tmp_path / 'model').exists()


def test_scale_is_learned_from_images_and_odometry(tiny_model, tmp_path, capsys):
    with open_bag_recorder(tmp_path / 'bag') as record:
        for index in range(14):
            stamp = make.to_stamp_ns(index / 5)
            y = 0.06 * index
            image, _ = render_room(make_pose(0, y), end=2)
            record('/odom', make.build_odometry((0.0, y, 0.0), 0, stamp))
            record('/cam/camera_info', make.build_camera_info(CAMERA, stamp))
            record('/cam/image_raw', make.build_image(image, stamp))
    extrinsics = ['--camera-pose', '0 0 0.8 0 0 0']
    assert run_adapt(tmp_path / 'bag', tiny_model, tmp_path / 'model', *extrinsics) == 0
    assert 'triangulated from poses' in capsys.readouterr().out
    image, depth = render_room(make_pose(0, 1), end=2)
    scale_before, scale_after = (
        np.median(load_pipeline(path).process(image, CAMERA).depth / depth)
        for path in (tiny_model, tmp_path / 'model')
    )
    assert abs(scale_before - 1) > 0.1
    assert abs(scale_after - 1) < 0.1


@pytest.mark.parametrize(
    ('pose', 'message'),
    [('', 'no depth or lidar.*no poses.*monodepth label'), ('0 0 0 0 0 0 1', 'only 0 frames')],
    ids=['no_poses', 'stationary_camera'],
)
def test_recording_without_supervision_is_rejected(tiny_model, tmp_path, capsys, pose, message):
    write_camera(tmp_path / 'camera.yaml', CAMERA)
    for second in range(8):
        write_image(tmp_path / f'{second}.png', render_room(make_pose())[0])
    if pose:
        (tmp_path / 'poses.txt').write_text(''.join(f'{second} {pose}\n' for second in range(8)))
    assert run_adapt(tmp_path, tiny_model, tmp_path / 'model') == 2
    assert re.search(message, capsys.readouterr().err)


@pytest.mark.parametrize(
    ('block_log_scales', 'expected'),
    [
        ([0.5] * 5, 0.495),
        ([0.04] * 5, 0),
        ([0.2, 0.1, 0.05, -0.05, -0.1], 0),
        ([-0.1, -0.1, -0.2, -0.3, -0.3], -0.1375),
        ([], 0),
    ],
    ids=['large', 'within_recording_std', 'within_scene_std', 'twice_scene_std', 'no_depth'],
)
def test_scale_shrinks_by_its_variance_between_scenes(block_log_scales, expected):
    frame_log_scales = np.repeat(block_log_scales, 4).tolist()
    assert fitting.estimate_log_scale(frame_log_scales) == pytest.approx(expected)


@pytest.fixture
def network(tiny_model):
    return load_network(read_model_file(tiny_model)).requires_grad_(False)


def encode_with_log_error(network, directory, log_errors):
    """Return views whose measurements are the prediction minus `log_errors(y)`."""
    encoded_frames = []
    for view, *_ in encode_frames(open_dataset(write_rgbd_directory(directory, 6)).frames, network):
        predicted = view.log_depths + view.compute_log_errors(view.initial_planes)
        log_depths = predicted - log_errors(view.coordinates[:, 1])
        encoded_frames.append([replace(view, log_depths=log_depths)])
    return encoded_frames


def fit_network(network, encoded_frames, directory):
    arguments = AdaptationRecipe(), directory / 'checkpoint', torch.device('cpu')
    return fitting.fit_network(network, encoded_frames, *arguments)


def test_training_stops_at_the_first_validation_without_gain(network, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, 'MAX_STEP_COUNT', 10)
    fitted = fit_network(network, encode_with_log_error(network, tmp_path, lambda _: 0), tmp_path)
    assert fitted.statistics['steps'] == 2
    assert not fitted.is_head_trained


def test_head_learns_an_error_that_all_frames_share(network, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, 'MAX_STEP_COUNT', 10)
    *training, (view,) = encode_with_log_error(network, tmp_path, lambda y: 0.4 * (y - 0.5))
    fitted = fit_network(network, training, tmp_path)
    error_before = compute_metrics(view.initial_planes, view)['abs_rel']
    assert compute_metrics(view.decode(fitted.network), view)['abs_rel'] < 0.9 * error_before


def test_scale_error_of_one_frame_has_no_loss(network, tmp_path):
    (view,), *_ = encode_with_log_error(network, tmp_path, lambda _: 0.3)
    assert compute_loss(view.initial_planes, view, 0).item() == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize('plane_index', [0, 1, 2], ids=['depth', 'error', 'sky'])
def test_change_in_an_unmeasured_region_is_penalized(network, plane_index):
    image, depth = render_room(make_pose())
    depth[: len(depth) // 2] = np.nan
    ((view, *_),) = encode_frames([Frame('a', image, CAMERA, ground_truth=depth)], network)
    planes = view.initial_planes.clone()
    planes[plane_index, : planes.shape[1] // 4] += 1
    increase = compute_loss(planes, view, 0) - compute_loss(view.initial_planes, view, 0)
    assert increase.item() == pytest.approx(0.05, abs=0.005)


def test_ordinal_labels_correct_the_order_and_keep_the_scale(network, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, 'MAX_STEP_COUNT', 20)
    image, _ = render_room(make_pose())
    points = np.array([[[0.25, y], [0.75, y]] for y in np.linspace(0.1, 0.9, 16)])
    frame = Frame('a', image, CAMERA, labels=PointPairs(points, np.ones(16, int)))
    ((view, *_),) = encode_frames([frame], network)
    if compute_metrics(view.initial_planes, view)['label_error'] < 0.5:
        view.pairs[:, 4] *= -1
    fitted = fit_network(network, [[view]] * 3, tmp_path)
    assert fitted.error_after < fitted.error_before
    assert abs((view.decode(fitted.network) - view.initial_planes)[0].mean()) < 0.02
