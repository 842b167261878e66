import numpy as np
import pytest
from builders import write_rgbd_directory

from monodepth_ros.cli.main import main
from monodepth_ros.methods.model_file import read_model_file

torch = pytest.importorskip('torch')

from monodepth_ros.training.config import ExemplarRecipe  # noqa: E402
from monodepth_ros.training.exemplar.fitting import (  # noqa: E402
    fill_depth_holes,
    select_dictionaries,
    solve_ridge_regression,
)


def generate_examples(count, seed):
    """Depth is a combination of three basis maps; the cells encode its coefficients with noise."""
    torch.manual_seed(0)
    depth_basis = torch.randn(3, 768)
    cell_basis = torch.randn(3, 48 * 20)
    torch.manual_seed(seed)
    coefficients = torch.rand(count, 3)
    cells = coefficients @ cell_basis + 0.1 * torch.randn(count, 48 * 20)
    return cells.unflatten(1, (48, 20)), coefficients @ depth_basis


def fit_dictionaries(batch_size):
    cells, depths = generate_examples(300, 1)
    recipe = ExemplarRecipe(image_exemplars=60, depth_exemplars=12)
    dictionaries = select_dictionaries((cells, depths), recipe)
    batches = zip(cells.split(batch_size), depths.split(batch_size), strict=True)
    solve_ridge_regression(dictionaries, batches, 0.01)
    return dictionaries


@pytest.fixture(scope='module')
def dictionaries():
    return fit_dictionaries(batch_size=300)


def test_regression_predicts_held_out_depth(dictionaries):
    cells, depths = generate_examples(50, 2)
    errors = dictionaries(cells).flatten(1) - depths
    assert errors.std() < 0.1 * (depths - depths.mean(0)).std()


def test_regression_is_independent_of_batch_size(dictionaries):
    cells, _ = generate_examples(50, 2)
    assert torch.allclose(dictionaries(cells), fit_dictionaries(batch_size=7)(cells), atol=2e-3)


def test_hole_filling_uses_nearest_measurement_and_clamps_sky():
    log_depth = np.full((48, 64), np.nan, np.float32)
    log_depth[:8] = np.inf
    log_depth[40, 5] = 1
    log_depth[40, 60] = 3
    dense = fill_depth_holes(log_depth)
    assert dense[[0, 23, 23], [16, 0, 31]] == pytest.approx([3, 1, 3])


def test_model_trains_on_sparse_depth(tmp_path):
    directory = str(write_rgbd_directory(tmp_path / 'set', valid_fraction=0.05))
    command = [
        'train',
        'exemplar',
        directory,
        '--score',
        directory,
        '--out',
        str(tmp_path / 'model'),
    ]
    assert main([*command, '--encoder', 'none']) == 0
    card = read_model_file(tmp_path / 'model').card
    assert card.scores['set']['balanced']['abs_rel'] < 0.12
    assert card.training['export_parity']['gpu'] < 0.02
