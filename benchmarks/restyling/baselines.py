"""The two style transfer baselines that CycleGAN is compared with."""

from __future__ import annotations

import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from tqdm import trange

from monodepth_ros.datasets.frame import Frame
from monodepth_ros.image_proc.normalization import IMAGENET_MEAN, IMAGENET_STD
from monodepth_ros.training.distributed import DistributedContext
from monodepth_ros.training.style_transfer.data import UnpairedDataset
from monodepth_ros.training.style_transfer.networks import Generator
from monodepth_ros.utils.arrays import FloatArray, ImageArray

STYLE_WEIGHT = 2.0


class ColorMatch(Generator):
    """Matches each image's Lab mean and std to those of the renders (Reinhard et al. 2001)."""

    def __init__(self, renders: list[Frame]) -> None:
        super().__init__()
        sample = renders[:: max(len(renders) // 200, 1)]
        self.target_statistics = np.mean(
            [cv2.meanStdDev(_convert_to_lab(frame.load_image())) for frame in sample], 0
        )[..., 0]

    def forward(self, image: Tensor) -> Tensor:
        lab = _convert_to_lab(image[0].numpy())
        mean, std = (statistic[:, 0] for statistic in cv2.meanStdDev(lab))
        matched = (lab - mean) / std * self.target_statistics[1] + self.target_statistics[0]
        return 255 * torch.from_numpy(cv2.cvtColor(matched.astype('f4'), cv2.COLOR_Lab2RGB))[None]


def _convert_to_lab(image: ImageArray) -> FloatArray:
    return cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)


class ResNetFeatures:
    """The stem and the first two stages of an ImageNet ResNet-18."""

    def __init__(self) -> None:
        self._weights = load_file(hf_hub_download('timm/resnet18.a1_in1k', 'model.safetensors'))

    def __call__(self, image: Tensor) -> list[Tensor]:
        pixels = (image - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_STD)
        stage_outputs = [
            self._apply_conv_batch_norm(pixels.permute(0, 3, 1, 2), 'conv1', 'bn1', 2).relu()
        ]
        features = functional.max_pool2d(stage_outputs[0], 3, 2, 1)
        for name, stride in (('layer1.0', 1), ('layer1.1', 1), ('layer2.0', 2), ('layer2.1', 1)):
            hidden = self._apply_conv_batch_norm(
                features, f'{name}.conv1', f'{name}.bn1', stride
            ).relu()
            if stride > 1:
                features = self._apply_conv_batch_norm(
                    features, f'{name}.downsample.0', f'{name}.downsample.1', 2
                )
            features = (
                features + self._apply_conv_batch_norm(hidden, f'{name}.conv2', f'{name}.bn2', 1)
            ).relu()
            stage_outputs.append(features)
        return [stage_output.float() for stage_output in stage_outputs[::2]]

    def _apply_conv_batch_norm(
        self, features: Tensor, convolution: str, norm: str, stride: int
    ) -> Tensor:
        kernel = self._weights[f'{convolution}.weight']
        mean, variance, weight, bias = (
            self._weights[f'{norm}.{part}']
            for part in ('running_mean', 'running_var', 'weight', 'bias')
        )
        features = functional.conv2d(features, kernel, None, stride, kernel.shape[2] // 2)
        return functional.batch_norm(features, mean, variance, weight, bias)


def train_perceptual(
    dataset: UnpairedDataset, step_count: int, distributed_context: DistributedContext
) -> Generator:
    """Train with a content loss and a Gram-matrix style loss (Johnson et al. 2016)."""
    torch.manual_seed(0)
    generator = Generator()
    features = ResNetFeatures()
    grams = [
        [_compute_gram_matrix(stage_output) for stage_output in features(dataset[step][3])]
        for step in range(64)
    ]
    style = [torch.stack(layer).mean(0) for layer in zip(*grams, strict=True)]
    optimizer = torch.optim.Adam(generator.parameters(), 1e-3)
    for step in trange(step_count, desc='perceptual'):
        real = dataset[step][0]
        with distributed_context.autocast():
            generated = features(generator(real).clamp(0, 255))
            content = features(real)[-1]
        style_losses = [
            _compute_relative_mse(_compute_gram_matrix(stage_output), target)
            for stage_output, target in zip(generated, style, strict=True)
        ]
        distributed_context.optimizer_step(
            optimizer,
            _compute_relative_mse(generated[-1], content) + STYLE_WEIGHT * sum(style_losses),
            10,
            step,
        )
    return generator.requires_grad_(False)


def _compute_gram_matrix(features: Tensor) -> Tensor:
    flat = features[0].flatten(1)
    return flat @ flat.T / flat.shape[1]


def _compute_relative_mse(generated: Tensor, target: Tensor) -> Tensor:
    return (generated - target).square().mean() / target.square().mean()
