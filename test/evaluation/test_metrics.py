import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros.config import GroundTruthLimits
from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.evaluation.accumulators import (
    AverageMeter,
    DistanceBinAccumulator,
    TemporalConsistencyMetrics,
)
from monodepth_ros.evaluation.comparison import MaskedGroundTruth
from monodepth_ros.evaluation.metrics import compute_depth_metrics, compute_pair_error
from monodepth_ros.geometry.rectification import get_cached_rectifier
from monodepth_ros.methods.base import DepthEstimate
from monodepth_ros.utils.arrays import fast_median


def to_float32(*values):
    return np.array(values, np.float32)


def test_depth_metrics_match_hand_calculation():
    """The ratios are 1, 1.5, 1.6 and 2; the errors 0, 1, -1.5 and 5."""
    logs = [0, 0.405465, 0.470004, 0.693147]
    assert compute_depth_metrics(
        to_float32(1, 3, 2.5, 10), to_float32(1, 2, 4, 5)
    ) == pytest.approx(
        {
            'delta1': 1 / 4,
            'delta2': 2 / 4,
            'delta3': 3 / 4,
            'abs_rel': (0.5 + 0.375 + 1) / 4,
            'sq_rel': (0.5 + 0.5625 + 5) / 4,
            'rmse': math.sqrt((1 + 2.25 + 25) / 4),
            'rmse_log': math.hypot(*logs) / 2,
            'log10': (0.176091 + 0.204120 + 0.301030) / 4,
            'l1': 7.5 / 4,
            'ncc': 17.5 / math.sqrt(48.1875 * 10),
        },
        rel=1e-5,
    )


def test_pair_error_matches_hand_calculation():
    """Of six pairs, 2 and 2.01 do not count. Of the other five, one is wrong and one tied."""
    assert (
        compute_pair_error(to_float32(2, 1, 3, 3, 0), to_float32(1, 2, 2.01, 5, np.nan)) == 1.5 / 5
    )


@given(st.integers(0, 10**6), st.integers(3, 300), st.integers(1, 400))
def test_pair_error_matches_brute_force_count(seed, count, levels):
    rng = np.random.default_rng(seed)
    gt_depth = np.r_[1, 2, rng.uniform(1, 2, count)]
    predicted = rng.integers(0, levels, count + 2)
    is_farther = gt_depth > gt_depth[:, None] * 1.02
    pair_errors = (np.sign(predicted[:, None] - predicted) + 1) / 2
    assert compute_pair_error(predicted.astype(np.float32), gt_depth) == pytest.approx(
        pair_errors[is_farther].mean()
    )


@given(st.lists(st.floats(0, 100, width=32), min_size=1))
def test_fast_median_matches_numpy(values):
    assert fast_median(to_float32(*values)) == pytest.approx(np.median(to_float32(*values)))


def test_max_depth_clips_predictions_and_masks_ground_truth():
    ground_truth = MaskedGroundTruth(to_float32([5, 5, 5, 11, np.nan]), GroundTruthLimits())
    comparison = ground_truth.compare(
        DepthEstimate(to_float32([np.nan, np.inf, 50, 1, 1]), is_metric=True)
    )
    assert comparison.predicted.tolist() == [10, 10, 10]
    assert comparison.metrics['abs_rel'] == 1


@pytest.mark.parametrize(
    ('crop', 'shape', 'window'),
    [('eigen', (480, 640), np.s_[45:471, 41:601]), ('garg', (375, 1242), np.s_[153:371, 44:1197])],
)
def test_crop_matches_published_window(crop, shape, window):
    mask = MaskedGroundTruth(np.ones(shape, np.float32), GroundTruthLimits(crop=crop)).mask
    assert mask[window].all()
    assert mask.sum() == mask[window].size


def test_non_metric_estimate_needs_alignment_for_depth_metrics():
    ground_truth = MaskedGroundTruth(to_float32([1, 2, 3]), GroundTruthLimits())
    estimate = DepthEstimate(to_float32([20, 40, 60]), is_metric=False)
    assert ground_truth.compare(estimate).metrics == {'pair_error': 0}
    assert ground_truth.compare(estimate, 'median').metrics['abs_rel'] == pytest.approx(0, abs=1e-6)


def test_error_by_distance_matches_hand_calculation():
    accumulator = DistanceBinAccumulator()
    accumulator.add(to_float32(0.9, 12, 6), to_float32(0.9, 6, 6))
    near, far = accumulator.get_bins()
    assert near == {'from': 0.5, 'to': 1, 'share': 1 / 3, 'abs_rel': 0, 'delta1': 1, 'scale': 1}
    assert far == pytest.approx(
        {'from': 5, 'to': 7, 'share': 2 / 3, 'abs_rel': 0.5, 'delta1': 0.5, 'scale': 2**0.5}
    )


def test_jitter_resets_when_timestamp_decreases():
    temporal_metrics = TemporalConsistencyMetrics()
    meter = AverageMeter()
    for stamp, scale in [(1, 1), (2, 2), (3, 2), (1, 50), (2, 25)]:
        meter.add(temporal_metrics.update(stamp, to_float32(scale, np.inf, np.nan), scale))
    change = 2 * math.log(2) / 3
    assert meter.get_means() == pytest.approx({'jitter': change, 'flicker': change})


def iterate_ground_truth(directory):
    dataset = open_dataset(directory)
    rectifier = get_cached_rectifier(None, *dataset[0].load_image().shape[1::-1], False)
    return (frame.load_ground_truth(rectifier) for frame in dataset)


def evaluate_constant_estimate(estimate, directory, limits):
    meter = AverageMeter()
    for depth in iterate_ground_truth(directory):
        meter.add(MaskedGroundTruth(depth, limits).compare(estimate).metrics)
    return meter.get_means()


def test_mean_depth_map_matches_published_global_prior(data_directory):
    prior = DepthEstimate(
        np.nanmean(list(iterate_ground_truth(data_directory / 'nyu_train')), axis=0), is_metric=True
    )
    published = {'l1': 0.902, 'ncc': 0.581, 'abs_rel': 0.389, 'rmse': 1.099, 'log10': 0.144}
    measured = evaluate_constant_estimate(prior, data_directory / 'nyu_val', GroundTruthLimits())
    assert {name: measured[name] for name in published} == pytest.approx(published, rel=0.1)


def test_vertical_ramp_baseline_has_known_pair_error(data_directory):
    ramp = DepthEstimate(
        np.linspace(9, 1, 55, dtype=np.float32)[:, None].repeat(61, 1), is_metric=False
    )
    measured = evaluate_constant_estimate(
        ramp, data_directory / 'nyu_val', GroundTruthLimits(crop='eigen')
    )
    assert measured['pair_error'] == pytest.approx(0.293, abs=0.003)
