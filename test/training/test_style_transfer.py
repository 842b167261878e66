import contextlib
import io
import shutil

import cv2
import numpy as np
import pytest
from builders import write_image, write_rgbd_directory
from training_builders import write_bag

from monodepth_ros import Pipeline, Settings
from monodepth_ros.cli.main import main
from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.methods.model_file import read_model_file

pytest.importorskip('torch')

YELLOW_TINT = (1, 1, 0.3)


@pytest.fixture(scope='module')
def domains(tmp_path_factory):
    """Gray "renders", and yellow "real" images in a bag and in a directory with corrupt depth."""
    root = tmp_path_factory.mktemp('domains')
    renders = write_rgbd_directory(root / 'renders')
    labeled = shutil.copytree(renders, root / 'labeled')
    (renders / 'rendering.yaml').touch()
    for frame in open_dataset(labeled):
        yellow = (frame.load_image() * YELLOW_TINT).astype(np.uint8)
        write_image(labeled / f'rgb/{frame.name}.png', yellow)
    write_bag(root / 'bag', labeled, with_depth=False)
    for depth_path in shutil.copytree(labeled, root / 'real').glob('depth/*'):
        depth_path.write_text('not an image')
    flags = ['--backbone', 'none', '--batch-size', '2', '--steps', '30', '--holdout', '0']
    assert main(['train', 'neural', str(renders), '--out', str(root / 'start'), *flags]) == 0
    return root


def run_training(root, *inputs, options=()):
    paths = ['--start', str(root / 'start'), '--out', str(root / 'out/style')]
    return main(
        ['train', 'style_transfer', *(str(root / name) for name in inputs), *paths, *options]
    )


@pytest.fixture(scope='module')
def training_stdout(domains):
    options = ['--steps', '120', '--depth-steps', '4', '--score', str(domains / 'labeled')]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert run_training(domains, 'real', 'renders', 'bag', options=options) == 0
    return output.getvalue()


def test_generator_restyles_real_images_as_renders(domains, training_stdout):
    pipeline = Pipeline(Settings(method='style_transfer', model=str(domains / 'out/style')))
    result = pipeline.process_frame(open_dataset(domains / 'real').frames[0])
    red, _, blue = result.restyled.mean((0, 1))
    assert blue / red > 0.7
    restyled_red = cv2.resize(result.restyled[..., 0], (128, 96))
    assert np.corrcoef(restyled_red.ravel(), result.image[..., 0].ravel())[0, 1] > 0.8
    assert np.isfinite(result.depth).all()


def test_checkpoints_are_deleted_after_training(domains, training_stdout):
    assert [path.name for path in (domains / 'out').iterdir()] == ['style']


def test_metrics_are_reported_with_and_without_generator(domains, training_stdout):
    card = read_model_file(domains / 'out/style').card
    effect = card.training['generator effect']['labeled']['abs_rel']
    expected = f'{effect["with"]:.3f} with the generator and {effect["without"]:.3f} without'
    assert expected in training_stdout
    assert effect['with'] != effect['without']
    assert effect['with'] == pytest.approx(card.scores['labeled']['balanced']['abs_rel'], abs=0.01)


def test_card_lists_real_inputs(domains, training_stdout):
    card = read_model_file(domains / 'out/style').card
    assert card.training['real images, without depth'] == {'from': ['real', 'bag'], 'images': 16}


@pytest.mark.parametrize('input_name', ['renders', 'real'])
def test_single_domain_is_rejected(domains, capsys, input_name):
    assert run_training(domains, input_name) == 2
    assert 'needs renders' in capsys.readouterr().err


def test_style_transfer_model_is_rejected_as_start(domains, training_stdout, capsys):
    options = ['--start', str(domains / 'out/style')]
    assert run_training(domains, 'real', 'renders', options=options) == 2
    assert 'neural model' in capsys.readouterr().err
