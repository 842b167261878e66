"""The exemplar network: kernel regression from an image descriptor to a coarse depth map."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from monodepth_ros.training.neural.network import PATCH_SIZE_PX, Encoder

EXEMPLAR_TOKEN_COUNT = 48
DESCRIPTOR_GRID = (6, 8)
"""Rows and columns of descriptor cells, for every aspect ratio."""

DEPTH_GRID = (24, 32)
"""Rows and columns of a depth exemplar."""


def encode_cells(encoder: Encoder, image: Tensor) -> Tensor:
    """Return the last layer's tokens on `DESCRIPTOR_GRID`, as (images, cells, channels)."""
    tokens = encoder(image)[-1][:, 1:].float()
    tokens = functional.layer_norm(tokens, tokens.shape[2:])
    feature_map = tokens.transpose(1, 2).unflatten(2, _get_patch_shape(image))
    cells = functional.interpolate(feature_map, DESCRIPTOR_GRID, mode='bilinear')
    return cells.flatten(2).transpose(1, 2)


def compute_log_zoom(image: Tensor, focal: Tensor) -> Tensor:
    """Return log(focal length / image size). Depth is proportional to it for equal appearance."""
    rows, columns = _get_patch_shape(image)
    image_size_px = PATCH_SIZE_PX * torch.full((), rows * columns, device=image.device).sqrt()
    return (focal / image_size_px).log()


def _get_patch_shape(image: Tensor) -> tuple[int, int]:
    return image.shape[1] // PATCH_SIZE_PX, image.shape[2] // PATCH_SIZE_PX


class Dictionaries(nn.Module):
    """The image and depth dictionaries, and the linear map between their coefficients.

    The buffer names are tensor names in model files.
    """

    channels: Tensor
    """The PCA projection of the encoder's channels."""

    centre: Tensor
    """The mean of the encoder's channels."""

    images: Tensor
    """The descriptors of the image exemplars, in float16."""

    depths: Tensor
    """The depth exemplars, one per row: flat log depth minus log zoom."""

    mapping: Tensor
    offset: Tensor

    def __init__(self, projection: Tensor, mean: Tensor, cells: Tensor, depths: Tensor) -> None:
        """`cells` are the encoded image exemplars. The linear map is initialized to zero."""
        super().__init__()
        self.register_buffer('channels', projection)
        self.register_buffer('centre', mean)
        self.register_buffer('images', self.compute_descriptors(cells).half())
        self.register_buffer('depths', depths)
        self.register_buffer('mapping', torch.zeros(len(cells), len(depths)))
        self.register_buffer('offset', torch.zeros(len(depths)))

    def compute_descriptors(self, cells: Tensor) -> Tensor:
        return ((cells - self.centre) @ self.channels).flatten(1)

    def compute_similarity(self, descriptors: Tensor) -> Tensor:
        """Return the Gaussian kernel between `descriptors` and each image exemplar."""
        images = self.images.float()
        squared_norms = (descriptors * descriptors).sum(1, keepdim=True)
        return (2 * descriptors @ images.T - (images * images).sum(1) - squared_norms).exp()

    def forward(self, cells: Tensor) -> Tensor:
        similarity = self.compute_similarity(self.compute_descriptors(cells))
        coefficients = similarity @ self.mapping + self.offset
        return (coefficients @ self.depths).unflatten(1, DEPTH_GRID)


class ExemplarNetwork(nn.Module):
    def __init__(self, encoder: Encoder, dictionaries: Dictionaries) -> None:
        super().__init__()
        self.encoder = encoder
        self.dictionaries = dictionaries

    def forward(self, image: Tensor, focal: Tensor) -> Tensor:
        """Take the inputs of `DepthNetwork`, and return log depth as the only channel."""
        coarse = self.dictionaries(encode_cells(self.encoder, image))
        return (coarse + compute_log_zoom(image, focal)[:, None, None])[:, None]
