import json
from dataclasses import replace

import bag_builders as make
import cv2
import numpy as np
import pytest
from bag_builders import open_bag_recorder
from builders import VGA_CAMERA, PlaneMethod, write_image, write_labels
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros import Calibration, MonodepthError, Pipeline
from monodepth_ros.cli.main import main
from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.datasets.label_file import make_image_key, read_labels
from monodepth_ros.datasets.labels import attach_labels
from monodepth_ros.datasets.sampling import cache_to_disk
from monodepth_ros.evaluation.accumulators import compute_mean_metrics

PLAIN_CSV = (
    'image,a_x,a_y,b_x,b_y,a_is\n./run/0010,1200,2,3,4,nearer\n./run/caf%C3%A9,5,6,7,8,same\n'
)
CSV_DIALECTS = {
    'Excel': '\ufeff' + PLAIN_CSV.replace('\n', '\r\n'),
    'old Mac': PLAIN_CSV.replace('\n', '\r'),
    'semicolons': 'sep=;\n' + PLAIN_CSV.replace(',', ';').replace('1200', '1200,00'),
    'tabs': PLAIN_CSV.replace(',', '\t'),
    'quoted': ''.join('"' + line.replace(',', '","') + '"\n' for line in PLAIN_CSV.split()),
    'typed': PLAIN_CSV.replace(',', ' , ').replace('nearer', 'Nearer').replace('a_is', 'A is'),
    'titled': 'My labels,,\n\n' + PLAIN_CSV + ',,,,,\n./run/3,1,1,2,2,\n',
    'more columns': ''.join(f'"x, y",{line},\n' for line in PLAIN_CSV.split()),
    'reordered': ''.join(','.join(line.split(',')[::-1]) + '\n' for line in PLAIN_CSV.split()),
    'joined': PLAIN_CSV.replace('nearer\n', 'nearer\nimage,a_x,a_y,b_x,b_y,a_is\n'),
}


def parse_csv_text(directory, text):
    (directory / 'labels.csv').write_bytes(text.encode())
    return [
        (label.input_name, label.frame_name, label.pixels, label.order)
        for label in read_labels(directory / 'labels.csv')
    ]


@pytest.mark.parametrize('text', [PLAIN_CSV, *CSV_DIALECTS.values()], ids=['clean', *CSV_DIALECTS])
def test_labels_are_independent_of_csv_dialect(tmp_path, text):
    expected = [('run', '0010', (1200, 2, 3, 4), -1), ('run', 'café', (5, 6, 7, 8), 0)]
    assert parse_csv_text(tmp_path, text) == expected


@pytest.mark.parametrize(
    ('old', 'new', 'message'),
    [
        ('a_is', 'answer', 'needs a header'),
        ('a_is', 'a_is,a_x', 'two columns named a_x'),
        ('nearer', 'nearest', "line 2: a_is must be nearer, farther or same, not 'nearest'"),
        ('1200', '1.200', 'line 2: a_x must be a whole number'),
        ('1200', '-3', 'line 2: a_x must be a whole number'),
        ('7,8', '5,6', 'line 3: A and B are the same point'),
        (',8,same', '', 'line 3: expected 6 cells, not 4'),
        (PLAIN_CSV[27:], '', 'no labels'),
    ],
)
def test_invalid_label_file_error_names_the_cause(tmp_path, old, new, message):
    with pytest.raises(MonodepthError, match=message):
        parse_csv_text(tmp_path, PLAIN_CSV.replace(old, new))


@given(
    st.integers(0, len(PLAIN_CSV)), st.integers(0, 9), st.text(',;"\n\r\t\0 %./19é#', max_size=6)
)
def test_corrupt_label_file_raises_only_monodepth_error(tmp_path_factory, start, length, text):
    directory = tmp_path_factory.getbasetemp()
    try:
        labels = parse_csv_text(directory, PLAIN_CSV[:start] + text + PLAIN_CSV[start + length :])
    except MonodepthError:
        return
    assert labels
    assert all(order in (-1, 0) and min(pixels) >= 0 for _, _, pixels, order in labels)


