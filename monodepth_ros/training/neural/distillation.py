"""Knowledge distillation: feature matching on every image, and pseudo-labels for blended images."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from monodepth_ros.training.neural.network import DepthNetwork

MATCHED_LAYER_COUNT = 2
"""How many of the encoder's last output layers are matched."""


class Distillation(nn.Module):
    """A frozen teacher, and a projection of student features onto its own. Neither is exported."""

    def __init__(self, teacher: DepthNetwork, student: DepthNetwork) -> None:
        super().__init__()
        self.projection = nn.Linear(
            MATCHED_LAYER_COUNT * student.encoder.embed.out_features,
            MATCHED_LAYER_COUNT * teacher.encoder.embed.out_features,
        )
        self.teacher = teacher.requires_grad_(False)

    def forward(
        self, student_features: list[Tensor], image: Tensor, focal: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the feature loss and the teacher's log depth."""
        teacher_features = self.teacher.encoder(image)
        target = _concatenate_features(teacher_features)
        # Standardize, because a few DINOv2 channels are large enough to dominate the loss.
        std, mean = torch.std_mean(target, (0, 1))
        projected = self.projection(_concatenate_features(student_features)).float()
        feature_loss = functional.smooth_l1_loss(projected, (target - mean) / (std + 1e-3))
        teacher_output = self.teacher.estimate(self.teacher.decode(teacher_features, image, focal))
        return feature_loss, teacher_output[:, 0]


def blend_images(images: Tensor, count: int) -> Tensor:
    """Apply mixup to the first `count` images: blend each with its predecessor in the batch."""
    weights = torch.linspace(0.15, 0.5, count, device=images.device)[:, None, None, None]
    blended = images[:count].float().lerp(images.roll(1, 0)[:count].float(), weights)
    return torch.cat([blended.round().to(images.dtype), images[count:]])


def _concatenate_features(features: list[Tensor]) -> Tensor:
    layers = features[-MATCHED_LAYER_COUNT:]
    return torch.cat([functional.layer_norm(x.float(), x.shape[2:]) for x in layers], dim=2)
