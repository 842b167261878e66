"""The downscaled path for large images matches the full-resolution path."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from monodepth_ros import Calibration, Camera
from monodepth_ros.conversions.image import ImageDecoder
from monodepth_ros.geometry.rectification import Rectifier

SIZE = 1920, 1440
PINHOLE = Calibration.from_camera(Camera.from_fov(*SIZE, 60))
DISTORTED = replace(PINHOLE, d=(-0.3, 0.05, 0.0, 0.0, 0.0))


@pytest.mark.parametrize('downscale_factor', [1, 4])
def test_downscaled_rectification_matches_full_resolution(downscale_factor):
    coordinates = np.dstack(np.meshgrid(*map(np.arange, SIZE))).astype(np.float32)
    rectifier = Rectifier(DISTORTED, *SIZE, False)
    raw = cv2.resize(
        coordinates,
        None,
        fx=1 / downscale_factor,
        fy=1 / downscale_factor,
        interpolation=cv2.INTER_AREA,
    )
    expected = cv2.resize(
        rectifier.rectify_image(coordinates), (320, 240), interpolation=cv2.INTER_AREA
    )
    assert abs(rectifier.rectify_downscaled(raw, 320 * 240) - expected).max() < 0.2


@pytest.mark.parametrize('calibration', [PINHOLE, DISTORTED])
def test_reduced_jpeg_decoding_matches_full_resolution(pipeline, sample_image, calibration):
    data = cv2.imencode('.jpg', cv2.resize(sample_image, SIZE))[1].tobytes()
    message = SimpleNamespace(format='jpeg', data=data)
    lazy_image = ImageDecoder().decode_lazy_image(message, pipeline.max_useful_pixel_count)
    full_image = ImageDecoder().decode_image(message)
    assert lazy_image.downscaled.size <= full_image.size / 4
    result = pipeline.process(lazy_image, calibration)
    expected = pipeline.process(full_image, calibration)
    assert result.camera == expected.camera
    assert np.array_equal(
        result.image, Rectifier(calibration, *SIZE, False).rectify_image(full_image)
    )
    assert np.median(abs(result.depth / expected.depth - 1)) < 0.03
