"""Ctrl-C in the training commands, and their status lines after the last step."""

import re
import signal

import numpy as np
import pytest
from training_builders import create_train_command

from monodepth_ros.cli.main import main
from monodepth_ros.methods.model_file import read_model_file

pytest.importorskip('torch')

from monodepth_ros.training.adaptation import head_module
from monodepth_ros.training.neural import depth_module, packaging
from monodepth_ros.training.rankboost import train as rankboost_train


@pytest.fixture
def interrupt_call(monkeypatch):
    """Raise a real SIGINT at the start of one call of `module.function_name`."""

    def patch(module, function_name, call_number=1):
        function = getattr(module, function_name)
        calls = []

        def wrapper(*arguments, **options):
            calls.append(None)
            if len(calls) == call_number:
                signal.raise_signal(signal.SIGINT)
            return function(*arguments, **options)

        monkeypatch.setattr(module, function_name, wrapper)

    # A shell starts background jobs with SIGINT ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield patch
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture(scope='module')
def uninterrupted_model(sparse_dataset, tmp_path_factory):
    model_path = tmp_path_factory.mktemp('uninterrupted') / 'model'
    assert main(create_train_command(sparse_dataset, model_path, '--steps', '5')) == 0
    return read_model_file(model_path)


@pytest.mark.parametrize(
    ('module', 'function_name', 'call_number', 'expected_step'),
    [
        (depth_module, 'update_ema', 3, 3),
        (packaging, 'compute_mean_metrics', 5, 5),
        (packaging, 'export_network', 1, 5),
    ],
    ids=['optimizer_step', 'last_validation', 'export'],
)
def test_interrupted_training_names_its_checkpoint_and_resumes_to_the_same_weights(
    module,
    function_name,
    call_number,
    expected_step,
    interrupt_call,
    uninterrupted_model,
    sparse_dataset,
    tmp_path,
    capsys,
):
    interrupt_call(module, function_name, call_number)
    command = create_train_command(sparse_dataset, tmp_path / 'model', '--steps', '5')
    assert main(command) == 130
    assert f'same command to resume from {tmp_path}/model.checkpoint\n' in capsys.readouterr().err
    assert main(command) == 0
    assert f'resuming from step {expected_step}\n' in capsys.readouterr().out
    np.testing.assert_equal(
        read_model_file(tmp_path / 'model').weights, uninterrupted_model.weights
    )


def test_interrupted_adapt_names_its_checkpoint(
    interrupt_call, sparse_dataset, tiny_model, tmp_path, capsys
):
    interrupt_call(head_module, 'update_ema')
    command = ['adapt', str(sparse_dataset), '--start', str(tiny_model)]
    assert main([*command, '--out', str(tmp_path / 'model')]) == 130
    assert f'resume from {tmp_path}/model.checkpoint\n' in capsys.readouterr().err


def test_interrupt_without_a_checkpoint_reports_a_restart(
    interrupt_call, sparse_dataset, tmp_path, capsys
):
    interrupt_call(rankboost_train, 'collect_ranking_data')
    command = ['train', 'rankboost', str(sparse_dataset), '--out', str(tmp_path / 'model')]
    assert main(command) == 130
    assert 'interrupted; no checkpoint exists' in capsys.readouterr().err


def test_stages_after_the_last_step_are_reported_in_order(sparse_dataset, tmp_path, capsys):
    assert main(create_train_command(sparse_dataset, tmp_path / 'model', '--steps', '5')) == 0
    expected = r'step 5: validating.*exporting.*checking the parity.*scoring validation.*accurate'
    assert re.search(expected, capsys.readouterr().err, re.DOTALL)
