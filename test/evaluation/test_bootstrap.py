import numpy as np
import pytest

from monodepth_ros.evaluation.metrics import bootstrap_paired_difference


def test_interval_depends_only_on_paired_differences():
    rng = np.random.default_rng(0)
    baseline = rng.normal(0, 50, 400)
    differences = rng.normal(0.3, 1, 400)
    half_width = 1.96 * differences.std() / np.sqrt(400)
    expected = differences.mean() - half_width, differences.mean() + half_width
    interval = bootstrap_paired_difference(baseline + differences, baseline)
    assert interval == pytest.approx(expected, abs=0.01)