@given(st.text(min_size=1), st.text(min_size=1))
def test_image_key_round_trips_without_spreadsheet_metacharacters(tmp_path_factory, name, frame):
    key = make_image_key(name, frame)
    assert key.isascii()
    assert not set(key) & set(',;" \t=+@')
    text = PLAIN_CSV.replace('./run/0010', key)
    assert parse_csv_text(tmp_path_factory.getbasetemp(), text)[0][:2] == (name, frame)


@pytest.fixture
def directory(tmp_path, sample_image):
    for name in 'ab':
        write_image(tmp_path / 'run' / f'{name}.png', sample_image)
    return tmp_path / 'run'


def test_label_error_is_the_fraction_of_misordered_pairs(directory, tmp_path):
    low, high = (320, 400), (320, 50)
    rows = [('a', low, high, answer) for answer in ('nearer', 'nearer', 'farther', 'same')]
    rows += [('a', high, low, 'farther'), ('./run/b', low, (321, 400), 'nearer')]
    labels = write_labels(tmp_path / 'labels.csv', rows)
    sources = attach_labels([open_dataset(directory)], [labels])
    metrics = compute_mean_metrics(Pipeline(method=PlaneMethod()), sources)
    assert metrics == {'label_error': pytest.approx((1 / 3 + 1 / 2) / 2)}


@pytest.mark.parametrize(
    ('image', 'point', 'message'),
    [
        ('./walk/a', (1, 1), "line 2: this label is for the input 'walk', not for 'run'"),
        ('./run/c', (1, 1), "line 2: run has no frame 'c'"),
        ('a', (640, 1), 'line 2: a point lies outside the 640x480 image'),
    ],
)
def test_labels_that_match_no_pixel_abort_the_command(
    directory, tmp_path, capsys, image, point, message
):
    labels = write_labels(tmp_path / 'labels.csv', [(image, point, (9, 9), 'nearer')])
    command = ['evaluate', str(directory), '--labels', str(labels), '--out', str(tmp_path / 'out')]
    assert main([*command, '--method', 'rankboost']) == 2
    assert message in capsys.readouterr().err


def test_bare_name_is_ambiguous_among_several_inputs(directory, tmp_path):
    labels = write_labels(tmp_path / 'labels.csv', [('a', (1, 1), (9, 9), 'same')])
    with pytest.raises(MonodepthError, match='any of 2 inputs'):
        attach_labels(
            [open_dataset(directory), replace(open_dataset(directory), name='other')], [labels]
        )


@pytest.mark.parametrize('model', ['plumb_bob', 'equidistant'])
def test_label_points_are_rectified_with_the_image(tmp_path, model):
    calibration = replace(
        Calibration.from_camera(VGA_CAMERA), d=(-0.3, 0.1, 0, 0), distortion_model=model
    )
    raw_points = [(130, 110), (500, 370)]
    raw = np.zeros((480, 640, 3), np.uint8)
    for channel, raw_point in enumerate(raw_points):
        cv2.circle(raw, raw_point, 3, (np.eye(3)[channel] * 255).tolist(), -1)
    with open_bag_recorder(tmp_path / 'bag') as record:
        record('/cam/camera_info', make.build_camera_info(calibration))
        record('/cam/image_raw', make.build_image(raw))
    name = './bag/1700000000.000000000'
    rows = [(name, *raw_points, 'nearer'), (name, (0, 0), raw_points[1], 'farther')]
    (source,) = attach_labels(
        [open_dataset(tmp_path / 'bag')], [write_labels(tmp_path / 'l', rows)]
    )
    (frame,) = cache_to_disk(source, tmp_path, labeled=True)
    sample = frame.load()
    image = sample.image
    (points,) = sample.labels.points * (640, 480) - 0.5
    for channel, point in enumerate(points):
        assert np.argwhere(image[..., channel] > 128).mean(0)[::-1] == pytest.approx(point, abs=1)
        assert abs(point - raw_points[channel]).max() > 8


def test_cue_ablation_is_weighted_by_label_error(directory, tmp_path):
    labels = write_labels(tmp_path / 'labels.csv', [('a', (320, 400), (320, 50), 'nearer')])
    command = ['cues', str(directory), '--labels', str(labels), '--out', str(tmp_path)]
    assert main([*command, '--method', 'rankboost']) == 0
    assert json.loads((tmp_path / 'cues.json').read_text())['weighted_by'] == 'label_error'
