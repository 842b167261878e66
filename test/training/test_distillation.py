import pytest

from monodepth_ros.datasets.factory import open_dataset
from monodepth_ros.methods.model_file import read_model_file

torch = pytest.importorskip('torch')

from monodepth_ros.training.config import NeuralRecipe  # noqa: E402
from monodepth_ros.training.distributed import DistributedContext  # noqa: E402
from monodepth_ros.training.neural.batches import BatchDataset  # noqa: E402
from monodepth_ros.training.neural.depth_module import DepthModule  # noqa: E402
from monodepth_ros.training.neural.distillation import blend_images  # noqa: E402
from monodepth_ros.training.neural.initialization import initialize_network, load_network  # noqa: E402


def test_only_the_first_images_are_blended():
    images = torch.tensor([100, 0, 50, 200], dtype=torch.uint8).reshape(4, 1, 1, 1)
    assert blend_images(images, 2).flatten().tolist() == [115, 50, 50, 200]


def test_student_learns_teacher_depth_on_blended_images(sparse_dataset, tiny_model):
    teacher = load_network(read_model_file(tiny_model))
    teacher.rescale(1.0)  # Make the teacher disagree with the ground truth.
    recipe = NeuralRecipe(backbone='none', batch_size=2, frozen_layers=0, blend_share=1)
    student = initialize_network('none', None, 1)
    batches = BatchDataset([open_dataset(sparse_dataset).frames], recipe, 0)
    module = DepthModule(student, recipe, DistributedContext(torch.device('cpu')), teacher=teacher)
    for step in range(60):
        module.training_step(batches[step], step / 60)
    images, focals, *_ = batches[99]
    with torch.no_grad():
        assert (student(images, focals) - teacher(images, focals))[:, 0].median().abs() < 0.2
