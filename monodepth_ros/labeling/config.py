"""Options of the labeling page."""

from __future__ import annotations

from dataclasses import dataclass

from monodepth_ros.utils.options import Options, option


@dataclass(frozen=True)
class LabelingConfig(Options):
    images: int = option(
        100, 'Maximum number of images, sampled uniformly from the input.', low=1, high=1000
    )
    pairs_per_image: int = option(5, 'Number of point pairs per image.', low=1, high=50)
    seed: int = option(0, 'Random seed of the point pairs.', high=2**31)
