"""Train a model, or fine-tune one on your own data."""

from __future__ import annotations

import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from monodepth_ros.cli.arguments import add_command, add_options, parse_config
from monodepth_ros.cli.info import format_model_card
from monodepth_ros.cli.inputs import (
    InputConfig,
    add_input_options,
    add_labels_argument,
    require_file_path,
)
from monodepth_ros.config import CameraSettings
from monodepth_ros.datasets.base import Dataset
from monodepth_ros.datasets.labels import attach_labels
from monodepth_ros.datasets.sampling import cache_to_disk
from monodepth_ros.errors import require_extra
from monodepth_ros.methods.model_file import ModelCard
from monodepth_ros.synthetic.config import RENDERING_FILE
from monodepth_ros.training.checkpoints import (
    get_checkpoint_path,
    get_style_checkpoint_paths,
    get_teacher_student_paths,
    report_interrupt,
)
from monodepth_ros.training.config import (
    ExemplarRecipe,
    NeuralRecipe,
    RankBoostRecipe,
    StyleTransferRecipe,
    TeacherStudentRecipe,
    TrainerOptions,
)
from monodepth_ros.utils.options import Options
from monodepth_ros.utils.text_files import read_options

EXAMPLE = 'monodepth train neural my_bag --start neural --out mine.depthmodel'
DEPTH_DATA_HELP = 'RGB-D directories, list files or bags with depth.'
LABELED_DATA_HELP = 'RGB-D directories, list files or bags with depth, or any input with --labels.'


@dataclass(frozen=True)
class TrainingDatasets:
    training: list[Dataset]
    validation: list[Dataset]
    evaluation: list[Dataset]


def _get_trainer_keywords(datasets: TrainingDatasets, arguments: Namespace) -> dict[str, Any]:
    """The keyword arguments of the methods that are trained by gradient descent."""
    return {
        'validation': datasets.validation,
        'evaluation_datasets': datasets.evaluation,
        'device': arguments.device,
    }


def _train_neural(
    datasets: TrainingDatasets, recipe: NeuralRecipe, arguments: Namespace
) -> ModelCard | None:
    with require_extra('train'):
        from monodepth_ros.training.neural.train import train_neural
    return train_neural(
        datasets.training, arguments.out, recipe, **_get_trainer_keywords(datasets, arguments)
    )


def _train_teacher_student(
    datasets: TrainingDatasets, recipe: TeacherStudentRecipe, arguments: Namespace
) -> ModelCard:
    with require_extra('train,hub,synth'):
        from monodepth_ros.training.pretraining.train import train_teacher_student
    return train_teacher_student(
        datasets.training, arguments.out, recipe, **_get_trainer_keywords(datasets, arguments)
    )


def _train_style_transfer(
    datasets: TrainingDatasets, recipe: StyleTransferRecipe, arguments: Namespace
) -> ModelCard | None:
    with require_extra('train'):
        from monodepth_ros.training.style_transfer.train import train_style_transfer
    inputs = list(zip(arguments.data, datasets.training, strict=True))
    return train_style_transfer(
        [dataset for location, dataset in inputs if _is_rendered(location)],
        [dataset for location, dataset in inputs if not _is_rendered(location)],
        arguments.out,
        recipe,
        **_get_trainer_keywords(datasets, arguments),
    )


def _train_exemplar(
    datasets: TrainingDatasets, recipe: ExemplarRecipe, arguments: Namespace
) -> ModelCard:
    with require_extra('train'):
        from monodepth_ros.training.exemplar.train import train_exemplar
    return train_exemplar(
        datasets.training, arguments.out, recipe, evaluation_datasets=datasets.evaluation
    )


def _train_rankboost(
    datasets: TrainingDatasets, recipe: RankBoostRecipe, arguments: Namespace
) -> ModelCard:
    with require_extra('train'):
        from monodepth_ros.training.rankboost.train import train_rankboost
    return train_rankboost(
        datasets.training, arguments.out, recipe, evaluation_datasets=datasets.evaluation
    )


@dataclass(frozen=True)
class MethodCommand:
    train: Callable[[TrainingDatasets, Any, Namespace], ModelCard | None]
    recipe_type: type[Options]
    description: str
    data_help: str
    example: str
    reads_labels: bool = False
    reads_real_depth: bool = True


