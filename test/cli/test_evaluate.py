import json
import shutil
import tracemalloc
from collections import Counter
from html.parser import HTMLParser

import bag_builders
import numpy as np
import pytest
from bag_builders import open_bag_recorder, record_directory, to_stamp_ns
from builders import VGA_CAMERA, PlaneMethod, compute_plane_depth, write_image, write_rgbd_directory

from monodepth_ros import Pipeline
from monodepth_ros.cli.main import main
from monodepth_ros.config import GroundTruthSettings
from monodepth_ros.datasets.factory import DatasetConfig, open_dataset
from monodepth_ros.evaluation.accumulators import compute_mean_metrics
from monodepth_ros.evaluation.evaluate import evaluate_pipelines

MARKUP = '<img src=x onerror="alert(1)">'


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text = ''
        self.tags = []
        self.sources = []
        self.feed(path.read_text('utf-8'))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ('src', 'href')]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def input_directory(tmp_path):
    return write_rgbd_directory(tmp_path / 'in', count=4)


@pytest.fixture
def run_evaluate(tmp_path):
    def run_command(source, *options, status=0):
        assert main(['evaluate', str(source), '--out', str(tmp_path / 'out'), *options]) == status
        return json.loads((tmp_path / 'out/metrics.json').read_text())

    return run_command


def test_metrics_and_settings_are_top_level_keys(input_directory, run_evaluate, pipeline, capsys):
    (input_directory / 'dataset.yaml').write_text('crop: eigen')
    metrics = run_evaluate(input_directory, '--max-depth', '10')
    expected = compute_mean_metrics(pipeline, [open_dataset(input_directory)])
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert metrics['frames_scored'] == 4
    assert metrics['settings']['crop'] == 'eigen'
    assert 'crop eigen, depth up to 10 m, alignment none' in capsys.readouterr().out
    assert run_evaluate(input_directory, '--align', 'median')['abs_rel'] < metrics['abs_rel']


def test_threshold_applies_to_each_compared_model(input_directory, run_evaluate, tmp_path):
    presets = ['--preset', 'fast', '--preset', 'balanced']
    candidates = run_evaluate(input_directory, *presets)['candidates']
    errors = {name: candidate['abs_rel'] for name, candidate in candidates.items()}
    assert 'Worst frames: balanced' in ParsedPage(tmp_path / 'out/report.html').text
    threshold = f'abs_rel={np.mean(list(errors.values()))}'
    metrics = run_evaluate(input_directory, *presets, '--at-most', threshold, status=1)
    (violation,) = metrics['missed']
    assert violation.startswith(max(errors, key=errors.get))


def test_satisfied_thresholds_report_no_violation(input_directory, run_evaluate):
    thresholds = ['--at-least', 'frames_scored=4', '--at-most', 'abs_rel=99']
    assert run_evaluate(input_directory, *thresholds)['missed'] == []


def test_metrics_name_the_method_from_each_model_card(input_directory, run_evaluate):
    metrics = run_evaluate(input_directory, '--model', 'neural', '--model', 'exemplar')
    candidates = metrics['candidates']
    methods = {name: candidate['settings']['method'] for name, candidate in candidates.items()}
    assert methods == {'neural': 'neural', 'exemplar': 'exemplar'}


@pytest.mark.parametrize('threshold', ['delta=0.5', 'delta1', 'delta1=nan'])
def test_invalid_threshold_is_rejected_before_any_output(input_directory, threshold):
    output_directory = input_directory / 'out'
    options = ['--out', str(output_directory), '--at-least', threshold]
    assert main(['evaluate', str(input_directory), *options]) == 2
    assert not output_directory.exists()


def test_report_without_ground_truth_has_latency_flicker_and_images(
    input_directory, run_evaluate, tmp_path
):
    shutil.rmtree(input_directory / 'depth')
    (input_directory / 'poses.txt').touch()
    metrics = run_evaluate(input_directory, '--at-least', 'delta1=0', status=1)
    assert 'could not be measured' in metrics['missed'][0]
    assert metrics['latency_ms'] > 0
    assert metrics['flicker'] > 0
    page = ParsedPage(tmp_path / 'out/report.html')
    media_types = Counter(uri.partition(';')[0] for uri in page.sources)
    assert media_types == {'data:image/svg+xml': 2, 'data:image/jpeg': 1 + 2 * 4}
    assert 'no ground truth' in page.text


def test_corrupt_and_featureless_frames_are_counted(input_directory, run_evaluate):
    (input_directory / 'depth/0.png').write_bytes(b'corrupt')
    write_image(input_directory / 'rgb/1.png', np.zeros((96, 128, 3), np.uint8))
    (input_directory / 'poses.txt').touch()
    metrics = run_evaluate(input_directory)
    assert metrics['frames_scored'] == 3
    assert metrics['frames_skipped'] == 1
    assert metrics['frames_blind'] == 1
    assert '0.png' in metrics['notes'][0]


@pytest.mark.parametrize(('command', 'page'), [('evaluate', 'report.html'), ('cues', 'cues.html')])
def test_html_in_names_is_escaped(input_directory, tmp_path, sample_image, command, page):
    for subdirectory in ('rgb', 'depth'):
        (input_directory / subdirectory / '0.png').rename(
            input_directory / subdirectory / f'{MARKUP}.png'
        )
    with open_bag_recorder(tmp_path / MARKUP) as record:
        record(f'/<script>{MARKUP}', bag_builders.build_image(sample_image))
    for source in (input_directory, tmp_path / MARKUP):
        assert main([command, str(source), '--out', str(tmp_path), '--preset', 'fast']) == 0
        parsed = ParsedPage(tmp_path / page)
        assert MARKUP in parsed.text
        assert 'script' not in parsed.tags
        assert {uri.partition('/')[0] for uri in parsed.sources} == {'data:image'}


def test_memory_does_not_grow_with_bag_length(tmp_path, sample_image):
    camera = VGA_CAMERA.resized(160, 120)
    image = sample_image[::4, ::4]
    depth = compute_plane_depth(camera, (0, 0.3, 1), 2)

    def measure_peak_bytes(count):
        with open_bag_recorder(tmp_path / str(count)) as record:
            for stamp in (to_stamp_ns(index / 3) for index in range(count)):
                record('/tf', bag_builders.build_tf_message('odom', 'camera', stamp=stamp))
                record('/cam/camera_info', bag_builders.build_camera_info(camera, stamp))
                record('/cam/image', bag_builders.build_image(image, stamp))
                record('/cam/depth', bag_builders.build_image(depth, stamp, encoding='32FC1'))
        source = open_dataset(
            tmp_path / str(count), DatasetConfig(ground_truth=GroundTruthSettings())
        )
        tracemalloc.start()
        summary = evaluate_pipelines(source, {'plane': Pipeline(method=PlaneMethod())}).summary
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert summary['frames_scored'] == count
        return peak_bytes

    assert measure_peak_bytes(300) < 1.2 * measure_peak_bytes(40)


def test_lidar_bag_gives_same_metrics_as_its_source_directory(
    data_directory, run_evaluate, tmp_path
):
    input_directory = data_directory / 'street_drive_a'
    options = ['--every', '10', '--align', 'median']
    expected = run_evaluate(input_directory, *options)
    bag = record_directory(input_directory, tmp_path / 'drive', lidar=True)
    metrics = run_evaluate(bag, *options, '--max-depth', '80', '--crop', 'garg')
    for name in ('delta1', 'abs_rel', 'rmse', 'pair_error', 'jitter'):
        assert metrics[name] == pytest.approx(expected[name], rel=1e-3)
