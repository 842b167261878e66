import json

import cv2
import numpy as np
import pytest
from builders import write_rgbd_directory

from monodepth_ros import Pipeline
from monodepth_ros.cli.main import main
from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.evaluation.cue_ablation import run_cue_ablation
from monodepth_ros.evaluation.segmentation import segment_image
from monodepth_ros.image_proc.cue_removal import CUES, remove_cue
from monodepth_ros.methods.base import DepthEstimate, DepthType

TWO_SEGMENTS = np.array([[0, 7]])


def convert_to_hsv(image):
    return cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2HSV) / (360, 1, 1)


@pytest.fixture
def two_color_image():
    """A green half and a blue one, with noise in hue, saturation and value."""
    planes = np.random.default_rng(0).uniform((0.2, 0.5, 0.7), (0.4, 0.7, 0.9), (20, 40, 3))
    planes[:, 20:] += (0.35, 0.2, -0.2)
    rgb = cv2.cvtColor((planes * (360, 1, 1)).astype(np.float32), cv2.COLOR_HSV2RGB)
    return (rgb * 255).round().astype(np.uint8)


@pytest.mark.parametrize(('cue', 'channel'), [('hue', 0), ('saturation', 1), ('intensity', 2)])
def test_removing_color_cue_preserves_other_channels(two_color_image, cue, channel):
    before = convert_to_hsv(two_color_image)
    after = convert_to_hsv(remove_cue(two_color_image, TWO_SEGMENTS, cue))
    assert np.allclose(np.delete(after, channel, 2), np.delete(before, channel, 2), atol=0.01)
    for half in (np.s_[:, :20, channel], np.s_[:, 20:, channel]):
        assert np.allclose(after[half], before[half].mean(), atol=0.01)


def test_removing_texture_fills_segments_with_mean_color(two_color_image):
    flat = remove_cue(two_color_image, TWO_SEGMENTS, 'texture')
    for half in (np.s_[:, :20], np.s_[:, 20:]):
        assert (flat[half] == two_color_image[half].mean((0, 1)).round()).all()


def test_hue_mean_is_circular():
    reds = np.array([[(255, 60, 0), (255, 0, 60)]], np.uint8)
    assert np.allclose(remove_cue(reds, np.zeros((1, 1)), 'hue'), (255, 0, 0), atol=1)


def test_dataset_masks_are_split_into_connected_components(tmp_path):
    directory = write_rgbd_directory(tmp_path, count=1)
    (directory / 'segments').mkdir()
    cv2.imwrite(str(directory / 'segments/0.png'), np.array([[5, 0, 5]], np.uint8))
    (frame,) = open_dataset(directory)
    assert len(np.unique(segment_image(frame, frame.load_image()))) == 3


class BrightnessMethod:
    """Predicts depth inversely proportional to brightness."""

    device = 'cpu'
    depth_type = DepthType.METRIC
    predicts_uncertainty = False
    max_useful_pixel_count = 10**7

    def estimate(self, image, camera):
        value = cv2.blur(image.max(2).astype(np.float32), (25, 25))
        return DepthEstimate.from_prediction(150 / value, self.depth_type, camera)


@pytest.mark.parametrize(
    ('removed_names', 'weight_metric'),
    [([], 'abs_rel'), (['depth'], 'depth_change'), (['depth', 'camera.yaml'], 'order_change')],
)
def test_weights_reveal_dependence_on_brightness(tmp_path, removed_names, weight_metric):
    directory = write_rgbd_directory(tmp_path, count=3)
    (directory / 'segments').mkdir()
    for index in range(3):
        cv2.imwrite(str(directory / f'segments/{index}.png'), TWO_SEGMENTS.astype(np.uint8))
    for name in removed_names:
        (directory / name).rename(directory / f'unused {name}')
    summary = run_cue_ablation(open_dataset(directory), Pipeline(method=BrightnessMethod())).summary
    assert summary['weighted_by'] == weight_metric
    assert summary['weights'] == pytest.approx(
        {'texture': 0.5, 'intensity': 0.5, 'saturation': 0, 'hue': 0}, abs=0.01
    )


def test_cues_command_writes_table_and_images(tmp_path, capsys):
    directory = write_rgbd_directory(tmp_path / 'in', count=2)
    assert main(['cues', str(directory), '--out', str(tmp_path), '--preset', 'fast']) == 0
    report = json.loads((tmp_path / 'cues.json').read_text())
    assert set(report['table']) == {'original', *CUES}
    assert report['segments'] == {'felzenszwalb': 2}
    assert f'{report["table"]["hue"]["abs_rel"]:.3f}' in capsys.readouterr().out
    assert (tmp_path / 'cues.html').read_text().count('alt="depth"') == 10
