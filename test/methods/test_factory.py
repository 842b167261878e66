import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from builders import VGA_CAMERA

from monodepth_ros import MonodepthError, Pipeline, Settings
from monodepth_ros.methods.base import DepthType
from monodepth_ros.methods.factory import create_method
from monodepth_ros.methods.model_file import find_model, read_model_file, write_model_file


@pytest.fixture(scope='module')
def neural_model():
    return read_model_file(find_model('neural'))


def load_pipeline(path):
    return Pipeline(Settings(model=str(path), device='cpu'))


@pytest.mark.parametrize(
    ('log_depth', 'message'), [(-np.inf, 'one value'), (np.nan, 'no finite'), (np.inf, 'no finite')]
)
def test_constant_or_nan_model_is_rejected_at_load(neural_model, tmp_path, log_depth, message):
    weights = neural_model.weights | {
        'head.read_out.0.bias': np.repeat(np.float32([log_depth, 0, -99]), 4)
    }
    write_model_file(replace(neural_model, weights=weights), tmp_path / 'broken')
    with pytest.raises(MonodepthError, match=f'cannot load .*broken: .*{message}'):
        load_pipeline(tmp_path / 'broken')


def test_missing_onnxruntime_error_names_interpreter(monkeypatch):
    monkeypatch.setitem(sys.modules, 'onnxruntime', None)
    with pytest.raises(MonodepthError, match='cannot import onnxruntime') as error:
        Pipeline()
    assert sys.executable in str(error.value)


@pytest.mark.parametrize(
    ('content', 'message'),
    [
        (find_model('neural').read_bytes()[:5000], 'truncated'),
        (b'version https://git-lfs.github.com/spec/v1\noid sha256:00\n', 'Git LFS pointer'),
        (b'\x08\x09 an ONNX file', 'not a monodepth model'),
    ],
    ids=['truncated', 'lfs', 'other'],
)
def test_invalid_model_file_is_diagnosed(tmp_path, content, message):
    (tmp_path / 'model').write_bytes(content)
    with pytest.raises(MonodepthError, match=message):
        load_pipeline(tmp_path / 'model')


def test_newer_model_format_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / 'model', 'w') as archive:
        archive.writestr('card.json', '{"format_version": 3, "novelty": true}')
    with pytest.raises(MonodepthError, match='newer format 3'):
        load_pipeline(tmp_path / 'model')


def test_misspelled_model_name_gets_suggestion():
    with pytest.raises(MonodepthError, match="bundled model; did you mean 'neural'"):
        load_pipeline('nural')


def test_output_resolution_increases_with_preset(sample_image):
    results = [
        Pipeline(Settings(preset=p)).process(sample_image, VGA_CAMERA)
        for p in ('fast', 'balanced', 'accurate')
    ]
    fast, balanced, accurate = (result.estimate.relative_error.size for result in results)
    assert fast < balanced < accurate


@pytest.mark.parametrize(
    ('settings', 'expected_method'),
    [
        ({}, 'neural'),
        ({'method': 'exemplar'}, 'exemplar'),
        ({'model': 'exemplar'}, 'exemplar'),
        ({'model': 'style_transfer'}, 'style_transfer'),
        ({'model': str(find_model('rankboost_trees'))}, 'rankboost'),
        ({'model': 'rankboost_trees', 'method': 'rankboost'}, 'rankboost'),
    ],
)
def test_model_card_selects_the_method(settings, expected_method):
    assert Pipeline(Settings(**settings)).method.name == expected_method


@pytest.mark.parametrize(
    ('meaning', 'expected_type', 'expected_is_metric'),
    [('metres', DepthType.METRIC, True), ('ordinal', DepthType.ORDINAL, False)],
)
def test_model_card_sets_depth_type(
    neural_model, sample_image, meaning, expected_type, expected_is_metric
):
    card = replace(neural_model.card, output=neural_model.card.output | {'meaning': meaning})
    method = create_method(replace(neural_model, card=card), Settings(device='cpu', preset='fast'))
    estimate = method.estimate(sample_image, VGA_CAMERA)
    assert estimate.depth_type is expected_type
    assert estimate.is_metric is expected_is_metric


def test_default_method_allows_a_later_change_of_model():
    settings = replace(Pipeline(Settings(model='rankboost')).settings, model='exemplar')
    assert Pipeline(settings).method.name == 'exemplar'


def test_explicit_method_that_contradicts_the_card_is_rejected():
    with pytest.raises(MonodepthError, match='card has method=exemplar, but method=neural is set'):
        Pipeline(Settings(method='neural', model='exemplar'))


def test_card_with_an_unknown_method_is_rejected(tmp_path):
    model_file = read_model_file(find_model('rankboost'))
    write_model_file(
        replace(model_file, card=replace(model_file.card, method='sonar')), tmp_path / 'm'
    )
    with pytest.raises(MonodepthError, match="unknown method 'sonar'"):
        load_pipeline(tmp_path / 'm')
