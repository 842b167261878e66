"""A model file cannot access other files, and a corrupt one raises only MonodepthError."""

import io
import json
import tracemalloc
import zipfile
from dataclasses import asdict, replace
from functools import reduce
from operator import getitem

import numpy as np
import onnx
import pytest
from graph_builders import write_channel_graph
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros import MonodepthError, Pipeline, Settings
from monodepth_ros.cli.info import format_model_card
from monodepth_ros.methods.imported.io_spec import ModelIOSpec
from monodepth_ros.methods.imported.onnx_import import wrap_onnx
from monodepth_ros.methods.model_file import find_model, read_model_file, write_model_file

MAX_PEAK_BYTES = 300e6
CARD_VALUES = [None, -1, 0, 1e99, float('nan'), '', 'x', [], [1], {}, {'a': 1}, True]


@pytest.fixture(scope='module')
def imported_model(tmp_path_factory):
    graph_path = write_channel_graph(tmp_path_factory.mktemp('models') / 'm.onnx')
    return wrap_onnx(graph_path, ModelIOSpec('relative', size='56x56'))


def load_pipeline(path):
    return Pipeline(Settings(model=str(path), device='cpu'))


def make_external(model, name, location):
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField('raw_data')
    return tensor


@pytest.mark.parametrize('is_node_attribute', [False, True])
def test_graph_with_external_data_is_rejected(
    imported_model, tmp_path, monkeypatch, is_node_attribute
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'private').write_bytes(np.float32(2).tobytes())
    model = onnx.load_from_string(imported_model.graphs['any'])
    tensor = make_external(model, 'scale', 'private')
    weights = {}
    if is_node_attribute:
        model.graph.node.insert(0, onnx.helper.make_node('Constant', [], ['scale'], value=tensor))
        model.graph.initializer.remove(tensor)
        weights = {'scale': np.float32(1)}
    graphs = {'any': model.SerializeToString()}
    write_model_file(replace(imported_model, graphs=graphs, weights=weights), tmp_path / 'model')
    with pytest.raises(MonodepthError, match='data outside the model file'):
        load_pipeline(tmp_path / 'model')


def test_import_rejects_external_data_in_another_directory(imported_model, tmp_path):
    (tmp_path / 'private').write_bytes(np.float32(2).tobytes())
    (tmp_path / 'download').mkdir()
    model = onnx.load_from_string(imported_model.graphs['any'])
    make_external(model, 'scale', '../private')
    (tmp_path / 'download/m.onnx').write_bytes(model.SerializeToString())
    with pytest.raises(MonodepthError, match='cannot load the external data'):
        wrap_onnx(tmp_path / 'download/m.onnx', ModelIOSpec('metres'))


@pytest.mark.parametrize('operator', ['EPContext', 'Loop'])
def test_forbidden_operator_is_rejected(imported_model, tmp_path, operator):
    model = onnx.load_from_string(imported_model.graphs['any'])
    model.graph.node.append(onnx.helper.make_node(operator, [], ['more']))
    write_model_file(
        replace(imported_model, graphs={'any': model.SerializeToString()}), tmp_path / 'model'
    )
    with pytest.raises(MonodepthError, match=f'has a {operator} node'):
        load_pipeline(tmp_path / 'model')


def test_pickled_weights_are_rejected(imported_model, tmp_path):
    write_model_file(imported_model, tmp_path / 'model')
    np.save(pickled := io.BytesIO(), np.array([{}], object))
    with zipfile.ZipFile(tmp_path / 'model', 'a') as archive:
        archive.writestr('weights/extra.npy', pickled.getvalue())
    with pytest.raises(MonodepthError, match='allow_pickle'):
        load_pipeline(tmp_path / 'model')


def try_loading(path):
    """Return whether the model loads. Any exception but MonodepthError fails the test."""
    tracemalloc.start()
    try:
        format_model_card(read_model_file(path).card)
        load_pipeline(path)
    except MonodepthError:
        return False
    finally:
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak_bytes < MAX_PEAK_BYTES
    return True


def run_fuzzer(path, write_mutant, mutations):
    """Require both outcomes, so that a loader that rejects or accepts everything fails."""
    outcomes = set()

    @given(mutations)
    def load_mutant(mutation):
        write_mutant(*mutation)
        outcomes.add(try_loading(path))

    load_mutant()
    assert outcomes == {True, False}


def test_mutated_file_loads_or_raises_monodepth_error(tmp_path):
    original = find_model('rankboost').read_bytes()

    def write_mutant(start, length, insertion):
        (tmp_path / 'model').write_bytes(original[:start] + insertion + original[start + length :])

    mutations = st.tuples(st.integers(0, len(original)), st.integers(0, 8), st.binary(max_size=8))
    run_fuzzer(tmp_path / 'model', write_mutant, mutations)


def test_mutated_graph_loads_or_raises_monodepth_error(tmp_path, imported_model):
    original = imported_model.graphs['any']

    def write_mutant(start, patch):
        graph = original[:start] + patch + original[start + len(patch) :]
        write_model_file(replace(imported_model, graphs={'any': graph}), tmp_path / 'model')

    mutations = st.tuples(st.integers(0, len(original)), st.binary(max_size=3))
    run_fuzzer(tmp_path / 'model', write_mutant, mutations)


def list_key_paths(mapping, depth):
    for key, value in mapping.items():
        yield (key,)
        if isinstance(value, dict) and depth:
            yield from ((key, *rest) for rest in list_key_paths(value, depth - 1))


@pytest.mark.parametrize('is_imported', [True, False])
def test_mutated_card_loads_or_raises_monodepth_error(tmp_path, imported_model, is_imported):
    model_file = imported_model if is_imported else read_model_file(find_model('rankboost'))

    def write_mutant(key_path, value):
        card = asdict(model_file.card)
        reduce(getitem, key_path[:-1], card)[key_path[-1]] = value
        with zipfile.ZipFile(tmp_path / 'model', 'w') as archive:
            archive.writestr('card.json', json.dumps(card))
            for name, graph in model_file.graphs.items():
                archive.writestr(f'graphs/{name}.onnx', graph)

    key_paths = st.sampled_from(list(list_key_paths(asdict(model_file.card), 2)))
    run_fuzzer(tmp_path / 'model', write_mutant, st.tuples(key_paths, st.sampled_from(CARD_VALUES)))
