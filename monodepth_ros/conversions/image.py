"""``sensor_msgs`` image encodings to RGB. Messages may come from rclpy or from a bag."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from monodepth_ros.errors import MonodepthError
from monodepth_ros.image_proc.compression import (
    JPEG_SIGNATURE,
    decompress_image,
    decompress_message,
    has_image_signature,
    read_jpeg_size,
)
from monodepth_ros.image_proc.intensity_window import IntensityWindow, fit_window
from monodepth_ros.image_proc.lazy_image import LazyImage
from monodepth_ros.utils.arrays import ImageArray, IntArray, require_image_size


@dataclass(frozen=True)
class PixelLayout:
    dtype: str
    channels: int
    to_rgb: int | None
    """A ``cv2.cvtColor`` code."""


CHANNEL_ORDERS = {
    'mono': (1, cv2.COLOR_GRAY2RGB),
    'rgb': (3, None),
    'bgr': (3, cv2.COLOR_BGR2RGB),
    'rgba': (4, cv2.COLOR_RGBA2RGB),
    'bgra': (4, cv2.COLOR_BGRA2RGB),
    # OpenCV names a Bayer pattern by the second row's second and third pixels.
    'bayer_rggb': (1, cv2.COLOR_BayerBG2RGB),
    'bayer_bggr': (1, cv2.COLOR_BayerRG2RGB),
    'bayer_gbrg': (1, cv2.COLOR_BayerGR2RGB),
    'bayer_grbg': (1, cv2.COLOR_BayerGB2RGB),
}
PIXEL_LAYOUTS = {
    f'{order}{bits}': PixelLayout(f'u{bits // 8}', *layout)
    for order, layout in CHANNEL_ORDERS.items()
    for bits in (8, 16)
} | {
    'uyvy': PixelLayout('u1', 2, cv2.COLOR_YUV2RGB_UYVY),
    'yuyv': PixelLayout('u1', 2, cv2.COLOR_YUV2RGB_YUY2),
    'nv12': PixelLayout('u1', 1, cv2.COLOR_YUV2RGB_NV12),
    'nv21': PixelLayout('u1', 1, cv2.COLOR_YUV2RGB_NV21),
}
ENCODING_ALIASES = {
    'yuv422': 'uyvy',
    'yuv422_yuy2': 'yuyv',
    '8uc1': 'mono8',
    '8uc3': 'bgr8',
    '8uc4': 'bgra8',
}
JPEG_REDUCTION_FLAGS = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
}


class ImageDecoder:
    """Decodes the Image or CompressedImage messages of one camera, in the order of recording.

    The state is the intensity window of 16-bit images, which keeps their brightness stable.
    """

    def __init__(self) -> None:
        self._window: IntensityWindow | None = None

    def decode_image(self, message: Any) -> ImageArray:
        """Return the message's pixels as uint8 RGB."""
        if hasattr(message, 'format'):
            return self._decode_compressed(bytes(message.data), message.format)
        encoding = ENCODING_ALIASES.get(message.encoding.lower(), message.encoding.lower())
        if has_image_signature(message.data):  # some drivers label MJPEG buffers as yuv422
            return self._decode_compressed(bytes(message.data), encoding)
        if encoding == 'nv24':
            return _decode_nv24(message)
        if encoding not in PIXEL_LAYOUTS:
            raise MonodepthError(
                f'encoding {message.encoding!r} is not a supported camera encoding'
            )
        layout = PIXEL_LAYOUTS[encoding]
        row_count = message.height * 3 // 2 if encoding.startswith('nv') else message.height
        pixels = read_raw_pixels(message, layout.dtype, layout.channels, row_count)
        return self._convert_to_rgb(pixels, layout.to_rgb)

    def decode_lazy_image(self, message: Any, min_pixel_count: int) -> LazyImage:
        """Decode a JPEG at 1/2, 1/4 or 1/8 of its size if that leaves `min_pixel_count` pixels."""
        is_color = hasattr(message, 'format') and 'bayer' not in message.format
        data = bytes(message.data) if is_color else b''
        if data.startswith(JPEG_SIGNATURE) and (size := read_jpeg_size(data)):
            width, height = size
            for factor, flag in JPEG_REDUCTION_FLAGS.items():
                is_divisible = width % factor == 0 and height % factor == 0
                if is_divisible and width * height >= min_pixel_count * factor**2:
                    reduced = decompress_image(data, flag | cv2.IMREAD_IGNORE_ORIENTATION)
                    image = self._convert_to_rgb(reduced, _get_color_conversion(message.format))
                    return LazyImage(image, size, partial(self.decode_image, message))
        return LazyImage.from_image(self.decode_image(message))

    def _decode_compressed(self, data: bytes, image_format: str) -> ImageArray:
        if 'compressedDepth' in image_format:
            raise MonodepthError(f'format {image_format!r} holds depth, not a camera image')
        # A calibration describes the sensor's own rows and columns, so EXIF must not rotate them.
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
        bayer = re.match(r'bayer_\w+', image_format)
        bayer_layout = PIXEL_LAYOUTS.get(bayer[0]) if bayer else None
        flags |= cv2.IMREAD_ANYCOLOR if bayer_layout else cv2.IMREAD_COLOR
        pixels = decompress_message(data, image_format, flags)
        if bayer_layout and pixels.ndim == 2:
            return self._convert_to_rgb(pixels, bayer_layout.to_rgb)
        return self._convert_to_rgb(pixels, _get_color_conversion(image_format))

    def _convert_to_rgb(self, pixels: IntArray, conversion: int | None) -> ImageArray:
        if pixels.dtype != np.uint8:
            self._window = fit_window(pixels, self._window)
            pixels = self._window.convert_to_uint8(pixels)
        try:
            return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
        except cv2.error as error:
            raise MonodepthError(
                f'image size is odd, which its encoding does not allow (width {pixels.shape[1]})'
            ) from error


