from dataclasses import replace

import cv2
import numpy as np
import pytest
from builders import VGA_CAMERA, PlaneMethod, get_xyz

from monodepth_ros import Calibration, Camera, FieldOfView, MonodepthError, Pipeline
from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.image_proc.quality import check_image_quality
from monodepth_ros.methods.base import DepthEstimate, DepthType

RNG = np.random.default_rng(0)
SHAPE = (480, 640, 3)
GLOW = np.exp(-(((np.indices(SHAPE[:2]).T - (200, 300)) / 300) ** 2).sum(2)).T[..., None]
FEATURELESS_FRAMES = {
    'black': np.zeros(SHAPE),
    'white': np.full(SHAPE, 255),
    'gray': np.full(SHAPE, 120),
    'uniform noise': RNG.integers(0, 256, SHAPE),
    'gray noise': RNG.normal(128, 30, (480, 640, 1)).repeat(3, 2),
    'lens cap': RNG.normal(10, 4, SHAPE),
    'finger': GLOW * (160, 30, 20) + RNG.normal(5, 3, SHAPE),
}


def test_image_with_camera_produces_all_outputs(pipeline, sample_image):
    result = pipeline.process(sample_image, FieldOfView(37))
    assert result.depth.shape == (480, 640)
    assert result.depth.dtype == np.float32
    assert result.depth[460, 100] < result.depth[40, 200]
    assert 1.5 < np.median(result.depth) < 5
    assert len(result.cloud) > 0.7 * result.estimate.depth.size
    assert result.ranking.shape == (12, 16)
    assert result.preview.shape == (480, 640, 3)


def test_image_without_camera_produces_no_metric_outputs(pipeline, sample_image):
    result = pipeline.process(sample_image)
    assert result.ranking.min() == 1
    for output in ('depth', 'cloud'):
        with pytest.raises(MonodepthError, match='focal length'):
            getattr(result, output)


@pytest.mark.parametrize('size', [(1280, 720), (480, 640), (1242, 375), (64, 48), (2000, 30)])
def test_depth_has_size_of_image(pipeline, sample_image, size):
    depth = pipeline.process(cv2.resize(sample_image, size), FieldOfView(60)).depth
    assert depth.shape == size[::-1]
    assert np.isfinite(depth).all()


@pytest.mark.parametrize(
    'image',
    [
        None,
        'a.jpg',
        np.zeros(9),
        np.zeros((3, 9, 9)),
        np.zeros((0, 0, 3), np.uint8),
        np.full((9, 9, 3), -2.1),
        np.full((9, 9), np.nan),
        np.full((9, 9), 1023, np.uint16),
    ],
)
def test_invalid_image_is_rejected(pipeline, image):
    with pytest.raises(MonodepthError, match='the image'):
        pipeline.process(image)


def compute_center_crop_error(pipeline, image, camera):
    left = camera.width // 6
    top = camera.height // 6
    window = np.s_[top:-top, left:-left]
    crop = image[window]
    crop_camera = Camera(
        crop.shape[1], crop.shape[0], camera.fx, camera.fy, camera.cx - left, camera.cy - top
    )
    return np.median(
        abs(
            pipeline.process(crop, crop_camera).depth
            / pipeline.process(image, camera).depth[window]
            - 1
        )
    )


@pytest.mark.parametrize('name', ['nyu_val', 'office_walk'])
def test_center_crop_depth_matches_full_frame(pipeline, data_directory, name):
    results = [pipeline.process_frame(frame) for frame in open_dataset(data_directory / name)[::20]]
    assert (
        np.median([compute_center_crop_error(pipeline, r.image, r.camera) for r in results]) < 0.1
    )


def test_center_crop_error_is_bounded_at_narrow_field_of_view(pipeline, sample_image):
    """The bundled model is less consistent at 37 degrees than the 10% of the datasets above."""
    assert compute_center_crop_error(pipeline, sample_image, Camera.from_fov(640, 480, 37)) < 0.16


class BrightnessMethod:
    name = 'neural'
    device = 'cpu'
    depth_type = DepthType.METRIC
    predicts_uncertainty = False
    max_useful_pixel_count = 10**7

    def estimate(self, image, camera):
        depth = 1 + cv2.resize(image[..., 0].astype(np.float32), (160, 120)) / 64
        return DepthEstimate.from_prediction(depth, self.depth_type, camera)


@pytest.mark.parametrize(
    ('model', 'd', 'rectified'),
    [
        ('plumb_bob', (-0.3, 0.1, 0.002, -0.001, 0), False),
        ('equidistant', (0.05, -0.02, 0.01, 0), False),
        ('plumb_bob', (-0.3, 0.1, 0, 0, 0), True),
    ],
)
def test_plane_is_flat_for_each_distortion_model(model, d, rectified, sample_image):
    pixels = np.dstack(np.meshgrid(np.arange(640.0), np.arange(480.0))).reshape(-1, 1, 2)
    opencv_model = cv2.fisheye if model == 'equidistant' else cv2
    rays = opencv_model.undistortPoints(
        pixels, VGA_CAMERA.matrix, np.array(d) * (not rectified)
    ).reshape(480, 640, 2)
    image = sample_image.copy()
    image[..., 0] = ((2 / (rays @ (0.4, 0.3) + 1) - 1) * 64).round().clip(0, 255)
    calibration = replace(Calibration.from_camera(VGA_CAMERA), d=d, distortion_model=model)

    def compute_max_plane_error(rectified):
        cloud = (
            Pipeline(method=BrightnessMethod())
            .process(image, calibration, rectified=rectified)
            .cloud
        )
        return abs(get_xyz(cloud) @ (0.4, 0.3, 1) - 2).max()

    assert compute_max_plane_error(rectified) < 0.02
    assert compute_max_plane_error(not rectified) > 0.08


@pytest.mark.parametrize('name', FEATURELESS_FRAMES)
def test_featureless_frame_has_unknown_depth(name):
    method = PlaneMethod()
    result = Pipeline(method=method).process(
        FEATURELESS_FRAMES[name].clip(0, 255).astype(np.uint8), VGA_CAMERA
    )
    assert result.fault
    assert result.depth.shape == (480, 640)
    assert np.isnan(result.depth).all()
    assert len(result.cloud) == 0
    assert not result.ranking.any()
    assert not result.preview.any()
    assert method.call_count == 0


def test_dim_scene_passes_quality_check(sample_image):
    assert check_image_quality(sample_image // 10) is None


def test_noisy_scene_passes_quality_check(sample_image):
    noisy_image = sample_image + np.random.default_rng(0).normal(0, 20, SHAPE)
    assert check_image_quality(noisy_image.clip(0, 255).astype(np.uint8)) is None


@pytest.mark.parametrize(
    'name', ['nyu_val', 'office_walk', 'desk_30hz', 'low_camera', 'street_val']
)
def test_real_frames_pass_quality_check(data_directory, name):
    faults = {
        check_image_quality(frame.load_image()) for frame in open_dataset(data_directory / name)
    }
    assert faults == {None}
