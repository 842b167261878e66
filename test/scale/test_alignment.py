import numpy as np
import pytest

from monodepth_ros.scale.alignment import apply_local_correction, fit_image_scale
from monodepth_ros.scale.measurements import DepthMeasurements

ESTIMATED = np.geomspace(5, 80, 101)


@pytest.mark.parametrize(
    ('exponent', 'median_depth', 'expected_factor'),
    [(0.25, 5, 1), (0.25, 40, 4**0.25), (-0.25, 5, 4**-0.25)],
    ids=['compressed', 'measurements_are_nearer', 'never_towards_far'],
)
def test_scale_of_far_measurements_is_extrapolated(exponent, median_depth, expected_factor):
    measured = ESTIMATED * (ESTIMATED / 5) ** exponent
    measurements = DepthMeasurements(np.zeros((101, 2)), ESTIMATED, measured)
    fit = fit_image_scale(measurements, np.full((8, 8), median_depth, np.float32))
    assert np.exp(fit.log_scale) == pytest.approx(expected_factor, rel=0.03)


@pytest.mark.parametrize(('log_scale_std', 'expected_ratio'), [(0, 0.8), (0.07, 0.8**0.5), (1, 1)])
def test_local_correction_decreases_with_measurement_noise(log_scale_std, expected_ratio):
    depth = np.full((48, 64), 2, np.float32)
    coordinates = np.column_stack([np.linspace(0, 0.99, 100), np.full(100, 0.5)])
    measurements = DepthMeasurements.from_samples(
        coordinates, np.full(100, 1.6), depth, log_scale_std
    )
    corrected = apply_local_correction(depth, measurements, log_scale=0, is_upper_bound=False)
    assert np.allclose(corrected / depth, expected_ratio, atol=0.015)
