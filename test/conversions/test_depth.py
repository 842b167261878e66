import contextlib
import itertools
import struct

import bag_builders
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from monodepth_ros import MonodepthError
from monodepth_ros.conversions.depth import decode_depth
from monodepth_ros.conversions.lidar import decode_lidar_points
from monodepth_ros.conversions.rvl import decode_rvl

DEPTH_M = np.array([[0.5, np.nan, np.nan, 2.25], [9.0, 8.999, np.nan, 1.0]], np.float32)
DEPTH_MM = np.nan_to_num(DEPTH_M * 1000).round().astype(np.uint16)


def encode_rvl(pixels):
    """A scalar reference encoder that follows the RVL paper."""
    numbers = []
    previous = 0
    runs = [list(run) for _, run in itertools.groupby(pixels.ravel().tolist(), bool)]
    if runs[0][0]:
        runs.insert(0, [])
    runs.append([])
    for zeros, values in zip(runs[::2], runs[1::2], strict=False):
        numbers += [len(zeros), len(values)]
        for value in values:
            difference = value - previous
            previous = value
            numbers.append(2 * difference if difference >= 0 else -2 * difference - 1)
    digits = ''
    for number in numbers:
        *low, top = map(int, reversed(f'{number:o}'))
        digits += ''.join(f'{digit + 8:x}' for digit in low) + str(top)
    digits += '0' * (-len(digits) % 8)
    words = [int(digits[start : start + 8], 16) for start in range(0, len(digits), 8)]
    return struct.pack(f'<{2 + len(words)}I', *pixels.shape[::-1], *words)


def encode_png(pixels):
    return cv2.imencode('.png', pixels)[1].tobytes()


def test_rvl_decodes_hand_encoded_word():
    """Two zeros, then two nonzero pixels: +5 is 10 (nibbles a, 1) and -1 is 1."""
    assert decode_rvl(struct.pack('<III', 4, 1, 0x22A11000)).tolist() == [[0, 0, 5, 4]]


@given(arrays(np.uint16, array_shapes(min_dims=2, max_dims=2, max_side=12)), st.integers(1, 4))
def test_rvl_round_trips_any_image(pixels, sparseness):
    pixels[pixels % sparseness > 0] = 0
    assert np.array_equal(decode_rvl(encode_rvl(pixels)), pixels)


@given(st.binary(max_size=40))
def test_arbitrary_rvl_payload_decodes_or_raises_monodepth_error(payload):
    with contextlib.suppress(MonodepthError):
        assert decode_rvl(struct.pack('<II', 3, 2) + payload).shape == (2, 3)


@pytest.mark.parametrize(
    ('name', 'encode'), [('', encode_png), (' png', encode_png), (' rvl', encode_rvl)]
)
@pytest.mark.parametrize('encoding', ['16UC1', '32FC1'])
def test_compressed_depth_decodes_to_meters(encoding, name, encode):
    scale = 10100.0
    offset = -1009.0
    levels = np.nan_to_num(scale / DEPTH_M + offset).round().astype(np.uint16)
    payload = struct.pack('<iff', 0, scale, offset) + encode(
        levels if encoding == '32FC1' else DEPTH_MM
    )
    message = bag_builders.build_compressed_image(
        payload, format=f'{encoding}; compressedDepth{name}'
    )
    assert np.allclose(decode_depth(message), DEPTH_M, rtol=5e-4, equal_nan=True)
    message.data = message.data[:-20]
    with pytest.raises(MonodepthError, match='truncated'):
        decode_depth(message)


@pytest.mark.parametrize(
    'message',
    [
        bag_builders.build_image(DEPTH_MM, encoding='16UC1'),
        bag_builders.build_image(
            np.where(np.isnan(DEPTH_M), np.float32('inf'), DEPTH_M), encoding='32FC1'
        ),
        bag_builders.build_compressed_image(encode_png(DEPTH_MM), format='16UC1; png compressed '),
    ],
)
def test_depth_image_decodes_to_meters(message):
    assert np.allclose(decode_depth(message), DEPTH_M, equal_nan=True)


@pytest.mark.parametrize(
    'message',
    [
        bag_builders.build_image(np.ones((2, 2), np.uint8), encoding='mono8'),
        bag_builders.build_compressed_image(
            encode_png(np.ones((2, 2), np.uint8)), format='16UC1; jpeg compressed mono8'
        ),
        bag_builders.build_compressed_image(
            bytes(12) + encode_png(np.ones((2, 2), 'u1')), format='32FC1; compressedDepth'
        ),
    ],
)
def test_8_bit_depth_is_rejected(message):
    with pytest.raises(MonodepthError, match='8-bit'):
        decode_depth(message)


@pytest.mark.parametrize('dtype', ['<f4', '>f4', '<f8'])
def test_cloud_drops_points_without_return(dtype):
    points = [(1, 2, 3), (0, 0, 0), (np.nan, 1, 1), (-4, 0, 0)]
    assert decode_lidar_points(
        bag_builders.build_point_cloud(points, element=dtype)
    ).T.tolist() == [
        [1, 2, 3],
        [-4, 0, 0],
    ]


@given(st.integers(0, 5), st.integers(0, 3), st.integers(0, 30), st.integers(0, 99))
def test_arbitrary_cloud_layout_decodes_or_raises_monodepth_error(
    width, height, point_step, row_step
):
    message = bag_builders.build_point_cloud(np.ones((4, 3)))
    message.width = width
    message.height = height
    message.point_step = point_step
    message.row_step = row_step
    with contextlib.suppress(MonodepthError):
        assert decode_lidar_points(message).shape[1] <= width * height


def test_scan_is_counterclockwise_and_drops_out_of_range_beams():
    message = bag_builders.build_laser_scan(
        [2, np.inf, 3, 0.05, 30], np.radians([-90, 0, 90, 180, 270])
    )
    assert np.allclose(decode_lidar_points(message).T, [(0, -2, 0), (0, 3, 0)], atol=1e-6)
