"""Region statistics, and the six monocular cues of Ewerth et al. (the formulas are ours)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from monodepth_ros.image_proc.resize import compute_patch_grid, downsample
from monodepth_ros.utils.arrays import FloatArray, ImageArray

REGION_SIDE_PX = 4
"""Side of a region in the downsampled image."""

BORDER_FRACTION = 0.02
LOG_INTENSITY_OFFSET = 12.0
"""Gray levels added before the logarithm, so that noise in dark areas creates no edges."""

BAND_COUNT = 8
"""The sky and ground reference colors come from the first and last of this many row bands."""

VANISHING_POINT_REGULARIZATION = 0.02
"""Weight of the prior that the vanishing point is at the image center."""


@dataclass(frozen=True)
class RegionStatistics:
    """Statistics on a grid of regions. Each array but `pixels` has one entry per region."""

    pixels: ImageArray
    color: FloatArray
    """CIELAB in OpenCV's 8-bit units, with the three channels last."""

    # The structure tensor of log intensity, scaled so that its trace is the edge strength.
    xx: FloatArray
    xy: FloatArray
    yy: FloatArray

    fine_detail: FloatArray
    """The mean absolute Laplacian of log intensity."""

    # Region centers in [-0.5, 0.5], rightward and downward.
    x: FloatArray
    y: FloatArray

    @classmethod
    def from_image(cls, image: ImageArray, region_count: int) -> RegionStatistics:
        grid = compute_patch_grid(image.shape[1] / image.shape[0], region_count)
        pixels = downsample(image, REGION_SIDE_PX * grid[0], REGION_SIDE_PX * grid[1])
        pixels = _replace_border(pixels)
        gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        log_intensity = np.log(gray + np.float32(LOG_INTENSITY_OFFSET))
        grad_x = cv2.Sobel(log_intensity, -1, 1, 0, scale=1 / 8)
        grad_y = cv2.Sobel(log_intensity, -1, 0, 1, scale=1 / 8)
        magnitude = np.sqrt(grad_x * grad_x + grad_y * grad_y) + np.float32(1e-4)
        unit_y = grad_y / magnitude
        x, y = np.meshgrid(*((np.arange(n, dtype=np.float32) + 0.5) / n - 0.5 for n in grid))
        return cls(
            pixels=pixels,
            color=cv2.cvtColor(pool_regions(pixels), cv2.COLOR_RGB2Lab).astype(np.float32),
            xx=pool_regions(grad_x * (grad_x / magnitude)),
            xy=pool_regions(grad_x * unit_y),
            yy=pool_regions(grad_y * unit_y),
            fine_detail=pool_regions(abs(cv2.Laplacian(log_intensity, -1, scale=1 / 4))),
            x=x,
            y=y,
        )

    @property
    def edge_strength(self) -> FloatArray:
        return self.xx + self.yy


def _replace_border(pixels: ImageArray) -> ImageArray:
    """Replicate over the thin blank border of many cameras, which would be the strongest edge."""
    rows, columns = (round(side * BORDER_FRACTION) for side in pixels.shape[:2])
    interior = pixels[rows : len(pixels) - rows, columns : pixels.shape[1] - columns]
    return cv2.copyMakeBorder(interior, rows, rows, columns, columns, cv2.BORDER_REPLICATE)


def pool_regions(pixels: FloatArray) -> FloatArray:
    """Return the mean of each region."""
    grid = pixels.shape[1] // REGION_SIDE_PX, pixels.shape[0] // REGION_SIDE_PX
    return cv2.resize(pixels, grid, interpolation=cv2.INTER_AREA)


def compute_relative_height(regions: RegionStatistics) -> FloatArray:
    """Return 0 at the bottom and 1 at the top: distant objects meet the ground higher up."""
    return 0.5 - regions.y


def compute_atmospheric_perspective(regions: RegionStatistics) -> FloatArray:
    """Return the dark channel divided by its mean. Haze and blur raise it with distance."""
    red, green, blue = cv2.split(regions.pixels)
    dark_channel = cv2.erode(cv2.min(cv2.min(red, green), blue), np.ones((3, 3), np.uint8))
    haze = pool_regions(dark_channel).astype(np.float32) + 1
    return haze / haze.mean()


def compute_linear_perspective(regions: RegionStatistics) -> FloatArray:
    """Return each region's distance from the vanishing point."""
    x, y = estimate_vanishing_point(regions)
    return np.hypot(regions.x - x, regions.y - y)


def estimate_vanishing_point(regions: RegionStatistics) -> tuple[float, float]:
    """Return the least-squares intersection of the lines through diagonal edges."""
    rows, columns = regions.x.shape
    aspect_ratio = columns / rows
    weight = (regions.xy / (regions.edge_strength + 1e-3)) ** 2
    xx = weight * regions.xx * aspect_ratio
    xy = weight * regions.xy
    yy = weight * regions.yy / aspect_ratio
    normal_matrix = np.array([[xx.sum(), xy.sum()], [xy.sum(), yy.sum()]])
    right_side = [(xx * regions.x + xy * regions.y).sum(), (xy * regions.x + yy * regions.y).sum()]
    ridge = VANISHING_POINT_REGULARIZATION * normal_matrix.trace() + 1e-6
    x, y = np.linalg.solve(normal_matrix + ridge * np.eye(2), right_side)
    return float(x), float(y)


def compute_texture_gradient(regions: RegionStatistics) -> FloatArray:
    """Return the local edge density divided by its mean. It increases with distance."""
    density = cv2.blur(regions.fine_detail, (5, 5)) + np.float32(1e-4)
    return density / density.mean()


def compute_ground_similarity(regions: RegionStatistics) -> FloatArray:
    """Return the color similarity to the bottom band, which is usually near."""
    return _compute_color_similarity(regions.color, regions.color[-_count_band_rows(regions) :])


def compute_sky_similarity(regions: RegionStatistics) -> FloatArray:
    """Return the color similarity to the top band, which is usually far."""
    return _compute_color_similarity(regions.color, regions.color[: _count_band_rows(regions)])


def _count_band_rows(regions: RegionStatistics) -> int:
    return math.ceil(len(regions.color) / BAND_COUNT)


def _compute_color_similarity(color: FloatArray, band: FloatArray) -> FloatArray:
    difference = color - band.mean((0, 1))
    return -np.sqrt(np.einsum('ijk,ijk->ij', difference, difference))


SIX_CUES = {
    'relative_height': compute_relative_height,
    'atmospheric_perspective': compute_atmospheric_perspective,
    'linear_perspective': compute_linear_perspective,
    'texture_gradient': compute_texture_gradient,
    'ground_similarity': compute_ground_similarity,
    'sky_similarity': compute_sky_similarity,
}
"""The names and their order are part of the model format."""
