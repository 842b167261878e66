"""Decoding of compressed images (JPEG, PNG and others) from files and messages."""

from __future__ import annotations

import re
import struct
from typing import Any

import cv2
import numpy as np

from monodepth_ros.errors import MonodepthError
from monodepth_ros.utils.arrays import IntArray, require_image_size

JPEG_SIGNATURE = b'\xff\xd8'
JPEG_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
JPEG_SCAN_MARKER = 0xDA
JPEG_MARKER = re.compile(rb'\xff([^\x00\xff])')
PNG_SIGNATURE = b'\x89PNG\r\n\x1a\n'
IMAGE_CODECS = re.compile(r'jpe?g|png|tiff?|bmp|webp', re.IGNORECASE)


def has_image_signature(data: Any) -> bool:
    """Return whether the buffer `data` starts as a JPEG or a PNG does."""
    start = bytes(data[: len(PNG_SIGNATURE)])
    if not (start.startswith(JPEG_SIGNATURE) and _is_segment_marker(start[2:4])):
        return start == PNG_SIGNATURE
    # Four bytes can be raw pixels by chance, so a second segment must follow the first.
    segment_end = 4 + int.from_bytes(start[4:6], 'big')
    return _is_segment_marker(bytes(data[segment_end : segment_end + 2]))


def _is_segment_marker(marker: bytes) -> bool:
    return b'\xff\xc0' <= marker < b'\xff\xff'


def decompress_message(data: bytes, image_format: str, flags: int) -> IntArray:
    """Call `decompress_image`, and name `image_format` in the error if it is unsupported."""
    try:
        return decompress_image(data, flags)
    except MonodepthError as error:
        if not image_format or IMAGE_CODECS.search(image_format) or has_image_signature(data):
            raise
        raise MonodepthError(
            f'the codec of format {image_format!r} is not supported; use a raw, JPEG or PNG topic, '
            'or convert this one with image_transport republish'
        ) from error


def decompress_image(data: bytes, flags: int) -> IntArray:
    """Validate the header of `data`, then decode it with `cv2.imdecode` and `flags`."""
    try:
        if data.startswith(JPEG_SIGNATURE):
            read_jpeg_size(data)
        elif data.startswith(PNG_SIGNATURE):
            require_image_size(*struct.unpack_from('>II', data, 16))
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except (cv2.error, struct.error):
        pixels = None
    if pixels is None:
        raise MonodepthError(f'{len(data)} bytes are truncated, damaged or not an image')
    require_image_size(pixels.shape[1], pixels.shape[0])
    return pixels


def read_jpeg_size(data: bytes) -> tuple[int, int] | None:
    """Return width and height. Reject a truncated JPEG, which OpenCV may pad with gray."""
    position = len(JPEG_SIGNATURE)
    size = None
    # Stepping over whole segments skips the end marker of an embedded thumbnail.
    while (marker := JPEG_MARKER.search(data, position)) and marker[1][0] != JPEG_SCAN_MARKER:
        length, height, width = struct.unpack(
            '>HxHH', data[marker.end() : marker.end() + 7].ljust(7)
        )
        if marker[1][0] in JPEG_FRAME_MARKERS:
            require_image_size(width, height)
            size = width, height
        position = marker.end() + length
    if data.rfind(b'\xff\xd9', position) < 0:
        raise MonodepthError('the JPEG is truncated')
    return size
