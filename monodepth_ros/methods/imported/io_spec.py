"""The input preprocessing and output semantics of an imported network."""

from __future__ import annotations

from dataclasses import dataclass

from monodepth_ros.errors import MonodepthError
from monodepth_ros.image_proc.normalization import IMAGENET_MEAN, IMAGENET_STD
from monodepth_ros.methods.model_file import DEPTH_TYPE_BY_MEANING
from monodepth_ros.utils.options import Options, option, parse_numbers, parse_size

MAX_INPUT_SIDE_PX = 4096


@dataclass(frozen=True)
class ModelIOSpec(Options):
    meaning: str = option(
        'unknown',
        'Type of the depth output; required. metres (or meters) is metric depth, focal_normalised '
        'is metric depth for the focal length canonical_focal, relative is inverse depth with an '
        'unknown scale and shift, and ordinal only increases with depth.',
        choices=('unknown', *DEPTH_TYPE_BY_MEANING, 'meters'),
    )
    canonical_focal: float = option(
        0.0, 'Focal length that a focal_normalised output assumes.', unit='px'
    )
    too_far: float = option(
        0.0,
        'Raw output value at which a metric network saturates. Values at or above it become +Inf; '
        '0 disables this.',
        unit='m',
    )
    size: str = option(
        '518x518', 'Input size as WIDTHxHEIGHT; ignored if the graph has a fixed size.', unit='px'
    )
    fit: str = option(
        'within',
        'How an image is resized to size. within and cover keep the aspect ratio, or stretch if '
        'the graph has a fixed input size. Only pad adds a border.',
        choices=('within', 'cover', 'pad', 'stretch'),
    )
    multiple: int = option(
        14,
        'With fit within or cover, the input width and height are rounded to a multiple of this, '
        'usually the patch size.',
        unit='px',
        low=1,
        high=512,
    )
    channels: str = option('rgb', 'Channel order of the input.', choices=('rgb', 'bgr'))
    mean: str = option(
        ' '.join(map(str, IMAGENET_MEAN)),
        'Normalization mean for pixel values in [0, 255]: one value, or one per channel.',
        is_vector=True,
    )
    std: str = option(
        ' '.join(map(str, IMAGENET_STD)),
        'Normalization divisor for pixel values in [0, 255]: one value, or one per channel.',
        is_vector=True,
    )
    output: str = option('', 'Name of the depth output; empty selects the first output.')
    sky_output: str = option('', 'Name of an optional output that is 0.5 or more for sky.')
    licence: str = option('unspecified', 'Licence of the weights, stored in the model card.')

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.meaning == 'meters':
            object.__setattr__(self, 'meaning', 'metres')
        if not all(0 < side <= MAX_INPUT_SIDE_PX for side in self.input_size):
            raise MonodepthError(
                f'size must have sides of 1 to {MAX_INPUT_SIDE_PX} px, not {self.size}'
            )
        if min(self.channel_stds) <= 0:
            raise MonodepthError(f'std must be above zero, not {self.std}')
        if 0 < max(self.channel_means) < 1 and max(self.channel_stds) < 1:
            raise MonodepthError(
                f'mean={self.mean} and std={self.std} must be for pixel values in [0, 255]; '
                'multiply yours by 255'
            )

    def require_complete(self) -> None:
        if self.meaning not in DEPTH_TYPE_BY_MEANING:
            raise MonodepthError(
                f'the description needs a meaning: one of {", ".join(DEPTH_TYPE_BY_MEANING)}'
            )
        if (self.meaning == 'focal_normalised') != bool(self.canonical_focal):
            raise MonodepthError(
                'canonical_focal must be set if and only if meaning is focal_normalised; got '
                f'canonical_focal={self.canonical_focal:g} and meaning={self.meaning}'
            )

    @property
    def input_size(self) -> tuple[int, int]:
        return parse_size('size', self.size, 'WIDTHxHEIGHT', '518x518')

    @property
    def channel_means(self) -> list[float]:
        return _parse_channel_values('mean', self.mean)

    @property
    def channel_stds(self) -> list[float]:
        return _parse_channel_values('std', self.std)


def _parse_channel_values(name: str, text: str) -> list[float]:
    values = parse_numbers(name, text, (1, 3), 'one number or three')
    return values if len(values) == 3 else values * 3
