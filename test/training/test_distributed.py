import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from training_builders import create_train_command

from monodepth_ros.methods.model_file import read_model_file

torch = pytest.importorskip('torch')


def run_two_processes(*arguments):
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, '-m', 'torch.distributed.run', '--nproc-per-node=2']
    rendezvous = ['--master-addr=127.0.0.1', f'--master-port={port}']
    environment = os.environ | {'GLOO_SOCKET_IFNAME': 'lo'}
    subprocess.run([*torchrun, *rendezvous, *arguments], env=environment, check=True, timeout=240)


def test_two_processes_train_within_time_budget(sparse_dataset, tmp_path):
    command = create_train_command(sparse_dataset, tmp_path / 'model')
    run_two_processes('-m', 'monodepth_ros', *command, '--steps', '100000', '--minutes', '0.02')
    training = read_model_file(tmp_path / 'model').card.training
    assert training['processes'] == 2
    assert 0 < training['steps'] < 100000


def test_ranks_with_different_batches_apply_equal_updates(tmp_path):
    run_two_processes(Path(__file__).with_name('ddp_worker.py'), tmp_path)
    updates, other_updates = (torch.load(tmp_path / f'rank{rank}.pt') for rank in (0, 1))
    assert len(updates) == 3
    for update, other_update in zip(updates, other_updates, strict=True):
        assert update.any()
        assert torch.equal(update, other_update)
