import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from builders import VGA_CAMERA, write_image, write_rgbd_directory
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros import MonodepthError, Pipeline, Settings
from monodepth_ros.cli.main import main
from monodepth_ros.methods.rankboost import context_features, features
from monodepth_ros.methods.rankboost.features import RegionStatistics
from monodepth_ros.methods.rankboost.method import extract_features

RED = (200, 30, 30)
BLUE = (60, 110, 230)
EXPECTED_LOG_STD_SUMS = [
    -3.48, 6.04, 3.88, -6.1, -4.21, 2.97, -7.57, -5.29, 1.82, -8.71,
    -6.35, -4.68, -3.02, -3.62, -4.82, -3.23, -3.66, -1.13, -11.83, -9.27,
    2.24, -7.09, -5.97, -5.03, -7.85, -11.11, -14.25, -6.2, -7.15,
]  # fmt: skip


@pytest.fixture(scope='module')
def ranker():
    return Pipeline(Settings(method='rankboost'))


def make_split_regions(top, bottom):
    image = np.empty((480, 640, 3), np.uint8)
    image[:240] = top
    image[240:] = bottom
    return RegionStatistics.from_image(image, 768)


def make_stripes(period):
    return (np.arange(640) // period % 2 * 120 + 60)[:, None]


def make_radial_line_regions(center):
    image = np.full((480, 640, 3), 220, np.uint8)
    for angle in np.radians(range(15, 360, 30)):
        end = center + 900 * np.array([np.cos(angle), np.sin(angle)])
        cv2.line(image, center, end.astype(int).tolist(), (0, 0, 0), 5, cv2.LINE_AA)
    return RegionStatistics.from_image(image, 768)


@pytest.mark.parametrize(
    ('cue', 'top', 'bottom'),
    [
        (features.compute_relative_height, RED, RED),
        (features.compute_atmospheric_perspective, (170, 150, 150), RED),
        (features.compute_texture_gradient, make_stripes(10), make_stripes(80)),
        (features.compute_sky_similarity, BLUE, RED),
        (lambda regions: -features.compute_ground_similarity(regions), BLUE, RED),
    ],
)
def test_cue_is_larger_in_farther_image_half(cue, top, bottom):
    plane = cue(make_split_regions(top, bottom))
    assert plane[:8].min() > plane[-8:].max()


@pytest.mark.parametrize('center', [(200, 150), (450, 300)])
def test_vanishing_point_is_at_line_intersection(center):
    regions = make_radial_line_regions(center)
    vanishing_point = (np.array(features.estimate_vanishing_point(regions)) + 0.5) * (640, 480)
    assert vanishing_point == pytest.approx(center, abs=25)
    nearest = np.unravel_index(features.compute_linear_perspective(regions).argmin(), (24, 32))
    assert np.array(nearest[::-1]) * 20 + 10 == pytest.approx(center, abs=30)


def test_wall_depth_increases_toward_vanishing_point():
    depth = context_features.integrate_depth_gradient(make_radial_line_regions((900, 240)))[
        'recession/column_middle'
    ][12]
    mirrored = context_features.integrate_depth_gradient(make_radial_line_regions((-260, 240)))[
        'recession/column_middle'
    ][12]
    assert (np.diff(depth[2:-2]) > 0).all()
    assert (np.diff(mirrored[2:-2]) < 0).all()


@given(st.integers(2, 700), st.integers(1, 700), st.sampled_from([0, 1, 256]))
def test_features_are_finite_for_any_image(width, height, levels):
    image = np.random.default_rng(0).integers(0, levels + 1, (height, width, 3)).clip(0, 255)
    names, values = extract_features(image.astype(np.uint8), 768, 'context')
    assert values.shape[2] == len(names)
    assert np.isfinite(values).all()


def test_features_match_those_of_stored_models(sample_image):
    """A change here needs a new name in FEATURE_SETS, so that stored models keep the old ones."""
    _, values = extract_features(sample_image, 768, 'context')
    stds = values.reshape(-1, 87).std(0)
    assert np.log(stds).reshape(-1, 3).sum(1) == pytest.approx(EXPECTED_LOG_STD_SUMS, abs=0.05)


def test_result_is_never_metric(ranker, sample_image):
    for image in (sample_image, sample_image * 0):
        result = ranker.process(image, VGA_CAMERA)
        assert not result.metric
        for output in ('depth', 'cloud'):
            with pytest.raises(MonodepthError, match='ordinal'):
                getattr(result, output)


def test_ranking_is_permutation_of_regions(ranker, sample_image):
    assert sorted(ranker.process(sample_image).ranking.ravel()) == list(range(1, 193))


def test_infer_saves_only_ordinal_outputs(sample_image, tmp_path, capsys):
    command = ['infer', str(write_image(tmp_path / 'a.png', sample_image)), '--method', 'rankboost']
    command += ['--fov', '60', '--out', str(tmp_path / 'out')]
    assert main([*command, '--save', 'depth']) == 2
    assert 'ordinal' in capsys.readouterr().err
    assert main(command) == 0
    assert 'ordinal' in capsys.readouterr().err
    assert {p.name for p in (tmp_path / 'out').glob('a.*')} == {'a.ranking.npy', 'a.preview.jpg'}


def test_aligned_evaluation_reports_no_metric_errors(tmp_path):
    command = ['evaluate', str(write_rgbd_directory(tmp_path / 'set')), '--out', str(tmp_path)]
    assert main([*command, '--method', 'rankboost', '--align', 'median']) == 0
    scores = json.loads((tmp_path / 'metrics.json').read_text())
    assert scores['pair_error'] < 0.4
    assert 'abs_rel' not in scores


def test_gpu_device_is_rejected():
    with pytest.raises(MonodepthError, match='runs only on the cpu'):
        Pipeline(Settings(method='rankboost', device='cuda'))


def test_light_methods_run_without_training_libraries(sample_image, tmp_path):
    blocked = dict.fromkeys(['torch', 'sklearn', 'xgboost', 'onnx'])
    script = f"""
import sys
sys.modules.update({blocked})
from monodepth_ros.cli.main import main
for model in ('exemplar', 'rankboost', 'rankboost_trees'):
    assert main(f'infer a.png --fov 60 --out {{model}} --model {{model}}'.split()) == 0
"""
    write_image(tmp_path / 'a.png', sample_image)
    subprocess.run([sys.executable, '-c', script], cwd=tmp_path, check=True)
    assert np.load(tmp_path / 'exemplar/a.depth.npy').shape == (480, 640)
