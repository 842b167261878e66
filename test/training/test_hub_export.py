import numpy as np
import onnxruntime
import pytest

torch = pytest.importorskip('torch')
transformers = pytest.importorskip('transformers')

from monodepth_ros.training.hub_export import export_from_hub  # noqa: E402


def test_exported_depth_anything_matches_the_library_at_every_aspect_ratio(tmp_path):
    torch.manual_seed(0)
    backbone = transformers.Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=1,
        image_size=518,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[4, 4, 8, 8],
        fusion_hidden_size=8,
        head_hidden_size=4,
        depth_estimation_type='metric',
        max_depth=20,
        initializer_range=0.15,
    )
    network = transformers.DepthAnythingForDepthEstimation(config).eval().requires_grad_(False)
    network.save_pretrained(tmp_path)
    export_from_hub(str(tmp_path), tmp_path / 'model.onnx')
    session = onnxruntime.InferenceSession(str(tmp_path / 'model.onnx'))
    for size in ((518, 924), (518, 518), (686, 518)):
        image = torch.randn(1, 3, *size)
        expected = network(image).predicted_depth.numpy()
        (depth,) = session.run(None, {'pixel_values': image.numpy()})
        np.testing.assert_allclose(depth, expected, atol=0.01 * expected.std())
