"""Decoder for RVL (run length and variable length) depth compression, after Wilson, 2017."""

from __future__ import annotations

import struct

import numpy as np

from monodepth_ros.errors import MonodepthError
from monodepth_ros.utils.arrays import IntArray, require_image_size

SIZE_HEADER = struct.Struct('<II')
WORD_BYTES = 4
MAX_NIBBLE_COUNT = 11
"""The length of the largest 32-bit integer."""

CORRUPT_DATA_MESSAGE = 'RVL data is truncated or corrupt'


def decode_rvl(data: bytes) -> IntArray:
    """Return uint16 pixels.

    The width and height are followed by runs. Each run holds a count of zeros, a count of nonzero
    pixels, and the zigzag-encoded difference of each nonzero pixel from the previous one.
    """
    word_count = (len(data) - SIZE_HEADER.size) // WORD_BYTES
    if word_count < 1:
        raise MonodepthError(CORRUPT_DATA_MESSAGE)
    width, height = SIZE_HEADER.unpack_from(data)
    require_image_size(width, height)
    values = _decode_varints(np.frombuffer(data, '<u4', word_count, SIZE_HEADER.size))
    run_starts, end = _find_run_starts(values, width * height)
    is_difference = np.ones(end, bool)
    is_difference[run_starts] = False
    is_difference[run_starts + 1] = False
    zigzag = values[:end][is_difference]
    run_lengths = values[:end][~is_difference]
    is_nonzero = np.tile([False, True], len(run_starts)).repeat(run_lengths)
    pixels = np.zeros(width * height, np.uint16)
    pixels[is_nonzero] = ((zigzag >> 1) ^ -(zigzag & 1)).cumsum().astype(np.uint16)
    return pixels.reshape(height, width)


def _decode_varints(words: IntArray) -> IntArray:
    """Nibbles are read from a word's high end. Each has a continuation bit and 3 value bits."""
    octets = words.byteswap().view(np.uint8)
    nibbles = np.column_stack([octets >> 4, octets & 15]).ravel()
    last_indices = np.flatnonzero(nibbles < 8)
    values = nibbles[last_indices].astype(np.int64)
    lengths = np.diff(last_indices, prepend=-1)
    incomplete = np.flatnonzero(lengths > 1)
    for offset in range(1, MAX_NIBBLE_COUNT):
        low_bits = nibbles[last_indices[incomplete] - offset] & 7
        values[incomplete] = (values[incomplete] << 3) | low_bits
        incomplete = incomplete[lengths[incomplete] > offset + 1]
    return values


def _find_run_starts(values: IntArray, pixel_count: int) -> tuple[IntArray, int]:
    """Return the index in `values` of each run's zero count, and the index after the last run."""
    view = values.data  # a memoryview is faster to index than an array
    run_starts = []
    index = 0
    remaining_count = pixel_count
    while remaining_count > 0 and index + 1 < len(view):
        run_starts.append(index)
        nonzero_count = view[index + 1]
        remaining_count -= view[index] + nonzero_count
        index += 2 + nonzero_count
    if remaining_count or index > len(view):
        raise MonodepthError(CORRUPT_DATA_MESSAGE)
    return np.array(run_starts), index
