from collections import Counter

import numpy as np
import pytest
from builders import compute_plane_depth
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from monodepth_ros import Camera, MonodepthError
from monodepth_ros.datasets.frame import Frame, PointPairs
from monodepth_ros.geometry.projection import sample_nearest
from monodepth_ros.image_proc.cue_removal import remove_cue
from monodepth_ros.training.config import NeuralRecipe

pytest.importorskip('torch')

from monodepth_ros.training.neural import augmentation
from monodepth_ros.training.neural.batches import BatchDataset

CAMERA = Camera(640, 480, 550, 560, 330, 228)
PLANE_NORMAL = np.array([0.3, 0.4, 1])
PLANE_DEPTH = compute_plane_depth(CAMERA, PLANE_NORMAL, 2)
CONFIG = augmentation.AugmentationConfig(max_zoom=2.5, max_roll_degrees=35)
OUTPUT_STRIDE_PX = 14 / 8


@given(*[st.floats(-0.25, 0.25)] * 3, st.floats(30, 90))
def test_warped_plane_depth_matches_rotated_plane(pitch, yaw, roll, fov):
    rotation = Rotation.from_rotvec((pitch, yaw, roll)).as_matrix()
    virtual_camera = Camera.from_fov(80, 60, fov)
    depth = augmentation.warp_depth(PLANE_DEPTH, CAMERA, virtual_camera, rotation)
    expected = compute_plane_depth(virtual_camera, PLANE_NORMAL @ rotation, 2)
    valid_mask = np.isfinite(depth)
    assert valid_mask.mean() > 0.2
    assert np.allclose(depth[valid_mask], expected[valid_mask], rtol=2e-3)


@given(st.integers(0, 10**6), st.sampled_from([(20, 15), (9, 12), (26, 11)]))
def test_depth_target_stays_aligned_with_image(seed, grid):
    is_sky = np.random.default_rng(0).random((12, 16)).repeat(40, 0).repeat(40, 1) > 0.5
    image = np.dstack([is_sky * np.uint8(255)] * 3)
    depth = np.where(is_sky, np.float32('inf'), PLANE_DEPTH)
    rng = np.random.default_rng(seed)
    view = augmentation.sample_virtual_view(image, depth, CAMERA, grid, CONFIG, rng)
    v, u = np.nonzero(~np.isnan(view.target))
    rows, columns = (((index + 0.5) * OUTPUT_STRIDE_PX).astype(int) for index in (v, u))
    is_bright = view.image[rows, columns, 0] > 127
    assert len(v) > 0.6 * view.target.size
    assert (is_bright == np.isinf(view.target[v, u])).mean() > 0.95


@given(st.integers(0, 10**6))
def test_labeled_points_stay_aligned_with_image(seed):
    x, y = np.meshgrid(np.linspace(0, 255, 640), np.linspace(0, 255, 480))
    image = np.dstack([x, y, y]).astype(np.uint8)
    rng = np.random.default_rng(seed)
    pairs = PointPairs(rng.uniform(0.1, 0.9, (400, 2, 2)), np.arange(400))
    view = augmentation.sample_virtual_view(
        image, PLANE_DEPTH, CAMERA, (20, 15), CONFIG, rng, pairs
    )
    assert len(view.point_pairs.orders)
    source_points = sample_nearest(view.image, view.point_pairs.points)[..., :2] / 255
    assert source_points == pytest.approx(pairs.points[view.point_pairs.orders], abs=0.012)


def test_focal_length_matches_virtual_camera():
    """On a unit sphere around the camera, 1 / z^2 = 1 + (pixel radius / focal length)^2."""
    x, y, _ = CAMERA.unproject(*np.meshgrid(np.arange(640), np.arange(480)), 1)
    sphere_depth = (1 + x**2 + y**2).astype('f4') ** -0.5
    image = np.zeros((480, 640, 3), np.uint8)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        view = augmentation.sample_virtual_view(image, sphere_depth, CAMERA, (20, 15), CONFIG, rng)
        v, u = np.nonzero(np.isfinite(view.target))
        design = np.column_stack([u**2 + v**2, u, v, np.ones_like(u)])
        curvature = np.linalg.lstsq(design, np.exp(-2 * view.target[v, u]), rcond=None)[0][0]
        assert curvature**-0.5 == pytest.approx(view.focal_length / OUTPUT_STRIDE_PX, rel=0.01)


def create_constant_depth_frames(depth_m, width):
    image = np.zeros((24, width, 3), np.uint8)
    depth = np.full((24, width), depth_m, np.float32)
    return [Frame('constant', image, Camera.from_fov(width, 24, 30), ground_truth=depth)]


@pytest.fixture(scope='module')
def sampled_depths():
    """The depth of each image in 150 batches. Only the dataset at 3 m has wide images."""
    datasets = [create_constant_depth_frames(*values) for values in ((1, 32), (2, 32), (3, 80))]
    batches = BatchDataset(datasets, NeuralRecipe(shares='5, 2,3', batch_size=3), 0)
    return np.array([np.nanmedian(batches[step][2].exp(), (1, 2)).round() for step in range(150)])


def test_datasets_are_sampled_by_weight(sampled_depths):
    fractions = [(sampled_depths == depth).mean() for depth in (1, 2, 3)]
    assert fractions == pytest.approx([0.5, 0.2, 0.3], abs=0.08)


def test_batches_do_not_mix_aspect_ratios(sampled_depths):
    assert set((sampled_depths == 3).sum(1)) == {0, 3}


@pytest.mark.parametrize('shares', ['1', '1,0', '1,nan', '1;2'])
def test_invalid_shares_are_rejected(shares):
    with pytest.raises(MonodepthError, match='each of the 2 inputs'):
        BatchDataset([create_constant_depth_frames(1, 32)] * 2, NeuralRecipe(shares=shares), 0)


def test_cues_are_removed_with_their_probabilities(sample_image):
    image = sample_image[::16, ::16].copy()
    sample = Frame('photo', image, segments=np.array([[0, 1]])).load()
    removal = augmentation.CueRemoval({'texture': 0.3, 'intensity': 0, 'hue': 0.1})
    rng = np.random.default_rng(0)
    counts = Counter(removal.apply(sample, rng).image.tobytes() for _ in range(1000))
    variants = [image, *(remove_cue(image, sample.segments, cue) for cue in ('texture', 'hue'))]
    variant_counts = [counts[variant.tobytes()] for variant in variants]
    assert variant_counts == pytest.approx([600, 300, 100], abs=40)
    assert len(counts) == 3