def read_raw_pixels(message: Any, dtype_code: str, channels: int, row_count: int) -> IntArray:
    """Return an Image's data as (row_count, width, channels), in native byte order."""
    require_image_size(message.width, message.height)
    dtype = np.dtype(dtype_code).newbyteorder('>' if message.is_bigendian else '<')
    pixel_bytes = dtype.itemsize * channels
    if message.step < message.width * pixel_bytes:
        raise MonodepthError(
            f'step {message.step} is too small for {message.width} pixels of {message.encoding}'
        )
    if len(message.data) < row_count * message.step:
        raise MonodepthError(
            f'image data has {len(message.data)} bytes, '
            f'fewer than {row_count} rows x step {message.step}'
        )
    shape = row_count, message.width, channels
    strides = message.step, pixel_bytes, dtype.itemsize
    return np.ascontiguousarray(np.ndarray(shape, dtype, message.data, strides=strides), dtype_code)


def _get_color_conversion(image_format: str) -> int | None:
    """compressed_image_transport names the channel order that ``cv2.imdecode`` returns."""
    return None if 'compressed rgb' in image_format else cv2.COLOR_BGR2RGB


def _decode_nv24(message: Any) -> ImageArray:
    """Decode a luma plane and a full-resolution interleaved chroma plane.

    OpenCV has no NV24 conversion, so each pixel becomes a YUY2 pair.
    """
    height, width = message.height, message.width
    luma = read_raw_pixels(message, 'u1', 1, 3 * height)[:height]
    strides = 2 * message.step, 2, 1
    chroma_offset = height * message.step
    chroma = np.ndarray((height, width, 2), np.uint8, message.data, chroma_offset, strides)
    yuy2 = np.stack([luma[..., 0], chroma[..., 0], luma[..., 0], chroma[..., 1]], axis=2)
    double_width_rgb = cv2.cvtColor(yuy2.reshape(height, 2 * width, 2), cv2.COLOR_YUV2RGB_YUY2)
    return np.ascontiguousarray(double_width_rgb[:, ::2])
