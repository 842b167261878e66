import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from builders import VGA_CAMERA, compute_plane_depth
from graph_builders import write_channel_graph

from monodepth_ros import Camera, MonodepthError, Pipeline, Sensors, Settings
from monodepth_ros.cli.main import main
from monodepth_ros.image_proc.normalization import IMAGENET_MEAN, IMAGENET_STD
from monodepth_ros.methods.base import DepthType
from monodepth_ros.methods.imported.registry import MODEL_REGISTRY
from monodepth_ros.methods.model_file import read_model_file, write_model_file

NO_NORMALIZATION = 'mean: 0\nstd: 1\n'
CAMERA = Camera.from_focal_length(640, 480, 600)


def load_onnx(graph, description):
    graph.with_suffix('.yaml').write_text(description)
    return Pipeline(Settings(model=str(graph), device='cpu'))


def import_model(graph, *flags):
    output_path = graph.with_suffix('.depthmodel')
    assert main(['import', str(graph), '--out', str(output_path), *flags]) == 0
    return Pipeline(Settings(model=str(output_path), device='cpu'))


@pytest.fixture
def scene():
    """Red is 100 on the left and 200 on the right, and green marks the top quarter."""
    image = np.zeros((480, 640, 3), np.uint8)
    image[..., 0] = np.repeat([100, 200], 320)
    image[:120, :, 1] = 255
    image[..., 2] = np.random.default_rng(0).integers(0, 256, (12, 16)).repeat(40, 0).repeat(40, 1)
    return image


def sample_left_and_right(depth):
    assert np.ptp(depth[130:, :310]) < 1e-4 * depth[300, 0], 'padding or an offset in the output'
    return depth[300, 5], depth[300, 635]


def test_focal_normalized_depth_uses_resized_focal_length(tmp_path, scene):
    description = f'{NO_NORMALIZATION}meaning: focal_normalised\ncanonical_focal: 300\n'
    pipeline = load_onnx(
        write_channel_graph(tmp_path / 'm.onnx', (1, 3, 240, 320), 0.01), description
    )
    assert sample_left_and_right(pipeline.process(scene, CAMERA).depth) == pytest.approx((1.0, 2.0))
    assert not pipeline.process(scene).metric


@pytest.mark.parametrize(
    ('shape', 'dtype', 'extra_yaml'),
    [
        ((1, 3, 'h', 'w'), onnx.TensorProto.FLOAT, 'fit: cover'),
        ((1, 3, 280, 504), onnx.TensorProto.FLOAT16, ''),
        ((1, 1, 3, 300, 200), onnx.TensorProto.FLOAT, 'fit: pad'),
        (('n', 256, 256, 3), onnx.TensorProto.UINT8, 'fit: stretch'),
        ((3, 'h', 'w'), onnx.TensorProto.FLOAT, 'fit: pad\nsize: 1064x616'),
    ],
)
def test_every_layout_and_fit_gives_the_same_depth(tmp_path, scene, shape, dtype, extra_yaml):
    graph = write_channel_graph(tmp_path / 'm.onnx', shape, 0.01, dtype=dtype)
    depth = (
        load_onnx(graph, f'{NO_NORMALIZATION}meaning: metres\n{extra_yaml}')
        .process(scene, CAMERA)
        .depth
    )
    assert sample_left_and_right(depth) == pytest.approx((1.0, 2.0))


def test_input_follows_channel_order_mean_and_std(tmp_path, scene):
    description = 'meaning: metres\nchannels: bgr\nmean: [50, 0, 0]\nstd: [25, 1, 1]\n'
    pipeline = load_onnx(write_channel_graph(tmp_path / 'm.onnx'), description)
    assert sample_left_and_right(
        pipeline.process(scene[..., ::-1].copy(), CAMERA).depth
    ) == pytest.approx((2, 6))


