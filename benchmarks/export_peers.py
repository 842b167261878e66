"""Export the peer networks to ONNX in the working directory, with random weights for timing.

This runs in a separate environment: ultralytics is AGPL, and never a dependency of the package.
"""

from __future__ import annotations

from pathlib import Path

import torch
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation
from ultralytics import YOLO


def export_yolo() -> None:
    exported = YOLO('yolo26n-depth.yaml').export(format='onnx', imgsz=(576, 768), simplify=False)
    Path(exported).replace('yolo26n-depth.onnx')


def export_depth_anything() -> None:
    """The default configuration is that of the Small model."""
    network = DepthAnythingForDepthEstimation(DepthAnythingConfig()).eval()
    torch.onnx.export(
        network, (torch.zeros(1, 3, 518, 686),), 'depth-anything-v2-small.onnx', external_data=False
    )


if __name__ == '__main__':
    export_yolo()
    export_depth_anything()
