"""Global image descriptors to compare. Each maps uint8 images to (images, cells, channels)."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from skimage.feature import hog
from torch import Tensor
from torch.nn import functional

from monodepth_ros.image_proc.normalization import IMAGENET_MEAN, IMAGENET_STD
from monodepth_ros.training.exemplar.fitting import EncodeFunction
from monodepth_ros.training.exemplar.network import DESCRIPTOR_GRID
from monodepth_ros.training.exemplar.train import encode_images
from monodepth_ros.training.neural.initialization import initialize_network, read_trainable_model
from monodepth_ros.training.neural.network import PATCH_SIZE_PX

DINOV2_REPOSITORY = 'facebook/dinov2-small'


def compute_thumbnail(images: Tensor) -> Tensor:
    features = functional.adaptive_avg_pool2d(images.permute(0, 3, 1, 2) / 255, DESCRIPTOR_GRID)
    return features.flatten(2).transpose(1, 2)


def compute_hog(images: Tensor) -> Tensor:
    cells = [
        hog(image, 9, (PATCH_SIZE_PX, PATCH_SIZE_PX), (1, 1), channel_axis=2)
        for image in images.numpy()
    ]
    return torch.tensor(np.array(cells, np.float32)).unflatten(1, (-1, 9))


def compute_class_scores(weights: dict[str, Tensor], images: Tensor) -> Tensor:
    """Return ResNet-18's 1000 ImageNet logits, a substitute for classemes."""

    def apply_conv_batch_norm(
        features: Tensor, convolution: str, norm: str, stride: int = 1
    ) -> Tensor:
        kernel = weights[f'{convolution}.weight']
        features = functional.conv2d(features, kernel, None, stride, kernel.shape[2] // 2)
        parts = ('running_mean', 'running_var', 'weight', 'bias')
        mean, variance, weight, bias = (weights[f'{norm}.{part}'] for part in parts)
        return functional.batch_norm(features, mean, variance, weight, bias)

    pixels = (images - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_STD)
    features = apply_conv_batch_norm(pixels.permute(0, 3, 1, 2), 'conv1', 'bn1', 2).relu()
    features = functional.max_pool2d(features, 3, 2, 1)
    for block in (f'layer{stage}.{index}' for stage in (1, 2, 3, 4) for index in (0, 1)):
        downsamples = f'{block}.downsample.0.weight' in weights
        hidden = apply_conv_batch_norm(
            features, f'{block}.conv1', f'{block}.bn1', 2 if downsamples else 1
        ).relu()
        if downsamples:
            features = apply_conv_batch_norm(
                features, f'{block}.downsample.0', f'{block}.downsample.1', 2
            )
        features = (
            features + apply_conv_batch_norm(hidden, f'{block}.conv2', f'{block}.bn2')
        ).relu()
    return functional.linear(features.mean((2, 3)), weights['fc.weight'], weights['fc.bias'])[
        :, None
    ]


def create_descriptors() -> dict[str, EncodeFunction]:
    resnet = load_file(hf_hub_download('timm/resnet18.a1_in1k', 'model.safetensors'))
    pretrained, fine_tuned = (
        initialize_network(DINOV2_REPOSITORY, start, 0, dither=False).encoder
        for start in (None, read_trainable_model('neural'))
    )
    return {
        'color thumbnail': compute_thumbnail,
        'gradient histograms': compute_hog,
        "ResNet-18's class scores": partial(compute_class_scores, resnet),
        'DINOv2-small': partial(encode_images, pretrained),
        'the encoder of `neural`': partial(encode_images, fine_tuned),
    }
