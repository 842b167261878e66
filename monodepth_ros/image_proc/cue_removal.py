"""Removal of one visual cue within each image segment, which preserves segment boundaries."""

from __future__ import annotations

import cv2
import numpy as np

from monodepth_ros.utils.arrays import FloatArray, ImageArray, IntArray

CUES = ('texture', 'intensity', 'saturation', 'hue')
HUE, SATURATION, VALUE = range(3)


def remove_cue(image: ImageArray, segments: IntArray, cue: str) -> ImageArray:
    """Replace hue, saturation or intensity (or, for texture, color) by the segment's mean.

    `segments` is a map of non-negative integer labels, at any resolution.
    """
    size = image.shape[1], image.shape[0]
    labels = cv2.resize(segments.astype(np.int32), size, interpolation=cv2.INTER_NEAREST_EXACT)
    labels = labels.astype(np.intp).ravel()
    areas = np.maximum(np.bincount(labels), 1)

    def average_by_segment(plane: FloatArray) -> FloatArray:
        return np.bincount(labels, plane.ravel()) / areas

    if cue == 'texture':
        mean_colors = np.column_stack([average_by_segment(plane) for plane in cv2.split(image)])
        return mean_colors.round().astype(np.uint8).take(labels, axis=0).reshape(image.shape)
    planes = list(cv2.split(cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2HSV)))
    channel = {'hue': HUE, 'saturation': SATURATION, 'intensity': VALUE}[cue]
    if channel == HUE:
        # A circular mean, weighted by chroma because the hue of a gray pixel is undefined.
        x, y = cv2.polarToCart(planes[SATURATION] * planes[VALUE], planes[HUE], angleInDegrees=True)
        means = np.degrees(np.arctan2(average_by_segment(y), average_by_segment(x))) % 360
    else:
        means = average_by_segment(planes[channel])
    planes[channel] = means.astype(np.float32)[labels].reshape(image.shape[:2])
    return cv2.convertScaleAbs(cv2.cvtColor(cv2.merge(planes), cv2.COLOR_HSV2RGB), alpha=255)
