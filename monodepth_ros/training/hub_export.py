"""ONNX export of a Hugging Face depth model that is published only as ``transformers`` weights."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForDepthEstimation

from monodepth_ros.errors import MonodepthError
from monodepth_ros.training.neural.export import trace_to_onnx


class DynamicSizeHead(nn.Module):
    """The library's Depth Anything head, whose `int()` calls would fix the traced output size."""

    def __init__(self, head: Any) -> None:
        super().__init__()
        self.head = head

    def forward(self, feature_maps: list[Tensor], patch_rows: int, patch_columns: int) -> Tensor:
        head = self.head
        size = patch_rows * head.patch_size, patch_columns * head.patch_size
        features = head.conv1(feature_maps[head.head_in_index])
        features = nn.functional.interpolate(features, size, mode='bilinear', align_corners=True)
        for layer in (head.conv2, head.activation1, head.conv3, head.activation2):
            features = layer(features)
        return features[:, 0] * head.max_depth


def export_from_hub(repository: str, output_path: Path) -> None:
    """Export with a dynamic height and width, so that every camera keeps its aspect ratio.

    Only safetensors weights and the library's own code are used.
    """
    try:
        network = AutoModelForDepthEstimation.from_pretrained(
            repository, use_safetensors=True, trust_remote_code=False
        )
    except OSError as error:
        raise MonodepthError(f'cannot download {repository}: {error}') from error
    network.head = DynamicSizeHead(network.head)
    # At the native square size the trace would omit the interpolation of the position embeddings.
    example = torch.zeros(1, 3, 518, 686)
    dynamic = torch.export.Dim.DYNAMIC
    model = trace_to_onnx(network.eval(), (example,), dynamic_shapes=({2: dynamic, 3: dynamic},))
    output_path.write_bytes(model.SerializeToString())
