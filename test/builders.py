"""Test scenes, dataset directories and methods with known depth."""

import time
from dataclasses import dataclass

import cv2
import numpy as np
import yaml

from monodepth_ros import Camera
from monodepth_ros.methods.base import DepthEstimate, DepthType

VGA_CAMERA = Camera(640, 480, 520.0, 515.0, 325.0, 245.0)
TINY_TRAINING_FLAGS = [
    '--backbone',
    'none',
    '--batch-size',
    '2',
    '--frozen-layers',
    '0',
    '--device',
    'cpu',
]


def compute_plane_depth(camera, normal, offset):
    """Depth of the plane normal . point = offset; +Inf where a ray misses it."""
    v, u = np.mgrid[: camera.height, : camera.width]
    dot_products = (
        normal[0] * (u - camera.cx) / camera.fx
        + normal[1] * (v - camera.cy) / camera.fy
        + normal[2]
    )
    return np.where(dot_products > 1e-6, offset / np.maximum(dot_products, 1e-6), np.inf).astype(
        np.float32
    )


def get_xyz(cloud):
    return np.column_stack([cloud[axis] for axis in 'xyz'])


@dataclass
class PlaneMethod:
    """Returns the same tilted plane for every image, after `delay_s`."""

    delay_s: float = 0.0
    broken_value: float | None = None
    call_count: int = 0

    name = 'neural'
    device = 'cpu'
    depth_type = DepthType.METRIC
    predicts_uncertainty = True
    max_useful_pixel_count = 0
    normal = (0.1, 0.3, 0.95)
    offset = 2.0

    def estimate(self, image, camera):
        self.call_count += 1
        time.sleep(self.delay_s)
        depth = compute_plane_depth(
            (camera or VGA_CAMERA).resized(160, 120), self.normal, self.offset
        )
        if self.broken_value is not None:
            depth[:] = self.broken_value
        return DepthEstimate.from_prediction(
            depth, self.depth_type, camera, np.full_like(depth, 0.05)
        )


def write_camera(path, camera):
    matrix = {'rows': 3, 'cols': 3, 'data': camera.matrix.ravel().tolist()}
    content = {'image_width': camera.width, 'image_height': camera.height, 'camera_matrix': matrix}
    path.write_text(yaml.safe_dump(content))
    return path


def write_image(path, rgb):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), rgb[..., ::-1])[1].tobytes())
    return path


def write_rgbd_directory(directory, count=8, valid_fraction=1.0):
    """Textured floors whose brightness falls with depth, so even a tiny network can learn them."""
    camera = Camera.from_fov(128, 96, 60)
    rng = np.random.default_rng(0)
    (directory / 'depth').mkdir(parents=True)
    write_camera(directory / 'camera.yaml', camera)
    for index in range(count):
        depth = compute_plane_depth(
            camera, (rng.uniform(-0.2, 0.2), 0.6, 0.8), rng.uniform(0.9, 1.1)
        )
        texture = cv2.resize(
            rng.uniform(0.7, 1.3, (12, 16, 1)), camera.size, interpolation=cv2.INTER_NEAREST
        )
        image = np.clip(150 / depth * texture, 0, 255).astype(np.uint8)
        write_image(directory / 'rgb' / f'{index}.png', np.dstack([image] * 3))
        depth[rng.random(depth.shape) >= valid_fraction] = 0
        cv2.imwrite(
            str(directory / 'depth' / f'{index}.png'), (depth * 1000).round().astype(np.uint16)
        )
    return directory


def write_labels(path, rows):
    """Each row is an image, two points and their order."""
    lines = [','.join(map(str, (image, *a, *b, order))) for image, a, b, order in rows]
    path.write_text('\n'.join(['image,a_x,a_y,b_x,b_y,a_is', *lines]))
    return path


def write_blob_directory(directory, count, *, bright_order):
    """Images of bright and dark blobs, with no camera and no depth, and their label file."""
    rng = np.random.default_rng(count)
    rows = []
    for index in range(count):
        blobs = rng.random((3, 4)) < 0.5
        blobs[0, :2] = True, False
        gray = np.where(blobs, 210, 50).repeat(32, 0).repeat(32, 1)
        gray = gray + rng.integers(-9, 9, (12, 16)).repeat(8, 0).repeat(8, 1)
        write_image(directory / f'{index}.png', np.dstack([gray.astype(np.uint8)] * 3))
        bright, dark = (rng.permutation(np.argwhere(m)[:, ::-1]) * 32 + 16 for m in (blobs, ~blobs))
        key = f'./{directory.name}/{index}'
        rows += [(key, a, b, bright_order) for a, b in zip(bright, dark, strict=False)]
    return directory, write_labels(directory.with_suffix('.csv'), rows)