def test_relative_model_is_metric_only_with_anchor(tmp_path, scene):
    ground_truth = compute_plane_depth(VGA_CAMERA, (0.1, 0.5, 0.85), 2.0)
    scene[..., 0] = 100 * (2 / ground_truth + 0.3)
    pipeline = import_model(
        write_channel_graph(tmp_path / 'm.onnx', offset=-2), '--meaning', 'relative'
    )
    unanchored = pipeline.process(scene, VGA_CAMERA)
    assert not unanchored.metric
    assert unanchored.ranking[-1, -1] == 1
    assert 'relative' in unanchored.non_metric_reason
    v, u = np.mgrid[20:480:40, 20:640:40].reshape(2, -1)
    points = np.stack(VGA_CAMERA.unproject(u, v, ground_truth[v, u]))
    anchored = pipeline.process(scene, VGA_CAMERA, sensors=Sensors(0, ranges=lambda: points))
    assert np.allclose(anchored.depth, ground_truth, rtol=0.03)


def normalize_red(red):
    return (red - IMAGENET_MEAN[0]) / IMAGENET_STD[0]


def test_depth_anything_3_spec_scales_by_mean_focal_and_masks_sky(tmp_path, scene):
    graph = write_channel_graph(tmp_path / 'm.onnx', (1, 3, 280, 504), offset=3, sky=True)
    depth = (
        import_model(graph, '--description', 'depth_anything_3_metric').process(scene, CAMERA).depth
    )
    expected = (normalize_red(np.array([100, 200])) + 3) * 600 * (504 / 640 + 280 / 480) / 2 / 300
    assert sample_left_and_right(depth) == pytest.approx(expected, rel=0.002)
    assert np.isposinf(depth[:115]).all()


def capture_network_input(method, image):
    tensors = []

    def run_network(tensor):
        tensors.append(tensor)
        return method.network(tensor)

    replace(method, network=run_network).estimate(image, None)
    return tensors[0]


@pytest.mark.parametrize(
    ('name', 'graph_size', 'image_size', 'expected_size'),
    [
        ('depth_anything_v2_small', ('h', 'w'), (480, 640), (518, 686)),
        ('depth_anything_v2_small', (518, 518), (480, 640), (518, 518)),
        ('depth_anything_v2_small_indoor', ('h', 'w'), (720, 1280), (518, 924)),
        ('depth_anything_v2_small_outdoor', ('h', 'w'), (640, 480), (686, 518)),
        ('depth_anything_3_metric', (280, 504), (480, 640), (280, 504)),
        ('depth_anything_3_metric', ('h', 'w'), (480, 640), (378, 504)),
    ],
)
def test_depth_anything_input_has_no_padding(tmp_path, name, graph_size, image_size, expected_size):
    graph = write_channel_graph(tmp_path / 'm.onnx', (1, 3, *graph_size), offset=3, sky=True)
    method = import_model(graph, '--description', name).method
    tensor = capture_network_input(method, np.full((*image_size, 3), 255, np.uint8))
    assert tensor.shape[2:] == expected_size
    assert np.allclose(tensor[0, 0], normalize_red(255))


def test_stored_card_with_padding_keeps_its_depth(tmp_path, scene):
    """Earlier releases wrote `fit: pad` for every graph with a fixed input size."""
    graph = write_channel_graph(tmp_path / 'm.onnx', (1, 3, 280, 504), offset=3, sky=True)
    import_model(graph, '--description', 'depth_anything_3_metric')
    model_file = read_model_file(graph.with_suffix('.depthmodel'))
    model_file.card.preprocessing['contract']['fit'] = 'pad'
    write_model_file(model_file, tmp_path / 'padded')
    depth = Pipeline(Settings(model=str(tmp_path / 'padded'))).process(scene, CAMERA).depth
    expected = (normalize_red(np.array([100, 200])) + 3) * 600 * (280 / 480) / 300
    assert sample_left_and_right(depth) == pytest.approx(expected, rel=0.002)


