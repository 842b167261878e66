import json
import zipfile
import zlib
from dataclasses import replace

import numpy as np
import pytest
from builders import VGA_CAMERA
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros import MonodepthError, Pipeline, Settings
from monodepth_ros.methods.exemplar import compute_superpixels, refine_with_superpixels
from monodepth_ros.methods.model_file import (
    ModelCard,
    ModelFile,
    find_model,
    read_model_file,
    write_model_file,
)


@pytest.fixture(scope='module')
def exemplar():
    return Pipeline(Settings(method='exemplar'))


def test_depth_is_proportional_to_focal_length(exemplar, sample_image):
    zoomed_camera = replace(VGA_CAMERA, fx=2 * VGA_CAMERA.fx, fy=2 * VGA_CAMERA.fy)
    near, far = (exemplar.process(sample_image, camera) for camera in (VGA_CAMERA, zoomed_camera))
    assert np.allclose(far.depth, 2 * near.depth, rtol=1e-3)
    assert len(near.cloud) > 0.3 * near.estimate.depth.size


def test_depth_is_not_metric_without_intrinsics(exemplar, sample_image):
    assert not exemplar.process(sample_image).metric


@pytest.mark.parametrize('shape', [(480, 200), (120, 640), (24, 32)])
def test_depth_map_keeps_image_aspect_ratio(exemplar, sample_image, shape):
    image = np.ascontiguousarray(sample_image[: shape[0], -shape[1] :])
    depth = exemplar.method.estimate(image, None).depth
    assert depth.shape[1] / depth.shape[0] == pytest.approx(shape[1] / shape[0], rel=0.02)
    assert (depth > 0).all()


@given(st.integers(1, 130), st.integers(1, 130))
def test_superpixels_label_every_pixel(sample_image, width, height):
    labels = compute_superpixels(np.ascontiguousarray(sample_image[::3, ::3][:height, :width]))
    assert labels.shape == (height, width)
    assert labels.min() >= 1


def test_refinement_sharpens_depth_step_at_image_edge():
    image = np.full((96, 128, 3), 40, np.uint8)
    image[:, 62:] = 220
    coarse = np.tile(np.linspace(-3, 7, 128, dtype=np.float32).clip(1, 3), (96, 1))
    refined = refine_with_superpixels(coarse, image)
    assert (refined[:, 63] - refined[:, 60]).mean() > 1.5 * (coarse[0, 63] - coarse[0, 60])
    assert np.allclose(refined[:, :30], 1)


def test_exemplar_model_declares_its_base_model():
    assert read_model_file(find_model('exemplar')).base_model == 'neural'


def test_shared_weights_round_trip(tmp_path):
    original = read_model_file(find_model('exemplar'))
    write_model_file(original, tmp_path / 'model', base_model='neural')
    with zipfile.ZipFile(tmp_path / 'model') as archive:
        assert 'weights/encoder.positions.npy' not in archive.namelist()
    np.testing.assert_equal(read_model_file(tmp_path / 'model').weights, original.weights)


def test_older_base_model_is_read_from_same_directory(tmp_path):
    weight = np.float32([1, 2, 3])
    card = ModelCard('neural', {}, {})
    write_model_file(ModelFile(card, {}, {'old': weight}), tmp_path / 'neural.depthmodel')
    write_model_file(ModelFile(card, {}, {}), tmp_path / 'model')
    dependency = {'from': 'neural', 'crc32': {'old': zlib.crc32(weight.tobytes())}}
    with zipfile.ZipFile(tmp_path / 'model', 'a') as archive:
        archive.writestr('borrowed.json', json.dumps(dependency))
    np.testing.assert_equal(read_model_file(tmp_path / 'model').weights, {'old': weight})


def test_model_is_written_self_contained_by_default(tmp_path):
    bundled = read_model_file(find_model('exemplar'))
    write_model_file(bundled, tmp_path / 'model')
    with zipfile.ZipFile(tmp_path / 'model') as archive:
        assert 'borrowed.json' not in archive.namelist()
        assert sum(name.endswith('.npy') for name in archive.namelist()) == len(bundled.weights)


@pytest.mark.parametrize('mismatch', ['checksum', 'path'])
def test_base_model_must_be_bundled_with_matching_checksums(tmp_path, mismatch):
    with zipfile.ZipFile(find_model('exemplar')) as bundled:
        card = bundled.read('card.json')
        dependency = json.loads(bundled.read('borrowed.json'))
    if mismatch == 'path':
        dependency['from'] = str(find_model('neural'))
    else:
        dependency['crc32']['encoder.positions'] += 1
    with zipfile.ZipFile(tmp_path / 'model', 'w') as archive:
        archive.writestr('card.json', card)
        archive.writestr('borrowed.json', json.dumps(dependency))
    with pytest.raises(MonodepthError, match='of another release'):
        read_model_file(tmp_path / 'model')