METHOD_COMMANDS = {
    'neural': MethodCommand(
        _train_neural,
        NeuralRecipe,
        description='Train or fine-tune the depth network.',
        data_help=LABELED_DATA_HELP,
        example=EXAMPLE,
        reads_labels=True,
    ),
    'teacher_student': MethodCommand(
        _train_teacher_student,
        TeacherStudentRecipe,
        description='Train a neural model on a GPU, with pseudo-labels from a large teacher.',
        data_help='RGB-D directories, and directories of photographs without depth.',
        example='monodepth train teacher_student nyu_train photos --out mine.depthmodel',
    ),
    'style_transfer': MethodCommand(
        _train_style_transfer,
        StyleTransferRecipe,
        description='Train a generator that restyles real images as renders for a depth network.',
        data_help='Directories from "monodepth synth", and real directories, videos or bags, '
        'which need no depth.',
        example='monodepth train style_transfer renders my_bag --out mine.depthmodel',
        reads_real_depth=False,
    ),
    'exemplar': MethodCommand(
        _train_exemplar,
        ExemplarRecipe,
        description='Fit image and depth dictionaries, and a linear map between them.',
        data_help=DEPTH_DATA_HELP,
        example='monodepth train exemplar my_bag --out mine.depthmodel',
    ),
    'rankboost': MethodCommand(
        _train_rankboost,
        RankBoostRecipe,
        description='Train boosted trees that rank image regions by depth.',
        data_help=LABELED_DATA_HELP,
        example='monodepth train rankboost photos --labels labels.csv --out mine.depthmodel',
        reads_labels=True,
    ),
}


def add_arguments(parser: ArgumentParser) -> None:
    subparsers = parser.add_subparsers(dest='method', required=True)
    for name, command in METHOD_COMMANDS.items():
        subparser = add_command(subparsers, name, command.description, command.example)
        _add_method_arguments(subparser, command)


def _add_method_arguments(parser: ArgumentParser, command: MethodCommand) -> None:
    parser.set_defaults(validation=[])
    parser.add_argument('data', nargs='+', help=command.data_help)
    parser.add_argument('--out', type=Path, required=True, help='Output model file.')
    parser.add_argument(
        '--recipe', type=Path, help='YAML file of recipe options; flags override it.'
    )
    parser.add_argument(
        '--score',
        nargs='+',
        default=[],
        help='Test datasets, whose metrics are stored in the card.',
    )
    if issubclass(command.recipe_type, TrainerOptions):
        parser.add_argument(
            '--validation', nargs='+', help='Validation datasets, which select the best weights.'
        )
        parser.add_argument(
            '--device', default='auto', help='Training device: auto, cpu or cuda[:N].'
        )
    if command.reads_labels:
        add_labels_argument(parser)
    add_options(parser, command.recipe_type, 'recipe')
    add_input_options(parser, with_ground_truth=True)


def run(arguments: Namespace) -> int:
    command = METHOD_COMMANDS[arguments.method]
    require_file_path(arguments.out)
    recipe_type = command.recipe_type
    defaults = read_options(arguments.recipe, recipe_type) if arguments.recipe else recipe_type()
    recipe = parse_config(arguments, defaults)
    with (
        report_interrupt(*_get_checkpoint_paths(arguments.method, arguments.out)),
        tempfile.TemporaryDirectory(prefix='monodepth-') as cache_directory,
    ):
        datasets = _open_datasets(arguments, command, Path(cache_directory))
        card = command.train(datasets, recipe, arguments)
    if card:
        print(f'{format_model_card(card)}\nwrote {arguments.out}')
    return 0


def _get_checkpoint_paths(method: str, model_path: Path) -> tuple[Path, ...]:
    if method == 'teacher_student':
        return get_teacher_student_paths(model_path)
    if method == 'style_transfer':
        return get_style_checkpoint_paths(model_path)
    return (get_checkpoint_path(model_path),) if method == 'neural' else ()


def _open_datasets(
    arguments: Namespace, command: MethodCommand, cache_directory: Path
) -> TrainingDatasets:
    """The camera flags apply only to real training data; other inputs keep their calibration."""
    real_config = InputConfig.from_arguments(arguments)
    calibrated_config = replace(real_config, camera=CameraSettings())
    sources = []
    needs_labels = []
    for index, location in enumerate([*arguments.data, *arguments.validation, *arguments.score]):
        is_real_data = index < len(arguments.data) and not _is_rendered(location)
        config = real_config if is_real_data else calibrated_config
        with_ground_truth = command.reads_real_depth or not is_real_data
        sources.append(config.open_dataset(location, with_ground_truth=with_ground_truth))
        needs_labels.append(with_ground_truth)
    sources = attach_labels(sources, real_config.label_paths)
    datasets = (
        cache_to_disk(source, Path(tempfile.mkdtemp(dir=cache_directory)), labeled=labeled)
        for source, labeled in zip(sources, needs_labels, strict=True)
    )
    return TrainingDatasets(
        training=list(islice(datasets, len(arguments.data))),
        validation=list(islice(datasets, len(arguments.validation))),
        evaluation=list(datasets),
    )


def _is_rendered(location: str) -> bool:
    return (Path(location).expanduser() / RENDERING_FILE).exists()
