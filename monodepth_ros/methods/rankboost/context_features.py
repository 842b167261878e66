"""Features from a region's context: its neighbors, its column and the whole image.

The feature names and their order are part of the model format.
"""

from __future__ import annotations

import cv2
import numpy as np

from monodepth_ros.methods.rankboost.features import RegionStatistics
from monodepth_ros.utils.arrays import FloatArray

FeatureMaps = dict[str, FloatArray]

HORIZON_HYPOTHESES = {'high': -0.2, 'middle': 0.0}
"""Offsets of the horizon below the image center, as fractions of the image height."""

BOUNDARY_COLOR_DISTANCE = 12.0
"""The CIELAB distance above which a change is more likely a boundary than shading."""

SEGMENT_KERNEL_STDS = (20, 5, 5, 0.2, 0.33)
"""Standard deviations of a soft segment's Gaussian kernel in L, a, b, x and y."""

SEGMENT_POOLED_FEATURES = {
    'boundaries/segment': 'boundaries/below',
    'level_lines/segment': 'level_lines/below',
    'upright_lines/segment': 'upright_lines/here',
    'detail/segment': 'detail/here',
}


def compute_context_features(regions: RegionStatistics) -> FeatureMaps:
    """Return feature maps named `MEASUREMENT/NEIGHBORHOOD`."""
    appearance = compute_appearance_features(regions)
    neighborhoods = pool_neighborhoods(cv2.merge(list(appearance.values())))
    features = {
        f'{name}/{neighborhood}': pooled[..., index]
        for neighborhood, pooled in neighborhoods.items()
        for index, name in enumerate(appearance)
    }
    features |= compute_position_features(regions)
    features |= compute_ground_contact(regions, appearance['boundaries'])
    features |= integrate_depth_gradient(regions)
    features |= compute_centroid_features(regions)
    segment_inputs = {'position/segment_height': regions.y, 'position/segment_side': abs(regions.x)}
    segment_inputs |= {name: features[source] for name, source in SEGMENT_POOLED_FEATURES.items()}
    segment_means = pool_soft_segments(regions, list(segment_inputs.values()))
    return features | dict(zip(segment_inputs, segment_means, strict=True))


def compute_appearance_features(regions: RegionStatistics) -> FeatureMaps:
    """Return color and edge features that are insensitive to exposure and white balance."""
    lightness, redness, yellowness = cv2.split(regions.color)
    xx, xy, yy = _normalize_structure_tensor(regions)
    color_distance = np.zeros_like(lightness)
    color_distance[:-1] = np.linalg.norm(np.diff(regions.color, axis=0), axis=2)
    return {
        'lightness': np.log((lightness + 10) / (lightness.mean() + 10)),
        'redness': redness - redness.mean(),
        'yellowness': yellowness - yellowness.mean(),
        'level_lines': np.maximum(yy - xx - 2 * abs(xy), 0),
        'upright_lines': np.maximum(xx - yy - 2 * abs(xy), 0),
        'slanted_lines': abs(xy),
        'plainness': 1 - xx - yy,
        'detail': regions.fine_detail / (regions.edge_strength + 0.005),
        'boundaries': color_distance / (color_distance + BOUNDARY_COLOR_DISTANCE),
    }


def pool_neighborhoods(stack: FloatArray) -> FeatureMaps:
    """Pool the channels of `stack` over box windows, and cumulatively along each column.

    Each boundary between a region and the bottom of the image suggests one more occluder.
    """
    row_count = len(stack)
    row_blurred = cv2.blur(stack, (7, 1))
    sum_above = np.cumsum(row_blurred, axis=0) / row_count
    sum_below = sum_above[-1] - sum_above + row_blurred / row_count
    mean_magnitude = abs(stack).mean((0, 1)) + np.float32(1e-4)
    local_mean = cv2.blur(stack, (3, 3))
    return {
        'here': stack,
        'close': local_mean,
        'around': cv2.blur(stack, (7, 7)),
        'above': sum_above / mean_magnitude,
        'below': sum_below / mean_magnitude,
        'column': np.broadcast_to(sum_above[-1], stack.shape),
        'most_below': np.maximum.accumulate(local_mean[::-1])[::-1],
    }


