import itertools
import math

import numpy as np
import pytest
from builders import write_blob_directory, write_labels, write_rgbd_directory
from hypothesis import given, settings
from hypothesis import strategies as st

from monodepth_ros.cli.main import main
from monodepth_ros.methods.model_file import ModelCard, ModelFile, read_model_file
from monodepth_ros.methods.onnx_session import OnnxSession

pytest.importorskip('onnx')

from monodepth_ros.training.rankboost.boosting import compute_candidate_thresholds, fit_rankboost
from monodepth_ros.training.rankboost.ranking_data import RankingData
from monodepth_ros.training.rankboost.tree_ensemble import build_tree_graph


def generate_ranking_data(seed):
    """Images and single pairs, with tied features and with depths within 2% of each other."""
    rng = np.random.default_rng(seed)

    def generate_group(size):
        depths = np.sort(rng.choice([1, 1.01, 1.015, 1.3, 2, 2.03, 4, 9], size))
        features = np.log(depths)[:, None] * (1, -1, 0) + rng.normal(0, 1.5, (size, 3))
        return features.round(1).astype(np.float32), depths

    images = [generate_group(size) for size in (14, 9, 20)]
    pairs = [generate_group(2) for _ in range(15)]
    return RankingData.from_groups([images, pairs])


def compute_reference_scores(data, round_count, threshold_count):
    """Figure 1 of Freund et al. with their third method for alpha, one pair at a time."""
    weights = {}
    for group, weight in enumerate(data.weights):
        candidates = itertools.product(np.flatnonzero(data.groups == group), repeat=2)
        pairs = [(a, b) for a, b in candidates if data.depths[b] > 1.02 * data.depths[a]]
        weights |= {pair: weight / len(pairs) for pair in pairs}
    thresholds_by_feature = compute_candidate_thresholds(data.features, threshold_count)
    stumps = [
        (data.features[:, index] > threshold).astype(int).tolist()
        for index, thresholds in enumerate(thresholds_by_feature)
        for threshold in thresholds
    ]
    scores = np.zeros(len(data.features))
    for _ in range(round_count):
        total = sum(weights.values())
        correlations = [sum(w * (h[b] - h[a]) for (a, b), w in weights.items()) for h in stumps]
        r, h = max(zip(correlations, stumps, strict=True), key=lambda entry: abs(entry[0]))
        alpha = math.log((total + r) / (total - r)) / 2
        weights = {(a, b): w * math.exp(alpha * (h[a] - h[b])) for (a, b), w in weights.items()}
        scores += alpha * np.array(h)
    return scores


def run_tree_graph(trees, features):
    graph = build_tree_graph(trees, features.shape[1])
    session = OnnxSession(ModelFile(ModelCard('rankboost', {}, {}), {'cpu': graph}, {}))
    (scores,) = session(features)
    return scores[:, 0]


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_rankboost_matches_pairwise_reference_implementation(seed):
    data = generate_ranking_data(seed)
    scores = run_tree_graph(fit_rankboost(data, 25, 6), data.features)
    assert scores == pytest.approx(compute_reference_scores(data, 25, 6), abs=1e-4)


def test_pairs_never_form_across_images():
    """The feature decreases with depth within each image, but increases across images."""
    groups = [(np.float32([[n + 0.9], [n]]), np.array([1.0, 2.0]) * 9**n) for n in range(4)]
    data = RankingData.from_groups([groups])
    near, far = run_tree_graph(fit_rankboost(data, 300, 10), data.features).reshape(-1, 2).T
    assert (near < far).all()


def test_exported_graph_matches_xgboost():
    ranker = pytest.importorskip('monodepth_ros.training.rankboost.xgboost_ranker')
    data = generate_ranking_data(0)
    booster = ranker.fit_booster(data, 20, 10, 0)
    expected = booster.inplace_predict(data.features, predict_type='margin')
    assert len(np.unique(expected)) > 5
    scores = run_tree_graph(ranker.extract_trees(booster), data.features)
    assert scores == pytest.approx(expected, abs=1e-6)


def run_training(model_path, *arguments):
    return main(['train', 'rankboost', *map(str, arguments), '--out', str(model_path)])


def test_sparse_depth_trains_without_calibration(tmp_path):
    directory = write_rgbd_directory(tmp_path / 'set', valid_fraction=0.05)
    (directory / 'camera.yaml').unlink()
    options = ['--descriptors', 'six_cues', '--score', directory]
    assert run_training(tmp_path / 'model', directory, *options) == 0
    card = read_model_file(tmp_path / 'model').card
    assert card.scores['set']['balanced']['pair_error'] < 0.1
    assert len(card.training['cue shares']) == 6
    assert sum(card.training['cue shares'].values()) == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize(('ranker', 'order'), [('rankboost', 'nearer'), ('xgboost', 'farther')])
def test_depth_order_is_learned_from_ordinal_labels(tmp_path, ranker, order):
    if ranker == 'xgboost':
        pytest.importorskip('xgboost')
    train_images, train_labels = write_blob_directory(tmp_path / 'train', 20, bright_order=order)
    test_images, test_labels = write_blob_directory(tmp_path / 'test', 8, bright_order=order)
    options = ['--labels', train_labels, '--labels', test_labels, '--score', test_images]
    assert run_training(tmp_path / 'model', train_images, *options, '--ranker', ranker) == 0
    scores = read_model_file(tmp_path / 'model').card.scores
    assert scores['test']['balanced']['label_error'] < 0.1


def test_labels_with_only_ties_are_rejected(tmp_path, capsys):
    directory, labels = write_blob_directory(tmp_path / 'set', 2, bright_order='same')
    assert run_training(tmp_path / 'model', directory, '--labels', labels) == 2
    assert 'no two points' in capsys.readouterr().err
    assert not (tmp_path / 'model').exists()


def test_labels_within_one_region_are_rejected(tmp_path, capsys):
    directory, labels = write_blob_directory(tmp_path / 'set', 2, bright_order='same')
    write_labels(labels, [('0', (9, 9), (10, 9), 'nearer')])
    assert run_training(tmp_path / 'model', directory, '--labels', labels) == 2
    assert 'no feature correlates' in capsys.readouterr().err
    assert not (tmp_path / 'model').exists()
