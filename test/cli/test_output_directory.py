import numpy as np
import pytest
from builders import PlaneMethod, write_image
from hypothesis import given
from hypothesis import strategies as st

from monodepth_ros import FieldOfView, Pipeline
from monodepth_ros.cli.main import main
from monodepth_ros.conversions.outputs import select_outputs
from monodepth_ros.datasets.base import WarningLog
from monodepth_ros.datasets.frame import Frame
from monodepth_ros.datasets.output_manifest import OutputManifest, list_output_names
from monodepth_ros.writers.files import ResultFileWriter


@pytest.fixture
def input_directory(tmp_path, sample_image):
    for name in ('a.jpg', 'b.jpg'):
        write_image(tmp_path / 'in' / name, sample_image[::4, ::4])
    return tmp_path / 'in'


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / 'out'


def run_infer(input_path, output_directory, outputs, *options):
    arguments = ['--out', str(output_directory), '--save', outputs, '--preset', 'fast']
    return main(['infer', str(input_path), '--fov', '60', *arguments, *options])


def list_names(directory):
    return sorted(path.name for path in directory.glob('[ab]*'))


def test_users_file_is_rejected_before_anything_is_written(input_directory, capsys):
    (input_directory / 'b.ply').write_text('laser scan')
    assert run_infer(input_directory, input_directory, 'depth,cloud') == 2
    assert 'b.ply exists' in capsys.readouterr().err
    assert (input_directory / 'b.ply').read_text() == 'laser scan'
    assert list_names(input_directory) == ['a.jpg', 'b.jpg', 'b.ply']


def test_results_beside_inputs_are_not_read_as_inputs(input_directory, capsys):
    assert run_infer(input_directory, input_directory, 'preview') == 0
    assert run_infer(input_directory, input_directory, 'preview') == 0
    assert list_names(input_directory) == ['a.jpg', 'a.preview.jpg', 'b.jpg', 'b.preview.jpg']
    assert capsys.readouterr().out.count('saved 2 of 2 frames') == 2


def test_input_named_like_a_result_is_read(tmp_path, sample_image, output_directory):
    write_image(tmp_path / 'in/a.color.jpg', sample_image[::4, ::4])
    assert run_infer(tmp_path / 'in', output_directory, 'cloud') == 0
    assert list_names(output_directory) == ['a.color.ply']


def test_inputs_with_one_stem_get_distinct_results(input_directory, output_directory, sample_image):
    for name in ('a.png', 'a.png.jpg'):
        write_image(input_directory / name, sample_image[::4, ::4])
    assert run_infer(input_directory, output_directory, 'cloud') == 0
    assert list_names(output_directory) == ['a.jpg.ply', 'a.png.ply', 'a.png_2.ply', 'b.ply']


def test_streamed_frames_with_one_name_get_distinct_results(tmp_path, sample_image):
    result = Pipeline(method=PlaneMethod()).process(sample_image, FieldOfView(60))
    writer = ResultFileWriter(tmp_path, tmp_path / 'drive.mcap', WarningLog())
    for _ in range(2):
        writer.write_result(result, select_outputs(['depth']), Frame('a', sample_image))
    assert list_names(tmp_path) == ['a.depth.npy', 'a_1.depth.npy']


def test_second_run_removes_stale_results(input_directory, output_directory):
    assert run_infer(input_directory, output_directory, 'ranking,cloud') == 0
    options = ['--every', '2', '--grid', '4x3']
    assert run_infer(input_directory, output_directory, 'ranking', *options) == 0
    assert list_names(output_directory) == ['a.ranking.npy']
    assert np.load(output_directory / 'a.ranking.npy').shape == (3, 4)


def test_second_run_without_a_usable_frame_keeps_results(input_directory, output_directory):
    assert run_infer(input_directory / 'a.jpg', output_directory, 'cloud') == 0
    (input_directory / 'a.jpg').write_text('damaged')
    assert run_infer(input_directory / 'a.jpg', output_directory, 'cloud') == 2
    assert list_names(output_directory) == ['a.ply']


@pytest.mark.parametrize('outputs', ['cloud', 'depth'])
def test_edited_result_is_kept(input_directory, output_directory, outputs):
    assert run_infer(input_directory, output_directory, 'cloud') == 0
    (output_directory / 'a.ply').write_text('edited')
    assert run_infer(input_directory, output_directory, outputs) == 2
    assert (output_directory / 'a.ply').read_text() == 'edited'


def test_different_inputs_use_one_output_directory(input_directory, output_directory):
    for name in ('a.jpg', 'b.jpg'):
        assert run_infer(input_directory / name, output_directory, 'cloud') == 0
    assert list_names(output_directory) == ['a.ply', 'b.ply']


@pytest.mark.parametrize('outputs', ['cloud', 'depth'])
def test_stem_of_another_inputs_result_is_rejected(
    input_directory, output_directory, sample_image, outputs
):
    assert run_infer(input_directory / 'a.jpg', output_directory, 'cloud') == 0
    expected = (output_directory / 'a.ply').read_bytes()
    other_path = write_image(input_directory / 'day2/a.jpg', sample_image[::-4, ::4])
    assert run_infer(other_path, output_directory, outputs) == 2
    assert [path.read_bytes() for path in output_directory.glob('a*')] == [expected]


@given(st.text(max_size=20).filter(lambda text: not set(text) & set('/\0')))
def test_manifest_round_trips_any_file_name(tmp_path_factory, stem):
    directory = tmp_path_factory.mktemp('out')
    manifest = OutputManifest(directory, directory / 'input')
    manifest.write_file(f'{stem}.ply', b'content')
    assert manifest.list_unmodified_names() == {f'{stem}.ply'}
    assert list_output_names(directory) == {f'{stem}.ply'}
