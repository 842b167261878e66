"""Published models and their I/O specifications, as in their authors' inference code."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from monodepth_ros.errors import MonodepthError, require_extra
from monodepth_ros.methods.imported.io_spec import ModelIOSpec


@dataclass(frozen=True)
class HubModel:
    repository: str
    """The repository id on the Hugging Face hub."""

    onnx_file: str
    """The path in the repository; empty if the weights must first be exported to ONNX."""

    io_spec: ModelIOSpec

    def download_onnx(self) -> Path:
        with require_extra('hub'):
            from huggingface_hub import hf_hub_download
        try:
            return Path(hf_hub_download(self.repository, self.onnx_file))
        except OSError as error:
            raise MonodepthError(f'cannot download {self.repository}: {error}') from error


_DEPTH_ANYTHING_V2 = ModelIOSpec('relative', size='518x518', fit='cover', licence='Apache-2.0')
# The metric variants end in a sigmoid times 20 or 80 metres, so the top 1% is saturated.
_METRIC_V2 = replace(_DEPTH_ANYTHING_V2, meaning='metres')

MODEL_REGISTRY = {
    'depth_anything_v2_small': HubModel(
        'onnx-community/depth-anything-v2-small', 'onnx/model.onnx', _DEPTH_ANYTHING_V2
    ),
    'depth_anything_v2_small_indoor': HubModel(
        'depth-anything/Depth-Anything-V2-Metric-Indoor-Small-hf',
        '',
        replace(_METRIC_V2, too_far=19.8),
    ),
    'depth_anything_v2_small_outdoor': HubModel(
        'depth-anything/Depth-Anything-V2-Metric-Outdoor-Small-hf',
        '',
        replace(_METRIC_V2, too_far=79.2),
    ),
    'depth_anything_3_metric': HubModel(
        'TillBeemelmanns/Depth-Anything-V3-ONNX',
        'DA3METRIC-LARGE.onnx',
        ModelIOSpec(
            'focal_normalised',
            canonical_focal=300,
            size='504x504',  # The authors' bound. This file has a fixed input of 504x280.
            output='depth',
            sky_output='sky',
            licence='Apache-2.0',
        ),
    ),
    'metric3d_v2_small': HubModel(
        'onnx-community/metric3d-vit-small',
        'onnx/model.onnx',
        ModelIOSpec(
            'focal_normalised',
            canonical_focal=1000,
            too_far=198,
            size='1064x616',
            fit='pad',
            mean='0',
            std='1',
            licence='BSD-2-Clause for the code; its authors ask to be contacted for commercial use',
        ),
    ),
}
