import json
import subprocess
import sys
import time

import numpy as np
import pytest
from builders import write_blob_directory
from training_builders import create_train_command, write_bag

from monodepth_ros import FieldOfView, Pipeline, Settings, read_image
from monodepth_ros.cli.main import main
from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.datasets.labels import attach_labels
from monodepth_ros.errors import ModelError
from monodepth_ros.evaluation.accumulators import compute_mean_metrics
from monodepth_ros.methods.model_file import read_model_file

torch = pytest.importorskip('torch')

from monodepth_ros.training.neural import backbone, export, network, packaging  # noqa: E402


def load_pipeline(model_path):
    return Pipeline(Settings(model=str(model_path)))


def read_validation_metrics(model_path):
    return read_model_file(model_path).card.scores['validation']['balanced']


def create_tiny_network():
    return network.DepthNetwork(backbone.ARCHITECTURES['none'])


def test_model_trains_on_sparse_depth_with_one_empty_frame(tiny_model):
    assert read_validation_metrics(tiny_model)['abs_rel'] < 0.25
    assert read_model_file(tiny_model).card.training['data'][0]['images'] == 9


def test_exported_graphs_match_network(tiny_model):
    assert max(read_model_file(tiny_model).card.training['export_parity'].values()) < 0.02


def test_checkpoint_is_deleted_after_training(tiny_model):
    assert [path.name for path in tiny_model.parent.iterdir()] == [tiny_model.name]


def test_model_file_contains_no_local_paths(tiny_model):
    assert b'site-packages' not in tiny_model.read_bytes()
    assert str(tiny_model.parents[1]).encode() not in tiny_model.read_bytes()


def test_killed_run_resumes_to_same_weights(sparse_dataset, tiny_model, tmp_path, capsys):
    options = ['--steps', '80', '--checkpoint-seconds', '0.3']
    command = create_train_command(sparse_dataset, tmp_path / 'model', *options)
    with subprocess.Popen([sys.executable, '-m', 'monodepth_ros', *command]) as process:
        while process.poll() is None and not (tmp_path / 'model.checkpoint').exists():
            time.sleep(0.02)
        process.kill()
    assert main([*command, '--seed', '1']) == 2
    assert 'seed was 0 and is now 1' in capsys.readouterr().err
    assert main(command) == 0
    assert 'resuming from step' in capsys.readouterr().out
    expected = read_model_file(tiny_model).weights
    np.testing.assert_equal(read_model_file(tmp_path / 'model').weights, expected)


def test_degrading_run_keeps_initial_weights(sparse_dataset, tiny_model, tmp_path):
    options = ['--start', tiny_model, '--steps', '3', '--head-rate', '0.3']
    assert main(create_train_command(sparse_dataset, tmp_path / 'model', *options)) == 0
    assert read_model_file(tmp_path / 'model').card.training['kept step'] == 0
    expected = pytest.approx(read_validation_metrics(tiny_model)['abs_rel'], abs=0.002)
    assert read_validation_metrics(tmp_path / 'model')['abs_rel'] == expected


def test_gain_scales_predicted_depth(sparse_dataset, tiny_model, tmp_path, sample_image):
    options = ['--start', tiny_model, '--steps', '1', '--head-rate', '0', '--gain', '1.2']
    assert main(create_train_command(sparse_dataset, tmp_path / 'model', *options)) == 0
    before, after = (
        load_pipeline(path).process(sample_image, FieldOfView(60)).depth
        for path in (tiny_model, tmp_path / 'model')
    )
    assert np.median(after / before) == pytest.approx(1.2, abs=0.01)


@pytest.mark.skipif(torch.cuda.is_available(), reason='needs a machine with no GPU')
def test_unavailable_cuda_device_is_rejected(sparse_dataset, tmp_path, capsys):
    assert main(create_train_command(sparse_dataset, tmp_path / 'model', '--device', 'cuda')) == 2
    assert '0 CUDA devices' in capsys.readouterr().err


