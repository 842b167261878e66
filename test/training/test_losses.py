import pytest

torch = pytest.importorskip('torch')

from monodepth_ros.training.neural import losses  # noqa: E402


def test_unlabeled_pixels_get_no_gradient():
    output = torch.randn(2, 3, 8, 8, requires_grad=True)
    target = torch.full((2, 8, 8), torch.nan)
    target[0, :2] = 1
    losses.depth_loss(output, target).backward()
    assert torch.equal(output.grad[:, 1] != 0, target.isfinite())
    assert not output.grad[:, 0][target.isnan()].any()


def test_sky_logit_rises_on_sky_and_falls_on_finite_depth():
    output = torch.zeros(1, 3, 8, 8, requires_grad=True)
    target = torch.ones(1, 8, 8)
    target[0, :2] = torch.inf
    target[0, 2] = torch.nan
    losses.depth_loss(output, target).backward()
    assert output.grad[0, 2, :, 0].sign().tolist() == [-1, -1, 0, 1, 1, 1, 1, 1]


def test_ranking_gradient_follows_labeled_order():
    log_depth = torch.zeros(2, 4, 4)
    log_depth[0, 3, 3] = 1
    log_depth.requires_grad_()
    pairs = torch.full((2, 3, 5), torch.nan)
    pairs[0, :2] = torch.tensor([[1, 1, 3, 1, -8], [7, 7, 5, 7, 0]]) / 8
    losses.ranking_loss(log_depth, pairs).backward()
    expected = torch.zeros(2, 4, 4)
    expected[0, 0, :2] = torch.tensor([1, -1])
    expected[0, 3, 2:] = torch.tensor([-1, 1])
    assert torch.equal(log_depth.grad.sign(), expected)


def create_ground_log_depth(obstacle_columns=slice(0)):
    log_depth = torch.linspace(1.5, 0, 64)[None, :, None].repeat(1, 1, 96)
    log_depth[:, 30:36, obstacle_columns] = log_depth[0, 36, 0].item()
    return log_depth


def test_small_object_loss_outweighs_object_area():
    ground = create_ground_log_depth()
    with_box = create_ground_log_depth(slice(40, 46))
    assert losses.small_object_loss(ground, with_box) > 10 * (ground - with_box).abs().mean()


def test_small_object_loss_is_scale_invariant():
    with_box = create_ground_log_depth(slice(40, 46))
    assert losses.small_object_loss(with_box + 1, with_box) < 1e-6


def test_small_object_loss_ignores_wide_objects():
    with_wall = create_ground_log_depth(slice(None))
    assert losses.small_object_loss(create_ground_log_depth(), with_wall) == 0
