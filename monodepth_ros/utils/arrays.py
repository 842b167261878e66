"""Array type aliases, image validation and a fast median.

An image is RGB, ``(rows, columns, 3)`` uint8. Depth is float32 metres along the optical axis,
with NaN for unknown and +Inf for too far (REP 117 and 118).
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from monodepth_ros.errors import MonodepthError

# OpenCV's stubs lose the element type, so these names document it and leave it unchecked.
ImageArray: TypeAlias = NDArray[Any]
FloatArray: TypeAlias = NDArray[Any]
IntArray: TypeAlias = NDArray[Any]
BoolArray: TypeAlias = NDArray[Any]

MAX_IMAGE_SIDE_PX = 16384


def require_image_size(width: int, height: int) -> None:
    if not (0 < width <= MAX_IMAGE_SIDE_PX and 0 < height <= MAX_IMAGE_SIDE_PX):
        raise MonodepthError(
            f'the image is {width}x{height}; its sides must be 1 to {MAX_IMAGE_SIDE_PX} pixels'
        )


def require_image(image: object) -> None:
    if not isinstance(image, np.ndarray):
        raise MonodepthError(f'the image must be a NumPy array, not {type(image).__name__}')
    if image.dtype != np.uint8 or image.shape[2:] != (3,):
        raise MonodepthError(
            f'the image must be uint8 RGB, (rows, columns, 3), not {image.dtype} {image.shape}'
        )
    require_image_size(image.shape[1], image.shape[0])


def fast_median(values: FloatArray) -> float:
    """Return the median of a 1D array of finite values, or NaN if it is empty.

    One partition pivot replaces the three of `np.median`. Measured with NumPy 2.6 on x86-64:
    5 us against 16 us for 1,000 float32 values, and 26 us against 242 us for 20,000.
    """
    if not values.size:
        return math.nan
    middle = values.size // 2
    partitioned = np.partition(values, middle)
    if values.size % 2:
        return float(partitioned[middle])
    return float((partitioned[:middle].max() + partitioned[middle]) / 2)
