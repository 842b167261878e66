"""DataLoader worker processes and corrupt input files, through each training command."""

import shutil

import pytest
from builders import TINY_TRAINING_FLAGS, write_blob_directory, write_rgbd_directory
from training_builders import write_bag

from monodepth_ros.cli.main import main
from monodepth_ros.methods.model_file import read_model_file

torch = pytest.importorskip('torch')

from monodepth_ros.training import trainer  # noqa: E402


class WorkerBatchChecked(Exception):
    """Ends a command before its export."""


@pytest.fixture
def compare_worker_batches(monkeypatch):
    """Run a command, and compare each stage's first batch from a worker with the in-process one.

    Training uses workers only on a GPU. forkserver, Python 3.14's default, pickles the dataset.
    """

    def compare(command, stage_count=1):
        matches = []

        def create_loader(dataset, **options):
            options |= {'num_workers': 1, 'multiprocessing_context': 'forkserver', 'sampler': [0]}
            (batch,) = torch.utils.data.DataLoader(dataset, **options)
            pairs = zip(batch, dataset[0], strict=True)
            matches.append(all(torch.equal(a.nan_to_num(), b.nan_to_num()) for a, b in pairs))
            if len(matches) == stage_count:
                raise WorkerBatchChecked
            return [batch]

        monkeypatch.setattr(trainer, 'DataLoader', create_loader)
        with pytest.raises(WorkerBatchChecked):
            main([str(argument) for argument in command])
        return matches

    return compare


def write_renders(directory):
    (write_rgbd_directory(directory) / 'rendering.yaml').touch()
    return directory


def test_style_transfer_datasets_load_in_a_worker(compare_worker_batches, tiny_model, tmp_path):
    renders = write_renders(tmp_path / 'renders')
    command = ['train', 'style_transfer', renders, write_bag(tmp_path / 'bag', renders)]
    options = ['--start', tiny_model, '--out', tmp_path / 'model', '--device', 'cpu']
    assert compare_worker_batches([*command, *options], stage_count=2) == [True, True]


def test_neural_dataset_loads_in_a_worker(compare_worker_batches, sparse_dataset, tmp_path):
    images, labels = write_blob_directory(tmp_path / 'blobs', 4, bright_order='farther')
    inputs = [
        sparse_dataset,
        write_bag(tmp_path / 'bag', sparse_dataset),
        images,
        '--labels',
        labels,
    ]
    command = ['train', 'neural', *inputs, '--out', tmp_path / 'model', *TINY_TRAINING_FLAGS]
    assert compare_worker_batches(command) == [True]


def write_corrupt_dataset(directory):
    """Ten frames, of which the first has a truncated image and the last a truncated depth file."""
    write_rgbd_directory(directory, count=10)
    for path in (directory / 'rgb/0.png', directory / 'depth/9.png'):
        path.write_bytes(path.read_bytes()[:100])
    return directory


@pytest.mark.parametrize('method', ['neural', 'style_transfer', 'exemplar', 'rankboost'])
def test_train_skips_and_counts_corrupt_files(method, tiny_model, tmp_path, capsys):
    data, validation, scored, real = (
        write_corrupt_dataset(tmp_path / name) for name in ('data', 'validation', 'scored', 'real')
    )
    (data / 'rendering.yaml').touch()
    trainer_options = ['--validation', validation, '--start', tiny_model, '--steps', '1']
    options = {
        'neural': trainer_options,
        'style_transfer': [real, *trainer_options, '--depth-steps', '1'],
        'exemplar': ['--encoder', 'none', '--views', '2'],
        'rankboost': ['--rounds', '3'],
    }[method]
    command = ['train', method, data, *options, '--score', scored, '--out', tmp_path / 'model']
    assert main([str(argument) for argument in command]) == 0
    stderr = capsys.readouterr().err
    assert read_model_file(tmp_path / 'model').card.training['data'][0]['images'] == 8
    assert f'cannot read {data}/depth/9.png' in stderr
    assert 'data: skipped 2 of 10 frames' in stderr
    assert 'scoring scored: 8 frames' in stderr
    assert ('validation: skipped 2 of 10 frames' in stderr) == (validation in options)
    assert ('real: skipped 1 of 10 frames' in stderr) == (real in options)


def test_adapt_skips_and_counts_corrupt_files(tiny_model, tmp_path, capsys):
    data = write_corrupt_dataset(tmp_path / 'data')
    command = ['adapt', data, '--start', tiny_model, '--out', tmp_path / 'model']
    assert main([*map(str, command), '--minutes', '0.005', '--depth-scale', '500']) == 0
    assert 'data: skipped 2 of 10 frames' in capsys.readouterr().err
    assert read_model_file(tmp_path / 'model').card.training['data'][0]['images'] == 7


def test_score_directory_without_a_readable_frame_is_rejected_before_training(
    sparse_dataset, tmp_path, capsys
):
    scored = shutil.copytree(sparse_dataset, tmp_path / 'scored')
    for path in scored.glob('rgb/*'):
        path.write_text('not an image')
    command = ['train', 'neural', sparse_dataset, '--score', scored, '--out', tmp_path / 'model']
    assert main([*map(str, command), *TINY_TRAINING_FLAGS]) == 2
    assert f'no frame is usable: cannot read {scored}' in capsys.readouterr().err
    assert not (tmp_path / 'model.checkpoint').exists()
