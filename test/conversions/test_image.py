from contextlib import suppress
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros import MonodepthError
from monodepth_ros.conversions.image import ENCODING_ALIASES, PIXEL_LAYOUTS, ImageDecoder
from monodepth_ros.conversions.outputs import to_image_fields

RED = np.full((8, 8, 3), (200, 40, 30), np.uint8)
Y, U, V = 91, 100, 199  # RED in studio-range BT.601


def decode_image(image_message):
    return ImageDecoder().decode_image(image_message)


def build_image_message(pixels, encoding, **changes):
    return SimpleNamespace(**to_image_fields(pixels, encoding) | changes)


def build_bayer_mosaic(order):
    return np.tile(np.uint8([RED[0, 0, 'rgb'.index(c)] for c in order]).reshape(2, 2), (4, 4))


def build_planar_yuv(chroma, rows):
    return np.vstack([np.full((8, 8), Y), np.tile(chroma, (rows, 4))]).astype(np.uint8)


def build_compressed_message(suffix, image_format, pixels=RED[..., ::-1]):
    return SimpleNamespace(format=image_format, data=cv2.imencode(suffix, pixels)[1].tobytes())


@pytest.mark.parametrize(
    'message',
    [
        build_image_message(RED, 'rgb8'),
        build_image_message(RED[..., ::-1], 'bgr8'),
        build_image_message(RED[..., ::-1], '8UC3'),
        build_image_message(cv2.cvtColor(RED, cv2.COLOR_RGB2RGBA), 'rgba8'),
        build_image_message(cv2.cvtColor(RED, cv2.COLOR_RGB2BGRA), 'bgra8'),
        build_image_message(RED.astype(np.uint16) * 257, 'rgb16'),
        build_image_message(cv2.cvtColor(RED.astype(np.uint16) * 16, cv2.COLOR_RGB2BGRA), 'bgra16'),
        *(
            build_image_message(build_bayer_mosaic(order), f'bayer_{order}8')
            for order in ('rggb', 'bggr', 'gbrg', 'grbg')
        ),
        build_image_message(np.tile(np.uint8([[U, Y], [V, Y]]), (8, 4, 1)), 'yuv422'),
        build_image_message(np.tile(np.uint8([[Y, U], [Y, V]]), (8, 4, 1)), 'yuv422_yuy2'),
        build_image_message(build_planar_yuv([U, V], 4), 'nv12', height=8),
        build_image_message(build_planar_yuv([V, U], 4), 'nv21', height=8),
        build_image_message(build_planar_yuv([U, V], 16), 'nv24', height=8),
        *(
            build_compressed_message('.jpg', image_format)
            for image_format in ('jpg', 'jpeg', '', 'rgb8; jpeg compressed bgr8')
        ),
        build_compressed_message('.png', 'png'),
        build_compressed_message(
            '.png', 'bayer_rggb8; png compressed ', build_bayer_mosaic('rggb')
        ),
    ],
    ids=lambda message: getattr(message, 'encoding', None) or message.format,
)
def test_every_encoding_decodes_to_same_rgb(message):
    image = decode_image(message)
    assert image.shape == RED.shape
    assert image.dtype == np.uint8
    assert abs(image.astype(int) - RED).max() <= 3


@pytest.mark.parametrize('bits', [10, 12, 16])
@pytest.mark.parametrize('order', '<>')
def test_mono16_decodes_for_any_bit_depth_and_byte_order(bits, order):
    gray = np.arange(256).reshape(16, 16)
    message = build_image_message(
        (gray << bits - 8).astype(f'{order}u2'), 'mono16', is_bigendian=order == '>'
    )
    assert np.array_equal(decode_image(message), np.dstack([gray] * 3))


def test_row_padding_is_removed():
    rows = np.arange(32, dtype=np.uint8).reshape(2, 16)
    assert np.array_equal(
        decode_image(build_image_message(rows, 'rgb8', width=5)), rows[:, :15].reshape(2, 5, 3)
    )


@pytest.mark.parametrize(
    ('change', 'text'),
    [
        ({'data': bytes(100)}, '100 bytes, fewer than 8 rows x step 24'),
        ({'step': 0}, 'step 0'),
        ({'width': 0, 'height': 0}, '0x0'),
        ({'encoding': '16UC1'}, '16UC1'),
    ],
)
def test_malformed_image_error_names_invalid_value(change, text):
    with pytest.raises(MonodepthError, match=text):
        decode_image(SimpleNamespace(**to_image_fields(RED, 'rgb8') | change))


