"""A small U-Net trained from scratch on renders only, as in the style transfer paper."""

from __future__ import annotations

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from monodepth_ros.datasets.frame import Frame
from monodepth_ros.training.config import NeuralRecipe
from monodepth_ros.training.distributed import DistributedContext
from monodepth_ros.training.neural.batches import BatchDataset
from monodepth_ros.training.neural.losses import depth_loss
from monodepth_ros.training.neural.network import OUTPUT_PIXELS_PER_PATCH, PATCH_SIZE_PX

CHANNEL_COUNTS = (3, 16, 32, 64, 96, 128)


def _create_conv_block(in_channels: int, out_channels: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU())


class SmallCnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(
                _create_conv_block(a, b, 2), *([_create_conv_block(b, b)] if a > 3 else [])
            )
            for a, b in pairwise(CHANNEL_COUNTS)
        )
        self.up = nn.ModuleList(
            _create_conv_block(a + b, b) for a, b in pairwise(CHANNEL_COUNTS[:1:-1])
        )
        self.read_out = nn.Conv2d(CHANNEL_COUNTS[2], 3, 3, padding=1)

    def forward_raw(self, image: Tensor, focal_length: Tensor) -> Tensor:
        features = image.permute(0, 3, 1, 2).float() / 128 - 1
        skips = []
        for layer in self.down:
            skips.append(features := layer(features))
        for layer, skip in zip(self.up, skips[-2::-1], strict=False):
            features = layer(torch.cat([functional.interpolate(features, skip.shape[2:]), skip], 1))
        size = [side // PATCH_SIZE_PX * OUTPUT_PIXELS_PER_PATCH for side in image.shape[1:3]]
        outputs = functional.interpolate(self.read_out(features).float(), size, mode='bilinear')
        log_zoom = (focal_length / math.hypot(*image.shape[1:3])).log()[:, None]
        return outputs + (torch.tensor([3.3, -2, -2]) + log_zoom * torch.eye(3)[0])[..., None, None]

    def forward(self, image: Tensor, focal_length: Tensor) -> Tensor:
        return self.forward_raw(image, focal_length)[:, :2]


def train_small_cnn(
    renders: list[Frame], step_count: int, distributed_context: DistributedContext
) -> SmallCnn:
    torch.manual_seed(0)
    network = SmallCnn()
    batches = BatchDataset([renders], NeuralRecipe(max_zoom=1, max_roll=2), 0)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, step_count, pct_start=0.1)
    for step in trange(step_count, desc='small CNN'):
        images, focal_lengths, targets, *_ = batches[step]
        with distributed_context.autocast():
            loss = depth_loss(network.forward_raw(images, focal_lengths), targets)
        distributed_context.optimizer_step(optimizer, loss, 2, step)
        schedule.step()
    return network.eval().requires_grad_(False)