def test_metric3d_spec_scales_by_padded_focal_and_saturates(tmp_path, scene, capsys):
    pipeline = import_model(
        write_channel_graph(tmp_path / 'm.onnx'), '--description', 'metric3d_v2_small'
    )
    near, far = sample_left_and_right(pipeline.process(scene, CAMERA).depth)
    assert near == pytest.approx(100 * 600 * (616 / 480) / 1000, rel=0.002)
    assert far == np.inf
    assert 'BSD-2-Clause' in capsys.readouterr().out


def test_registry_model_is_fetched_through_hub_client(tmp_path):
    pytest.importorskip('huggingface_hub')
    hub_model = MODEL_REGISTRY['depth_anything_v2_small']
    cached = tmp_path / f'models--{hub_model.repository.replace("/", "--")}'
    graph = cached / 'snapshots' / ('0' * 40) / hub_model.onnx_file
    for directory in (graph.parent, cached / 'refs'):
        directory.mkdir(parents=True)
    (cached / 'refs/main').write_text('0' * 40)
    write_channel_graph(graph)

    def run_import(name):
        command = [sys.executable, '-m', 'monodepth_ros', 'import', name, '--out', tmp_path / 'm']
        offline = os.environ | {'HF_HUB_OFFLINE': '1', 'HF_HUB_CACHE': str(tmp_path)}
        return subprocess.run(command, env=offline, capture_output=True, text=True, check=False)

    assert 'licence: Apache-2.0' in run_import('depth_anything_v2_small').stdout
    assert Pipeline(Settings(model=str(tmp_path / 'm'))).method.depth_type is DepthType.RELATIVE
    assert 'cannot download' in run_import('metric3d_v2_small').stderr


def test_import_embeds_external_data(tmp_path, scene):
    graph = write_channel_graph(tmp_path / 'm.onnx', scale=0.01)
    onnx.save(onnx.load(graph), graph, save_as_external_data=True, location='w', size_threshold=0)
    import_model(graph, '--meaning', 'metres', '--mean', '0', '--std', '1')
    (tmp_path / 'w').unlink()
    pipeline = Pipeline(Settings(model=str(tmp_path / 'm.depthmodel'), device='cpu'))
    assert sample_left_and_right(pipeline.process(scene, CAMERA).depth) == pytest.approx((1.0, 2.0))


@pytest.mark.parametrize('meaning', ['metres', 'relative', 'ordinal'])
@pytest.mark.parametrize('scale', [0, np.nan])
def test_constant_or_nan_graph_is_rejected(tmp_path, scale, meaning):
    with pytest.raises(MonodepthError, match=r'cannot load .*: the model returns'):
        load_onnx(write_channel_graph(tmp_path / 'm.onnx', scale=scale), f'meaning: {meaning}')


@pytest.mark.parametrize(
    ('description', 'message'),
    [
        ('', 'needs a meaning'),
        ('meaning: relativ', "did you mean 'relative'"),
        ('meaning: focal_normalised', 'canonical_focal'),
        ('meaning: metres\noutput: disparity', 'only: depth'),
        ('meaning: metres\nmean: 0.485 0.456 0.406\nstd: 0.229', 'multiply yours by 255'),
        ('meaning: metres\nsize: 99999x5', 'sides of 1 to'),
    ],
)
def test_invalid_description_is_rejected(tmp_path, description, message):
    with pytest.raises(MonodepthError, match=message):
        load_onnx(write_channel_graph(tmp_path / 'm.onnx'), description)


def test_meters_is_stored_as_metres(tmp_path):
    import_model(write_channel_graph(tmp_path / 'm.onnx', offset=3), '--meaning', 'meters')
    assert read_model_file(tmp_path / 'm.depthmodel').card.output == {'meaning': 'metres'}


def test_graph_without_description_is_rejected(tmp_path):
    with pytest.raises(MonodepthError, match=r'needs m\.yaml beside it'):
        Pipeline(Settings(model=str(write_channel_graph(tmp_path / 'm.onnx'))))