def test_bag_trains_with_cue_weights(sparse_dataset, tiny_model, tmp_path):
    bag = write_bag(tmp_path / 'run', sparse_dataset)
    weights = {'texture': 0, 'intensity': 0, 'saturation': 3, 'hue': 1}
    (tmp_path / 'cues.json').write_text(json.dumps({'weights': weights}))
    options = ['--start', tiny_model, '--steps', '4', '--cues', tmp_path, '--cue-share', '1']
    assert main(create_train_command(bag, tmp_path / 'model', *options)) == 0
    training = read_model_file(tmp_path / 'model').card.training
    assert training['data'] == [{'name': 'run', 'images': 9}]
    assert training['recipe']['cues'] == {cue: weight / 4 for cue, weight in weights.items()}
    assert read_validation_metrics(tmp_path / 'model')['abs_rel'] < 0.25


def test_ordinal_labels_alone_train_ordinal_model(tmp_path):
    directory, labels = write_blob_directory(tmp_path / 'set', 30, bright_order='farther')
    options = ['--labels', labels, '--steps', '60', '--holdout', '0.3']
    assert main(create_train_command(directory, tmp_path / 'model', *options)) == 0
    assert read_validation_metrics(tmp_path / 'model')['label_error'] < 0.15
    image = read_image(directory / '0.png')
    assert not load_pipeline(tmp_path / 'model').process(image, FieldOfView(60)).metric


def test_ordinal_labels_correct_metric_model_without_scale_drift(tiny_model, tmp_path):
    directory, labels = write_blob_directory(tmp_path / 'set', 30, bright_order='farther')
    options = ['--labels', labels, '--start', tiny_model, '--steps', '60', '--holdout', '0']
    assert main(create_train_command(directory, tmp_path / 'model', *options, '--fov', '60')) == 0
    (dataset,) = attach_labels([open_dataset(directory)], [labels])
    pipelines = [load_pipeline(tiny_model), load_pipeline(tmp_path / 'model')]
    error_before, error_after = (
        compute_mean_metrics(pipeline, [dataset])['label_error'] for pipeline in pipelines
    )
    assert error_after < error_before - 0.3
    images = [frame.load_image() for frame in dataset]
    log_depth_before, log_depth_after = (
        np.log([pipeline.process(image, FieldOfView(60)).depth for image in images]).mean()
        for pipeline in pipelines
    )
    # Without pseudo-labels, the mean log depth drifts by 0.4.
    assert log_depth_after == pytest.approx(log_depth_before, abs=0.1)


def test_parity_check_detects_differing_export(sparse_dataset, tiny_model):
    model_file = read_model_file(tiny_model)
    modified = create_tiny_network()
    export.restore_weights(modified, model_file.weights)
    modified.head.read_out[0].bias.data += 0.1
    with pytest.raises(ModelError, match='differs from the network'):
        packaging.check_parity(modified, model_file, open_dataset(sparse_dataset).frames)


def test_updates_below_half_quantization_step_survive_export(tiny_model):
    weights = read_model_file(tiny_model).weights
    restored = create_tiny_network()
    export.restore_weights(restored, weights)
    name = 'encoder.blocks.0.expand'
    layer = restored.get_submodule(name)
    codes = weights[f'{name}.codes']
    assert np.array_equal(export.Int8Linear(layer, 'cpu').codes, codes)
    update = 0.2 * weights[f'{name}.step'] * (abs(codes) < export.WEIGHT_LIMIT)
    layer.weight.data += torch.tensor(update.T)
    code_changes = export.Int8Linear(layer, 'cpu').codes.numpy() - codes
    assert code_changes.mean() == pytest.approx(0.2, abs=0.03)


def test_model_without_sky_channel_restores_with_finite_depth(tiny_model):
    weights = read_model_file(tiny_model).weights
    two_channel_head = {name: array[:8] for name, array in weights.items() if 'read_out' in name}
    image = torch.randint(256, (1, 28, 42, 3), dtype=torch.uint8)
    outputs = []
    for stored_weights in (weights, weights | two_channel_head):
        torch.manual_seed(0)
        restored = create_tiny_network()
        export.restore_weights(restored, stored_weights)
        outputs.append(restored(image, torch.tensor([40.0])))
    assert torch.equal(*outputs)
    assert outputs[1].isfinite().all()
