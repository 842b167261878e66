"""Alignment of a depth image to sparse measurements: scale, scale and shift, local correction."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from monodepth_ros.scale.measurements import DepthMeasurements, Unavailable
from monodepth_ros.utils.arrays import BoolArray, FloatArray, IntArray, fast_median

MIN_MEASUREMENT_COUNT = 10

MIN_DEPTH_RATIO = 1.15
"""The ratio of far to near measurements that makes a relative model's shift observable."""

SLOPE_PRIOR_VARIANCE = 0.03
"""Ridge term of the slope fit: the variance of log depth at which the fitted slope is halved."""

GRID_COLUMN_COUNT = 16
GRID_LEVEL_COUNT = 24
GRID_LOG_DEPTH_STEP = 0.2
GRID_LEVEL_SIGMA = 0.75
"""Of the grid's blur along the depth axis, in cells."""

MAX_LOCAL_LOG_RESIDUAL = 0.5
"""Measurements with a larger residual are outliers in the slope fit and the local correction."""

LOCAL_LOG_ERROR_STD = 0.07
"""A model's local error. Measurements with this `log_scale_std` apply half of their correction."""

LOCAL_PRIOR_WEIGHT = 0.02
"""Weight of the zero-correction prior, as a fraction of the mean measurement count per column."""


@dataclass(frozen=True)
class ScaleFit:
    log_scale: float
    residual: float
    """The median absolute log error after scaling."""

    log_scale_std: float = 0.0


@dataclass(frozen=True)
class AlignedDepth:
    depth: FloatArray
    residual: float
    """The median relative error of the inverse depth after alignment."""


def check_measurement_count(measurements: DepthMeasurements) -> Unavailable | None:
    if len(measurements) < MIN_MEASUREMENT_COUNT:
        return Unavailable(
            f'{len(measurements)} valid points; at least {MIN_MEASUREMENT_COUNT} are required'
        )
    return None


def fit_scale(measurements: DepthMeasurements) -> ScaleFit:
    """Fit the median log ratio of measured to estimated depth. `measurements` must not be empty."""
    log_ratios = np.log(measurements.measured / measurements.estimated)
    log_scale = fast_median(log_ratios)
    return ScaleFit(log_scale, fast_median(abs(log_ratios - log_scale)), measurements.log_scale_std)


def fit_image_scale(measurements: DepthMeasurements, depth: FloatArray) -> ScaleFit:
    """Fit the log scale at the median of `depth`, even if `measurements` are farther than that.

    A network compresses far depths, so the scale of a scan line at the horizon would make the near
    ground too far. The trend of the log ratio with log depth is extrapolated to the median,
    but only towards near.
    """
    fit = fit_scale(measurements)
    samples = depth[::8, ::8]
    log_depths = np.log(measurements.estimated)
    median_log_depth = fast_median(log_depths)
    gap = median_log_depth - math.log(fast_median(samples[np.isfinite(samples)]))
    if not gap > 0:
        return fit
    residuals = np.log(measurements.measured) - log_depths - fit.log_scale
    offsets = (log_depths - median_log_depth) * (abs(residuals) < MAX_LOCAL_LOG_RESIDUAL)
    slope = float(offsets @ residuals / (offsets @ offsets + SLOPE_PRIOR_VARIANCE * len(offsets)))
    return replace(fit, log_scale=fit.log_scale - max(slope, 0) * gap)


def align_scale_and_shift(
    relative_depth: FloatArray, measurements: DepthMeasurements
) -> AlignedDepth | Unavailable:
    """Convert `relative_depth` to meters by a robust affine fit in inverse depth."""
    order = np.argsort(measurements.measured)
    estimated_inverse = 1 / measurements.estimated[order]
    measured_inverse = 1 / measurements.measured[order]
    # Theil's incomplete method: the median slope of pairs from the near half and the far half.
    half = len(order) // 2
    measured_spans = measured_inverse[:half] - measured_inverse[-half:]
    estimated_spans = estimated_inverse[:half] - estimated_inverse[-half:]
    slope = np.median(estimated_spans / np.maximum(measured_spans, 1e-12))
    decile = half // 5
    depth_ratio = measured_inverse[decile] / measured_inverse[-1 - decile]
    if depth_ratio < MIN_DEPTH_RATIO:
        return Unavailable(
            f'far-to-near depth ratio {depth_ratio:.2f} is below the {MIN_DEPTH_RATIO} that '
            'a relative model requires'
        )
    if not slope > 0:
        return Unavailable(f'slope {slope:.2g} of estimated to measured depth is not positive')
    shift = np.median(estimated_inverse - slope * measured_inverse)
    with np.errstate(divide='ignore'):
        depth = (slope / np.maximum(1 / relative_depth - shift, 0)).astype(np.float32)
    errors = abs((estimated_inverse - shift) / (slope * measured_inverse) - 1)
    return AlignedDepth(depth, float(np.median(errors)))