def compute_position_features(regions: RegionStatistics) -> FeatureMaps:
    """Return distances from the points toward which floors, ceilings and side walls recede."""
    return {
        'position/side': abs(regions.x),
        'position/from_horizon': np.hypot(regions.x, regions.y - HORIZON_HYPOTHESES['high']),
        'position/from_top': np.hypot(regions.x, regions.y + 0.5),
    }


def compute_ground_contact(regions: RegionStatistics, boundaries: FloatArray) -> FeatureMaps:
    """Return the y of the next boundary below each region, where its surface meets the ground."""
    boundary_y = np.where(boundaries > 0.5, regions.y, np.float32(0.5))
    return {'footing/close': cv2.blur(np.minimum.accumulate(boundary_y[::-1])[::-1], (3, 3))}


def integrate_depth_gradient(regions: RegionStatistics) -> FeatureMaps:
    """Estimate the log depth of walls along each row, from the slopes of horizontal lines.

    Such a line's offset from the horizon is proportional to 1 / depth, so its slope gives the
    gradient of log depth.
    """
    _, xy, yy = _normalize_structure_tensor(regions)
    rows, columns = xy.shape
    features = {}
    for hypothesis, horizon_y in HORIZON_HYPOTHESES.items():
        horizon_offset = yy * (regions.y - horizon_y)
        moments = cv2.merge([xy * horizon_offset, horizon_offset * horizon_offset])
        ridge = 0.3 * moments[..., 1].mean() + np.float32(1e-6)
        for neighborhood, window in (('column', (3, 2 * rows - 1)), ('around', (5, 9))):
            covariance, variance = cv2.split(cv2.blur(moments, window))
            log_depth = (covariance / (variance + ridge)).cumsum(1) / columns
            centered = log_depth - log_depth.mean(1, keepdims=True)
            features[f'recession/{neighborhood}_{hypothesis}'] = centered
    return features


def compute_centroid_features(regions: RegionStatistics) -> FeatureMaps:
    """Return each region's coordinate times that of the image's centroid of detail or shadow."""
    weights = {'detail': regions.fine_detail, 'lightness': 1 / (regions.color[..., 0] + 10)}
    features = {}
    for name, weight in weights.items():
        for axis, coordinate in (('across', regions.x), ('down', regions.y)):
            centroid = (weight * coordinate).sum() / (weight.sum() + 1e-6)
            features[f'{name}/image_{axis}'] = coordinate * centroid
    return features


def pool_soft_segments(regions: RegionStatistics, feature_maps: list[FloatArray]) -> FloatArray:
    """Average each map over nearby regions of similar color, which approximate one object."""
    embedding = np.stack([*cv2.split(regions.color), regions.x, regions.y])
    embedding /= np.array(SEGMENT_KERNEL_STDS, np.float32)[:, None, None]
    seeds = embedding[:, ::4, ::4].reshape(len(embedding), -1, 1)
    offsets = embedding.reshape(len(embedding), 1, -1) - seeds
    # einsum, since a matrix product would wake the BLAS threads and leave them spinning.
    weights = np.exp(-0.5 * np.minimum(np.einsum('dsr,dsr->sr', offsets, offsets), 20))
    values = np.reshape(feature_maps, (len(feature_maps), -1))
    seed_means = np.einsum('pr,sr->ps', values, weights) / weights.sum(1)
    region_means = np.einsum('ps,sr->pr', seed_means, weights) / weights.sum(0)
    return region_means.reshape(len(feature_maps), *regions.x.shape)


def _normalize_structure_tensor(
    regions: RegionStatistics,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return xx, xy and yy after contrast normalization, so that faint lines contribute."""
    strength = regions.edge_strength + (0.5 * regions.edge_strength.mean() + np.float32(1e-4))
    return regions.xx / strength, regions.xy / strength, regions.yy / strength
