"""Projection between 3D points and pixels, and registration of another sensor's depth."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from monodepth_ros.geometry.camera import Camera
from monodepth_ros.image_proc.resize import (
    MAX_GROUND_TRUTH_PIXEL_COUNT,
    fit_size_to_pixel_count,
    subsample_ground_truth,
)
from monodepth_ros.utils.arrays import BoolArray, FloatArray, ImageArray


def normalize_pixel_coordinates(pixels: FloatArray, size: int | Sequence[int]) -> FloatArray:
    """Convert pixel coordinates to fractions of `size`; 0 and 1 are the image's outer edges."""
    return (pixels + 0.5) / size


def denormalize_pixel_coordinates(coordinates: FloatArray, size: Sequence[int]) -> FloatArray:
    """The inverse of `normalize_pixel_coordinates`."""
    return coordinates * size - 0.5


def sample_nearest(image: FloatArray, normalized_coordinates: FloatArray) -> FloatArray:
    """Return the values of `image` at coordinates in [0, 1], with x and y in the last axis."""
    size = np.array(image.shape[1::-1])
    pixels = np.minimum((normalized_coordinates * size).astype(int), size - 1)
    return image[pixels[..., 1], pixels[..., 0]]


def is_inside_image(pixels: FloatArray, image: ImageArray) -> BoolArray:
    u, v = pixels.T
    height, width = image.shape[:2]
    return (u >= 0) & (v >= 0) & (u <= width - 1) & (v <= height - 1)


def make_pixel_grid(camera: Camera) -> tuple[FloatArray, FloatArray]:
    """Return u as a row and v as a column, in float32. They broadcast to the image's shape."""
    u = np.arange(camera.width, dtype=np.float32)
    v = np.arange(camera.height, dtype=np.float32)
    return u, v[:, None]


def unproject_pixels(pixels: FloatArray, camera: Camera) -> FloatArray:
    """Return the rays of `pixels` as (count, 3), with z = 1."""
    rays = np.ones((len(pixels), 3))
    rays[:, 0], rays[:, 1], _ = camera.unproject(pixels[:, 0], pixels[:, 1], 1)
    return rays


def project_points(points: FloatArray, camera: Camera) -> FloatArray:
    """Project (count, 3) `points`. Those behind the camera map far outside the image."""
    z = np.maximum(points[:, 2:], 1e-9)
    return points[:, :2] / z * (camera.fx, camera.fy) + (camera.cx, camera.cy)


def points_to_depth_image(
    points: FloatArray | list[FloatArray], pose: FloatArray, camera: Camera
) -> FloatArray:
    """Return a depth image with the nearest point in each pixel, or NaN (a z-buffer).

    ``points`` is x, y and z, and ``pose`` transforms them to the frame of the camera's images.
    """
    camera = camera.resized(*fit_size_to_pixel_count(*camera.size, MAX_GROUND_TRUTH_PIXEL_COUNT))
    to_pixels = (camera.matrix @ (_make_offset_pose(camera, -1) @ pose)[:3]).astype(np.float32)
    # Not a matrix product: BLAS would wake threads that then spin against the network's.
    x, y, z = (a * points[0] + b * points[1] + c * points[2] + d for a, b, c, d in to_pixels)
    with np.errstate(divide='ignore', invalid='ignore'):
        u, v = np.rint(x / z), np.rint(y / z)
    in_view = (z > 0) & (u >= 0) & (u < camera.width) & (v >= 0) & (v < camera.height)
    # Points out of view are written to one extra element, which is faster than filtering.
    pixel_count = camera.width * camera.height
    depth = np.full(pixel_count + 1, np.inf, np.float32)
    with np.errstate(invalid='ignore'):
        np.minimum.at(
            depth, np.where(in_view, v * camera.width + u, pixel_count).astype(np.intp), z
        )
    np.putmask(depth, depth == np.inf, np.nan)
    return depth[:pixel_count].reshape(camera.height, camera.width)


def _make_offset_pose(camera: Camera, sign: int = 1) -> FloatArray:
    """From the optical center to the frame of the camera's images; the inverse for ``sign`` -1."""
    pose = np.eye(4)
    pose[:2, 3] = np.multiply(camera.offset_m, sign)
    return pose


def register_depth(
    depth: FloatArray, depth_camera: Camera, pose: FloatArray, camera: Camera
) -> FloatArray:
    """Reproject the image `depth` of `depth_camera` into `camera`, by the extrinsics `pose`.

    The angular resolution of the result never exceeds that of `depth`, so that the background does
    not show between the samples of a nearer surface.
    """
    depth = subsample_ground_truth(depth)
    depth_camera = depth_camera.resized(depth.shape[1], depth.shape[0])
    focal_ratio = depth_camera.focal_length / camera.focal_length
    sample_count = camera.width * camera.height * focal_ratio**2
    camera = camera.resized(*fit_size_to_pixel_count(*camera.size, sample_count))
    has_same_intrinsics = depth_camera.size == camera.size and np.allclose(
        depth_camera.matrix, camera.matrix, atol=0.1
    )
    pose = pose @ _make_offset_pose(depth_camera)
    if has_same_intrinsics and np.allclose(pose, _make_offset_pose(camera)):
        return depth
    u, v = make_pixel_grid(depth_camera)
    points = [axis.ravel() for axis in depth_camera.unproject(u, v, depth)]
    return points_to_depth_image(points, pose, camera)
