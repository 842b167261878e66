import pytest

from monodepth_ros import MonodepthError
from monodepth_ros.training.config import TrainerOptions

torch = pytest.importorskip('torch')

from monodepth_ros.training.distributed import DistributedContext  # noqa: E402
from monodepth_ros.training.ema import update_ema  # noqa: E402
from monodepth_ros.training.trainer import Trainer  # noqa: E402


class CountingModule:
    """Its only weight is the step count."""

    def __init__(self):
        self.step_count = 0
        self.distributed_context = DistributedContext(torch.device('cpu'))
        self.ema_model = torch.nn.Linear(1, 1).requires_grad_(False)

    def get_stateful_components(self):
        return {}

    def training_step(self, batch, progress):
        self.step_count += 1
        self.ema_model.weight.fill_(self.step_count)
        return torch.tensor(1 - progress)


def create_trainer(checkpoint_path):
    return Trainer(CountingModule(), TrainerOptions(steps=10), {}, checkpoint_path)


def test_training_without_batches_keeps_best_validated_weights(tmp_path):
    trainer = create_trainer(tmp_path / 'checkpoint')
    module = trainer.module
    trainer.train(None, lambda: {'abs_rel': abs(module.step_count - 4)})
    assert module.step_count == 10
    assert module.ema_model.weight.item() == 4


def test_checkpoint_restores_trainer_state(tmp_path):
    trainer = create_trainer(tmp_path / 'checkpoint')
    trainer.train(None, None)
    resumed = create_trainer(tmp_path / 'checkpoint')
    assert resumed.state == trainer.state
    assert resumed.module.step_count == 10


def test_checkpoint_of_another_format_is_rejected(tmp_path):
    torch.save({'steps': 3}, tmp_path / 'checkpoint')
    with pytest.raises(MonodepthError, match='from another release'):
        create_trainer(tmp_path / 'checkpoint')


def test_ema_averages_only_trainable_parameters():
    ema_model, model = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)
    torch.nn.utils.vector_to_parameters(torch.zeros(2), ema_model.parameters())
    torch.nn.utils.vector_to_parameters(torch.ones(2), model.parameters())
    model.bias.requires_grad_(False)
    update_ema(ema_model, model, step_count=50)
    assert ema_model.weight.item() == pytest.approx(0.2)
    assert ema_model.bias.item() == 0