def apply_local_correction(
    depth: FloatArray, measurements: DepthMeasurements, log_scale: float, is_upper_bound: bool
) -> FloatArray:
    """Correct `depth` by the log residuals that remain after the global `log_scale`.

    Residuals are accumulated in a bilateral grid (image column x log depth), so a scan line
    corrects the wall that it hits but not a chair in front of it. Large residuals are outliers,
    except near obstacles if `is_upper_bound`. The result is not multiplied by the global scale.
    """
    residuals = np.log(measurements.measured / measurements.estimated) - log_scale
    columns = (measurements.normalized_coordinates[:, 0] * GRID_COLUMN_COUNT).astype(int)
    is_inlier = abs(residuals) < MAX_LOCAL_LOG_RESIDUAL
    if is_upper_bound:
        is_inlier |= _find_near_obstacles(columns, residuals < -MAX_LOCAL_LOG_RESIDUAL)

    log_depths = np.log(measurements.estimated)
    min_log_depth = fast_median(log_depths) - GRID_LOG_DEPTH_STEP * GRID_LEVEL_COUNT / 2
    levels = ((log_depths - min_log_depth) / GRID_LOG_DEPTH_STEP).round()
    levels = levels.clip(0, GRID_LEVEL_COUNT - 1).astype(int)
    cells = (levels * GRID_COLUMN_COUNT + columns)[is_inlier]
    residual_sums = _splat_and_blur(cells, residuals[is_inlier])
    counts = _splat_and_blur(cells, None)
    prior_count = LOCAL_PRIOR_WEIGHT * len(residuals) / GRID_COLUMN_COUNT
    gain = 1 / (1 + (measurements.log_scale_std / LOCAL_LOG_ERROR_STD) ** 2)
    factors = np.exp(gain * residual_sums / (counts + prior_count)).astype(np.float32)
    return depth * _slice_grid(factors, depth, min_log_depth)


def _splat_and_blur(cells: IntArray, weights: FloatArray | None) -> FloatArray:
    """Sum `weights` into the grid's `cells`, or count the cells if it is None, and smooth."""
    grid = np.bincount(cells, weights, GRID_LEVEL_COUNT * GRID_COLUMN_COUNT).astype(float)
    return cv2.GaussianBlur(grid.reshape(GRID_LEVEL_COUNT, -1), (0, 0), 1, sigmaY=GRID_LEVEL_SIGMA)


def _slice_grid(factors: FloatArray, depth: FloatArray, min_log_depth: float) -> FloatArray:
    """Interpolate the grid `factors` at each pixel of `depth`; 1 outside the grid."""
    height, width = depth.shape
    factors = cv2.resize(factors, (width, GRID_LEVEL_COUNT))
    levels = np.fmin((np.log(depth) - min_log_depth) / GRID_LOG_DEPTH_STEP, GRID_LEVEL_COUNT)
    columns = np.tile(np.arange(width, dtype=np.float32), (height, 1))
    return cv2.remap(factors, columns, levels.astype(np.float32), cv2.INTER_LINEAR, borderValue=[1])


def _find_near_obstacles(columns: IntArray, is_much_nearer: BoolArray) -> BoolArray:
    """Keep `is_much_nearer` where it holds for the majority of the points in a grid column.

    Isolated points are at depth edges, where they belong to the adjacent surface.
    """
    is_majority = 2 * np.bincount(columns, is_much_nearer) > np.bincount(columns)
    return is_much_nearer & is_majority[columns]
