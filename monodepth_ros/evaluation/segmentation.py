"""Object segments, from a dataset's masks or from Felzenszwalb's color segmentation."""

from __future__ import annotations

import cv2
import numpy as np
from skimage.measure import label
from skimage.segmentation import felzenszwalb

from monodepth_ros.datasets.frame import Frame
from monodepth_ros.image_proc.resize import fit_size_to_pixel_count
from monodepth_ros.utils.arrays import ImageArray, IntArray

SEGMENTATION_PIXEL_COUNT = 320 * 240
FELZENSZWALB_SCALE = 200
MIN_SEGMENT_AREA_PX = 80


def segment_image(frame: Frame, image: ImageArray) -> IntArray:
    """Return segment IDs. Masks often hold class IDs, so they are split by connectivity."""
    masks = frame.load_segments()
    if masks is not None:
        return label(masks.astype(np.int64), background=-1)
    size = fit_size_to_pixel_count(image.shape[1], image.shape[0], SEGMENTATION_PIXEL_COUNT)
    resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return felzenszwalb(resized, scale=FELZENSZWALB_SCALE, min_size=MIN_SEGMENT_AREA_PX)
