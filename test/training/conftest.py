from importlib.util import find_spec

import pytest
from builders import write_rgbd_directory
from training_builders import create_train_command

from monodepth_ros.cli.main import main


@pytest.fixture(scope='session', autouse=bool(find_spec('torch')))
def trace_each_architecture_once():
    """Tracing is slow, and a graph holds no weights. Every export still checks its own parity."""
    from monodepth_ros.training.neural import export

    trace_graph = export._export_graph
    graphs = {}

    def trace_with_cache(network, weights):
        shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
        targets = {getattr(module, 'target', '') for module in network.modules()}
        key = repr((network, shapes, sorted(targets)))
        if key not in graphs:
            graphs[key] = trace_graph(network, weights)
        return graphs[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export, '_export_graph', trace_with_cache)
        yield


@pytest.fixture(scope='session')
def sparse_dataset(tmp_path_factory):
    directory = write_rgbd_directory(
        tmp_path_factory.mktemp('sparse'), count=10, valid_fraction=0.05
    )
    empty = write_rgbd_directory(tmp_path_factory.mktemp('empty'), count=1, valid_fraction=0)
    (empty / 'depth/0.png').replace(directory / 'depth/0.png')
    return directory


@pytest.fixture(scope='session')
def tiny_model(sparse_dataset, tmp_path_factory):
    model_path = tmp_path_factory.mktemp('model') / 'tiny.depthmodel'
    assert main(create_train_command(sparse_dataset, model_path, '--steps', '80')) == 0
    return model_path
