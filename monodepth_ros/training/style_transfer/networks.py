"""The generator, the discriminator and the exported network. Images are NHWC in [0, 255].

The attribute names of `Generator` and `StyleTransferDepthNetwork` are tensor names in model files.
"""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

FINE_CHANNELS = 24
COARSE_CHANNELS = 48
RESIDUAL_BLOCK_COUNT = 3


def _normalize_image(image: Tensor) -> Tensor:
    """Convert to NCHW in [-1, 1]."""
    return image.permute(0, 3, 1, 2).float() / 127.5 - 1


def _create_conv_norm(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.InstanceNorm2d(out_channels, affine=True))


class Generator(nn.Module):
    """A small version of CycleGAN's residual generator. Width and height must be even.

    It predicts an affine color transform per pixel, so its output is sharp from the first step.
    With a zero-initialized last layer and an identity loss it would stay the identity.
    """

    def __init__(self) -> None:
        super().__init__()
        # `read` is the stem, `mix` fuses the skip connection and `paint` is the output convolution.
        self.read = nn.Sequential(nn.Conv2d(3, FINE_CHANNELS, 4, 2, 1), nn.ReLU())
        self.down = nn.Sequential(_create_conv_norm(FINE_CHANNELS, COARSE_CHANNELS, 2), nn.ReLU())
        self.blocks = nn.ModuleList(
            nn.Sequential(
                _create_conv_norm(COARSE_CHANNELS, COARSE_CHANNELS),
                nn.ReLU(),
                _create_conv_norm(COARSE_CHANNELS, COARSE_CHANNELS),
            )
            for _ in range(RESIDUAL_BLOCK_COUNT)
        )
        self.up = nn.Conv2d(COARSE_CHANNELS, FINE_CHANNELS, 1)
        self.mix = nn.Sequential(nn.Conv2d(FINE_CHANNELS, FINE_CHANNELS, 3, padding=1), nn.ReLU())
        self.paint = nn.Conv2d(FINE_CHANNELS, 6, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        pixels = _normalize_image(image)
        fine = self.read(pixels)
        coarse = self.down(fine)
        for block in self.blocks:
            coarse = coarse + block(coarse)
        context = functional.interpolate(self.up(coarse), fine.shape[2:], mode='bilinear')
        affine_maps = self.paint(self.mix(fine + 0.3 * context)).float()
        affine_maps = functional.interpolate(affine_maps, scale_factor=2.0, mode='bilinear')
        scale, offset = affine_maps.chunk(2, 1)
        restyled = (pixels * (1.3 + 2 * scale) + offset).tanh()
        return ((1.08 * restyled + 1) * 127.5).permute(0, 2, 3, 1)

    def generate_uint8(self, image: Tensor) -> Tensor:
        return self(image).clamp(0, 255).round().to(torch.uint8)


class Discriminator(nn.Module):
    """A PatchGAN: a score per patch, near 1 for its own domain and near 0 for a generated image."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for in_channels, out_channels in pairwise((3, 24, 48, 96)):
            self.layers.extend([nn.Conv2d(in_channels, out_channels, 4, 2, 1), nn.LeakyReLU(0.2)])
        self.layers.extend([nn.Conv2d(96, 96, 3, 1, 1), nn.LeakyReLU(0.2), nn.Conv2d(96, 1, 1)])

    def forward(self, image: Tensor) -> Tensor:
        return self.layers(_normalize_image(image)).float()


class StyleTransferDepthNetwork(nn.Module):
    def __init__(self, generator: Generator, depth_network: nn.Module) -> None:
        super().__init__()
        self.generator = generator
        self.depth = depth_network

    def forward(self, image: Tensor, focal: Tensor) -> tuple[Tensor, Tensor]:
        """Return the depth network's output and the restyled image."""
        restyled = self.generator.generate_uint8(image)
        return self.depth(restyled, focal), restyled
