import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros import Camera

pytest.importorskip('embreex')

from monodepth_ros.synthetic import shapes
from monodepth_ros.synthetic.camera_poses import (
    compute_drive_pose,
    make_camera_pose,
    sample_camera_pose,
)
from monodepth_ros.synthetic.config import RenderConfig
from monodepth_ros.synthetic.lighting import Lighting
from monodepth_ros.synthetic.mesh import SceneMesh
from monodepth_ros.synthetic.objects import fixtures, furniture, people, vehicles
from monodepth_ros.synthetic.renderer import Renderer
from monodepth_ros.synthetic.samples import SCENE_BUILDERS, render_sample
from monodepth_ros.synthetic.scene import Scene
from monodepth_ros.synthetic.scene_random import SceneRandom
from monodepth_ros.synthetic.textures import TextureAtlas

BOX_POSITION = np.array([4, 0.5, 0])
BOX_SIZE = np.array([1, 2, 1.5])
BOX_YAW = 0.4


@pytest.fixture(scope='module')
def box_on_ground():
    scene = Scene(SceneRandom(1))
    scene.add_object().add(scene.materials.create_soil(), (0, 0, -1), (4000, 4000, 1))
    scene.add_object(*BOX_POSITION, BOX_YAW).add(
        scene.materials.create_paint(), (0, 0, 0), tuple(BOX_SIZE)
    )
    return Renderer(SceneMesh(scene), Lighting(scene), TextureAtlas(0))


@given(st.floats(0.1, 2), st.floats(50, 120), *[st.floats(-0.5, 0.5)] * 3)
def test_depth_matches_analytic_geometry(box_on_ground, height, fov, yaw, pitch, roll):
    focal = Camera.from_fov(96, 72, fov).fx
    camera = Camera(96, 72, focal, 1.1 * focal, 44, 39)
    pose = make_camera_pose((0, 0, height), yaw, pitch, roll)
    v, u = np.mgrid[:72, :96]
    rays = np.dstack([(u - 44) / focal, (v - 39) / (1.1 * focal), np.ones_like(u)]) @ pose[:3, :3].T
    cos = math.cos(BOX_YAW)
    sin = math.sin(BOX_YAW)
    to_box = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    ray_origin = (pose[:3, 3] - BOX_POSITION) @ to_box - (0, 0, BOX_SIZE[2] / 2)
    with np.errstate(all='ignore'):
        ground = np.where(rays[..., 2] < 0, -height / rays[..., 2], np.inf)
        faces = np.array([(side * BOX_SIZE / 2 - ray_origin) / (rays @ to_box) for side in (-1, 1)])
    entry_depth = faces.min(0).max(2)
    exit_depth = faces.max(0).min(2)
    box = np.where((entry_depth > 0) & (entry_depth < exit_depth), entry_depth, np.inf)
    expected = np.minimum(ground, box)

    buffers = box_on_ground.render(camera, pose)
    unambiguous_mask = (abs(entry_depth - exit_depth) > 1e-3) & (abs(rays[..., 2]) > 0.01)
    assert np.allclose(
        buffers.depth[unambiguous_mask], expected[unambiguous_mask], rtol=2e-3, atol=1e-4
    )
    assert np.array_equal(
        buffers.segments[unambiguous_mask] == 0, np.isinf(expected[unambiguous_mask])
    )
    assert (buffers.segments[unambiguous_mask & (box < ground - 0.01)] == 2).all()
    assert np.isfinite(buffers.radiance).all()


def test_view_distance_bounds_center_depth_over_ground_plane():
    scene = Scene(SceneRandom(0))
    scene.add_object().add(scene.materials.create_soil(), (0, 0, -1), (100, 100, 1))
    mesh = SceneMesh(scene)
    camera = Camera.from_fov(32, 24, 60)
    config = RenderConfig(camera_height=2, camera_pitch=45, view_distance=1.5)
    poses = np.array([sample_camera_pose(scene, mesh, camera, config) for _ in range(100)])
    center_depths = poses[:, 2, 3] / -poses[:, 2, 2]
    assert 0.3 <= center_depths.min() < 0.35
    assert 1.4 < center_depths.max() <= 1.5


def test_level_camera_has_x_right_and_y_down():
    assert np.allclose(
        make_camera_pose((0, 0, 1), 0)[:3, :3].T, [(0, -1, 0), (0, 0, -1), (1, 0, 0)]
    )


@pytest.mark.parametrize(
    'name', [n for n, s in vars(shapes).items() if isinstance(s, shapes.Shape) and n != 'LEAVES']
)
def test_solids_have_outward_winding(name):
    assert 0.2 < np.linalg.det(getattr(shapes, name).vertices).sum() / 6 < 1.001


@pytest.mark.parametrize(
    ('build', 'length_range', 'height_range'),
    [
        (people.build_person, (0.2, 0.95), (1.5, 1.95)),
        (vehicles.build_car, (3.6, 4.9), (1.35, 1.7)),
        (furniture.build_random_chair, (0.4, 0.8), (0.75, 1.15)),
        (lambda obj: fixtures.build_door(obj, 0.9), (0.1, 0.25), (2, 2.2)),
    ],
)
@given(seed=st.integers(0, 10**6))
def test_objects_have_realistic_dimensions(build, length_range, height_range, seed):
    scene = Scene(SceneRandom(seed))
    build(scene.add_object())
    x, y = np.meshgrid(np.linspace(-3, 3, 200), np.linspace(-0.5, 0.5, 21))
    from_above = np.dstack([x, y, np.full_like(x, 5)])
    surface_heights = (
        5
        - SceneMesh(scene).trace_rays(from_above, np.broadcast_to((0, 0, -1), from_above.shape))[
            'tfar'
        ]
    )
    assert length_range[0] <= np.ptp(x[surface_heights > 0]) <= length_range[1]
    assert height_range[0] <= surface_heights.max() <= height_range[1]


@pytest.mark.parametrize('scene_type', SCENE_BUILDERS)
def test_drive_trajectory_is_smooth_and_collision_free(scene_type):
    for seed in range(12):
        scene = Scene(SceneRandom(seed), keep_lane_clear=True)
        SCENE_BUILDERS[scene_type](scene)
        mesh = SceneMesh(scene)
        times = np.arange(0, 2 * scene.lane_length_m / scene.speed_m_per_s + 12, 0.2)
        poses = np.array([compute_drive_pose(scene, 0, time) for time in times])
        steps = np.diff(poses[:, :3, 3], axis=0)
        assert np.linalg.norm(steps, axis=1).max() < 0.21 * scene.speed_m_per_s
        assert np.einsum('ni,ni->n', poses[1:, :3, 2], poses[:-1, :3, 2]).min() > 0.97
        for height in (0.1, 0.7, 1.2, 2):
            assert not mesh.is_occluded(poses[:-1, :3, 3] + (0, 0, height), steps + 1e-6).any()


def test_random_cameras_span_their_ranges():
    samples = [
        render_sample(RenderConfig(scenes='indoor', size='32x24'), index) for index in range(120)
    ]
    heights = [sample.pose[2, 3] for sample in samples]
    fovs = [2 * math.degrees(math.atan(16 / sample.camera.fx)) for sample in samples]
    assert 0.1 <= min(heights) < 0.2 < 1.8 < max(heights) <= 2
    assert 50 <= min(fovs) < 55 < 110 < max(fovs) <= 120
    assert all(np.isfinite(sample.depth).all() for sample in samples)
