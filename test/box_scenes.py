"""Rooms of textured boxes, with exact depth from any pose, and a stub depth method."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from monodepth_ros import Camera
from monodepth_ros.methods.base import DepthEstimate, DepthType

CAMERA = Camera.from_fov(256, 192, 70)
OPTICAL_AXES = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
TEXTURE = cv2.GaussianBlur(np.random.default_rng(0).random((256, 256), np.float32), (0, 0), 1.2)
FRAME_PERIOD_NS = 10**9 // 30
CRATE = ((2.0, -0.3, 0), (2.6, 0.9, 1.1))


def make_pose(x=0.0, y=0.0, height=0.8, yaw=0.0, pitch=0.0, roll=0.0):
    """The optical frame in a world with z up. Degrees; a positive pitch looks down."""
    rotation = Rotation.from_euler('xyz', (roll, pitch, yaw), degrees=True)
    pose = np.eye(4)
    pose[:3, :3] = rotation.as_matrix() @ OPTICAL_AXES
    pose[:3, 3] = x, y, height
    return pose


def render_room(pose, *boxes, end=5.0, camera=CAMERA):
    """Ray-cast the image and depth of a room that ends at x = `end`.

    Each box is a pair of opposite corners.
    """
    origin = pose[:3, 3]
    u, v = np.meshgrid(np.arange(camera.width), np.arange(camera.height))
    rays = np.dstack(camera.unproject(u, v, np.ones(u.shape))) @ pose[:3, :3].T + 1e-9
    walls = [(np.array(corner) - origin) / rays for corner in ((-9, -4, 0), (end, 4, 2.8))]
    depth = np.maximum(*walls).min(2)
    for box in boxes:
        slabs = [(np.array(corner) - origin) / rays for corner in box]
        entry_depth = np.minimum(*slabs).max(2)
        exit_depth = np.maximum(*slabs).min(2)
        is_hit = (entry_depth > 0) & (entry_depth < exit_depth)
        depth = np.where(is_hit, np.minimum(entry_depth, depth), depth)
    x, y, z = (24 * (origin + rays * depth[..., None])).astype('f4').transpose(2, 0, 1)
    texture = cv2.remap(TEXTURE, (x + y) % 255, (y - x + 1.5 * z) % 255, cv2.INTER_LINEAR)
    image = np.dstack([(128 + 900 * (texture - 0.5)).clip(0, 255).astype(np.uint8)] * 3)
    return image, depth.astype(np.float32)


def extract_scan_line(depth, camera=CAMERA):
    row = camera.height // 2
    return np.array(
        camera.unproject(np.arange(camera.width), np.full(camera.width, row), depth[row])
    )


@dataclass
class StubMethod:
    """Returns its current `depth` and `relative_error` for every image."""

    depth: np.ndarray = field(default_factory=lambda: render_room(make_pose())[1])
    relative_error: np.ndarray | float = 0.05
    depth_type: DepthType = DepthType.METRIC
    scale_error: float | None = None
    ground_mask: np.ndarray | None = None

    name = 'neural'
    device = 'cpu'
    predicts_uncertainty = True
    max_useful_pixel_count = 10**7

    def estimate(self, image, camera):
        depth = np.array(self.depth, np.float32)
        relative_error = np.float32(self.relative_error + np.zeros_like(depth))
        estimate = DepthEstimate.from_prediction(depth, self.depth_type, camera, relative_error)
        return replace(estimate, scale_error=self.scale_error, ground_mask=self.ground_mask)
