import numpy as np
import onnxruntime
import pytest
from builders import VGA_CAMERA

from monodepth_ros import MonodepthError, Pipeline, Settings
from monodepth_ros.methods.model_file import find_model, list_bundled_models, read_model_file

pytestmark = pytest.mark.installation
# (row, column) in `photo`: on the motorcycle's front wheel and on the shelves behind it.
NEAR_PIXEL, FAR_PIXEL = (400, 500), (60, 560)


@pytest.mark.parametrize('model', list_bundled_models())
def test_bundled_model_runs_and_orders_foreground_before_background(model, sample_image):
    settings = Settings(method=read_model_file(find_model(model)).card.method, model=model)
    ranking = Pipeline(settings).process(sample_image, VGA_CAMERA).ranking
    cell_size = np.divide(sample_image.shape[:2], ranking.shape)
    near_cell, far_cell = (tuple((p // cell_size).astype(int)) for p in (NEAR_PIXEL, FAR_PIXEL))
    assert 0 < ranking[near_cell] < ranking[far_cell]


@pytest.mark.parametrize('version', ['1.9.0', '1.12.1', '1.20.1'])
def test_old_onnxruntime_is_rejected_with_its_version(monkeypatch, version):
    monkeypatch.setattr(onnxruntime, '__version__', version)
    with pytest.raises(MonodepthError, match=f'{version} is too old: version 1.21 or later'):
        Pipeline()
