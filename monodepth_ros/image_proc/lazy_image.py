"""A camera image whose full resolution is decoded only on demand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from monodepth_ros.utils.arrays import ImageArray, require_image


@dataclass(frozen=True)
class LazyImage:
    downscaled: ImageArray
    size: tuple[int, int]
    """Width and height at full resolution."""

    decode_full_resolution: Callable[[], ImageArray]

    @classmethod
    def from_image(cls, image: ImageArray | LazyImage) -> LazyImage:
        if isinstance(image, LazyImage):
            return image
        require_image(image)
        return cls(image, (image.shape[1], image.shape[0]), lambda: image)