@pytest.mark.parametrize('length_fraction', [0, 0.001, 0.5, 0.99])
@pytest.mark.parametrize('suffix', ['.jpg', '.png'])
def test_truncated_file_is_rejected(sample_image, length_fraction, suffix):
    message = build_compressed_message(suffix, '', sample_image)
    message.data = message.data[: int(len(message.data) * length_fraction)]
    with pytest.raises(MonodepthError, match='truncated'):
        decode_image(message)


@given(
    st.sampled_from([*PIXEL_LAYOUTS, *ENCODING_ALIASES, 'nv24']),
    *[st.integers(0, 7)] * 2,
    st.integers(0, 60),
    st.integers(0, 900),
)
def test_arbitrary_header_decodes_or_raises_monodepth_error(encoding, width, height, step, length):
    fields = {'width': width, 'height': height, 'step': step, 'data': bytes(length)}
    with suppress(MonodepthError):
        assert decode_image(build_image_message(RED, encoding, **fields)).shape == (
            height,
            width,
            3,
        )


@given(st.sampled_from(['.jpg', '.png']), st.integers(0, 700), st.binary(min_size=1, max_size=4))
def test_corrupt_data_decodes_or_raises_monodepth_error(suffix, position, replacement):
    message = build_compressed_message(suffix, '')
    message.data = (
        message.data[:position] + replacement + message.data[position + len(replacement) :]
    )
    with suppress(MonodepthError):
        assert decode_image(message).shape[2] == 3


def test_messages_round_trip_with_cv_bridge(sample_image):
    try:
        from cv_bridge import CvBridge
    except ImportError as error:  # also raised by a build for another NumPy
        pytest.skip(str(error))
    bridge = CvBridge()
    assert np.array_equal(
        decode_image(bridge.cv2_to_imgmsg(sample_image, 'bgr8')), sample_image[..., ::-1]
    )
    depth = sample_image[..., 0] / np.float32(50)
    assert np.array_equal(bridge.imgmsg_to_cv2(build_image_message(depth, '32FC1')), depth)


@pytest.mark.parametrize('padded_size', [0, 640 * 480 * 2])
@pytest.mark.parametrize('suffix', ['.jpg', '.png'])
def test_compressed_bytes_labeled_as_yuv422_are_decompressed(suffix, padded_size):
    data = build_compressed_message(suffix, '', cv2.resize(RED[..., ::-1], (640, 480))).data
    pixels = np.zeros((480, 640, 2), np.uint8)
    image = decode_image(build_image_message(pixels, 'yuv422', data=data.ljust(padded_size, b'\0')))
    assert image.shape == (480, 640, 3)
    assert abs(image.astype(int) - RED[0, 0]).max() <= 3


def test_raw_pixels_that_start_like_a_jpeg_stay_raw():
    pixels = np.full((200, 200, 3), 255, np.uint8)
    pixels[0, :2] = (0xFF, 0xD8, 0xFF), (0xE0, 0xD0, 0xFF)
    assert np.array_equal(decode_image(build_image_message(pixels, 'rgb8')), pixels)


@pytest.mark.parametrize('image_format', ['h264', 'zstd', 'bgr8; hevc'])
def test_unsupported_codec_is_named(image_format):
    packet = SimpleNamespace(format=image_format, data=b'\0\0\0\1\x67\x42' + bytes(50))
    with pytest.raises(MonodepthError, match=f"codec of format '{image_format}' is not supported"):
        decode_image(packet)


@pytest.mark.parametrize('min_pixel_count', [4, 64])
@pytest.mark.parametrize(('order', 'pixels'), [('rgb8', RED), ('bgr8', RED[..., ::-1])])
def test_compressed_channel_order_is_respected(order, pixels, min_pixel_count):
    jpeg = build_compressed_message('.jpg', f'rgb8; jpeg compressed {order}', pixels)
    lazy_image = ImageDecoder().decode_lazy_image(jpeg, min_pixel_count)
    assert lazy_image.downscaled.size == 3 * min_pixel_count
    assert abs(lazy_image.downscaled.astype(int) - RED[0, 0]).max() <= 3
