from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from monodepth_ros.conversions.image import ImageDecoder
from monodepth_ros.conversions.outputs import to_image_fields


@pytest.fixture(scope='module')
def gray(sample_image):
    """Values from 0 to 1, with both ends well populated."""
    return np.clip((sample_image[..., 1] - 20.0) / 180, 0, 1)


def decode_stream(*frames):
    decoder = ImageDecoder()
    messages = (SimpleNamespace(**to_image_fields(f.astype(np.uint16), 'mono16')) for f in frames)
    return [decoder.decode_image(message)[..., 0].astype(int) for message in messages]


def test_stuck_pixel_does_not_darken_a_10_bit_image(gray):
    pixels = (gray * 1023).astype(int)
    pixels[0, 0] = 65535
    assert np.array_equal(decode_stream(pixels)[0], np.minimum(pixels >> 2, 255))


@pytest.mark.parametrize('maxima', [[1010, 1040, 1010, 1040], [1040, 1010, 1040, 1010]])
def test_dim_12_bit_frames_do_not_flicker(gray, maxima):
    images = decode_stream(*(np.where(gray == 1, maximum, gray * 1000) for maximum in maxima))
    assert np.ptp([np.median(image) for image in images]) <= 2


def test_thermal_counts_use_the_full_contrast(gray):
    assert abs(decode_stream(7000 + gray * 1000)[0] - gray * 255).max() <= 2


def test_thermal_background_is_steady_when_a_warm_object_leaves(gray):
    background = 7000 + gray * 600
    with_object = background.copy()
    with_object[:100, :100] = 8000
    first, second = decode_stream(with_object, background)
    assert np.array_equal(first[100:], second[100:])


def test_window_recovers_after_a_saturated_frame(gray):
    images = decode_stream(gray * 1023, np.full_like(gray, 65535), gray * 1023)
    assert np.array_equal(images[2], images[0])


def test_sensor_noise_is_not_amplified():
    noise = np.random.default_rng(0).integers(4090, 4100, (48, 64))
    assert np.ptp(decode_stream(noise)[0]) <= 9


@given(st.lists(arrays(np.uint16, array_shapes(min_dims=2, max_dims=2)), min_size=1, max_size=3))
def test_conversion_preserves_the_order_of_intensities(frames):
    for frame, image in zip(frames, decode_stream(*frames), strict=True):
        assert (np.diff(image.ravel()[np.argsort(frame, axis=None)]) >= 0).all()
