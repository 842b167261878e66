"""Detection of pixels that hold no scene: black bars, black corners and a decoder's gray fill."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from monodepth_ros.utils.arrays import BoolArray, ImageArray

SAMPLE_SIZE = (160, 120)
KERNEL = np.ones((3, 3), np.uint8)

MAX_BLACK_LEVEL = 20
"""Black is 16 in limited-range video."""

BLACK_TOLERANCE = 4
MAX_RINGING = 10
"""Gray levels that JPEG compression adds to black beside an edge."""

MIN_EDGE_CONTRAST = 20
MIN_EDGE_FRACTION = 0.7
"""Padding ends abruptly along most of its boundary, whereas a dark scene fades."""

MIN_PAIRED_EDGE_FRACTION = 0.3
"""The same for opposite bars of equal thickness, which a scene is unlikely to imitate."""

MIN_FLAT_FRACTION = 0.9
MIN_SYMMETRIC_FRACTION = 0.7
MIN_THICKNESS_SAMPLES = 2
"""The network extrapolates the scene over a thinner border."""

FILL_COLORS = (((126, 126, 126), (130, 130, 130)), ((0, 130, 0), (4, 158, 4)))
"""RGB bounds of missing data: a JPEG decoder's gray, and the green of zeroed YUV."""

MAX_BLOCK_HEIGHT_PX = 16
"""The last row of JPEG blocks is only partly filled."""

MAX_BAR_ASYMMETRY = 0.05
"""Fraction of the height by which a letterbox's bottom bar may exceed its top bar."""


@dataclass(frozen=True)
class Padding:
    mask: ImageArray
    """uint8, nonzero on padding. It covers the whole image at a lower resolution."""

    is_truncated: bool
    """True if the bottom of the frame is missing; False if the padding only narrows the view."""


def detect_padding(image: ImageArray) -> Padding | None:
    """Return the padding of a raw RGB image, or None if it has none."""
    size = min(SAMPLE_SIZE[0], image.shape[1]), min(SAMPLE_SIZE[1], image.shape[0])
    samples = cv2.resize(image, size, interpolation=cv2.INTER_NEAREST)
    block_row_count = MAX_BLOCK_HEIGHT_PX * size[1] // image.shape[0]
    red, green, blue = cv2.split(samples)
    brightness = np.maximum(np.maximum(red, green), blue)
    masks = (
        _detect_fill(samples, block_row_count),
        _detect_bars(brightness),
        _detect_corners(brightness),
        _detect_arcs(brightness),
    )
    if not (detected := [mask for mask in masks if mask is not None]):
        return None
    mask = np.any(detected, axis=0)
    asymmetry = _count_bottom_rows(mask) - _count_bottom_rows(mask[::-1])
    is_truncated = masks[0] is not None or asymmetry > MAX_BAR_ASYMMETRY * size[1]
    return Padding(cv2.dilate(mask.view(np.uint8), KERNEL), is_truncated)


def _count_bottom_rows(mask: BoolArray) -> int:
    """Count the consecutive rows at the bottom of `mask` that are entirely true."""
    return int(np.logical_and.accumulate(mask[::-1].all(axis=1)).sum())


def _detect_fill(samples: ImageArray, block_row_count: int) -> BoolArray | None:
    for bounds in FILL_COLORS:
        lower, upper = np.array(bounds)
        if not cv2.inRange(samples[-MIN_THICKNESS_SAMPLES:], lower, upper).all():
            continue
        row_count = _count_bottom_rows(cv2.inRange(samples, lower, upper) > 0)
        mask = np.zeros(samples.shape[:2], bool)
        mask[-row_count - block_row_count :] = True
        return mask
    return None


def _detect_bars(brightness: ImageArray) -> BoolArray | None:
    mask = np.zeros(brightness.shape, bool)
    for lines, mask_lines in ((brightness, mask), (brightness.T, mask.T)):
        first, first_edge = _measure_bar(lines)
        last, last_edge = _measure_bar(lines[::-1])
        is_pair = abs(first - last) <= 1 and min(first, last) > 0
        is_pair &= (first_edge + last_edge) / 2 > MIN_PAIRED_EDGE_FRACTION
        if is_pair or first_edge > MIN_EDGE_FRACTION:
            mask_lines[:first] = True
        if is_pair or last_edge > MIN_EDGE_FRACTION:
            mask_lines[::-1][:last] = True
    return mask if mask.any() else None


def _measure_bar(lines: ImageArray) -> tuple[int, float]:
    """Return the number of leading black lines, and the lit fraction of the line after them."""
    level = int(lines[0].min())
    if level > MAX_BLACK_LEVEL or lines[0].max() > level + MAX_RINGING:
        return 0, 0.0
    thickness = int((lines.mean(axis=1) > level + BLACK_TOLERANCE).argmax())
    if thickness < MIN_THICKNESS_SAMPLES:
        return 0, 0.0
    # The first line after the bar may be blended with it.
    edge = lines[thickness : thickness + 2].max(axis=0)
    return thickness, float((edge > level + MIN_EDGE_CONTRAST).mean())


def _detect_corners(brightness: ImageArray) -> BoolArray | None:
    """Mask what is outside an image circle: its convex hull, so that dark objects are kept."""
    level = int(brightness[[0, 0, -1, -1], [0, -1, 0, -1]].max())
    if level > MAX_BLACK_LEVEL:
        return None
    is_lit: ImageArray = (brightness > level + MAX_RINGING).view(np.uint8)
    is_lit = cv2.morphologyEx(is_lit, cv2.MORPH_OPEN, KERNEL)
    contours, _ = cv2.findContours(is_lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return None
    hull = np.zeros_like(is_lit)
    cv2.fillConvexPoly(hull, cv2.convexHull(np.concatenate(contours)), [1])
    if not _is_black_border(hull == 0, brightness, level):
        return None
    # The hull includes ringing, and the tips of the corners that are thinner than a sample.
    return cv2.erode(hull, KERNEL, iterations=3) == 0


def _detect_arcs(brightness: ImageArray) -> BoolArray | None:
    """Mask the concave arcs along opposite sides that undistortion leaves if it crops nothing."""
    height, width = brightness.shape
    midpoints = np.array([[0, -1], [height // 2] * 2]), np.array([[width // 2] * 2, [0, -1]])
    is_black_pair = (brightness[midpoints] <= BLACK_TOLERANCE).all(axis=1)
    if not is_black_pair.any():
        return None
    is_black = (brightness <= BLACK_TOLERANCE).view(np.uint8)
    labels = cv2.connectedComponents(is_black, connectivity=4)[1]
    arcs = [labels == label for label in set(labels[midpoints][is_black_pair].ravel().tolist())]
    mask: BoolArray = np.any(arcs, axis=0)
    return mask if _is_black_border(mask, brightness, 0) else None


def _is_black_border(mask: BoolArray, brightness: ImageArray, black_level: int) -> bool:
    """Check that `mask` is symmetric, is uniformly black inside and has a sharp boundary."""
    region = mask.view(np.uint8)
    dilated = cv2.dilate(region, KERNEL)
    interior = brightness[cv2.erode(region, KERNEL) > 0]
    boundary = brightness[cv2.dilate(dilated, KERNEL) > dilated]
    return bool(
        interior.size
        and boundary.size
        and min(dilated[::-1][mask].mean(), dilated[:, ::-1][mask].mean()) > MIN_SYMMETRIC_FRACTION
        and (interior <= black_level + BLACK_TOLERANCE).mean() > MIN_FLAT_FRACTION
        and (boundary > black_level + MIN_EDGE_CONTRAST).mean() > MIN_EDGE_FRACTION
    )
