"""Training of the neural method, from labeled datasets to a model file."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from monodepth_ros.datasets.base import Dataset
from monodepth_ros.methods.base import DepthType
from monodepth_ros.methods.model_file import ModelCard, write_model_file
from monodepth_ros.training.checkpoints import get_checkpoint_path
from monodepth_ros.training.config import NeuralRecipe
from monodepth_ros.training.data import count_images, get_evaluation_sets, split_datasets
from monodepth_ros.training.distributed import init_distributed
from monodepth_ros.training.neural.batches import BatchDataset
from monodepth_ros.training.neural.depth_module import DepthModule
from monodepth_ros.training.neural.initialization import (
    describe_lineage,
    initialize_network,
    load_network,
    read_trainable_model,
)
from monodepth_ros.training.neural.packaging import BASE_CARD, create_validator, package_model
from monodepth_ros.training.trainer import Trainer

ORDINAL_CARD = replace(BASE_CARD, output=BASE_CARD.output | {'meaning': DepthType.ORDINAL.value})
"""For a network that was never trained on metric depth."""


def train_neural(
    datasets: Sequence[Dataset],
    output_path: Path,
    recipe: NeuralRecipe,
    *,
    validation: Sequence[Dataset] = (),
    evaluation_datasets: Sequence[Dataset] = (),
    device: str = 'auto',
) -> ModelCard | None:
    """Train a network and write it to `output_path`. Ranks other than 0 return None.

    `validation` selects the best weights; `evaluation_datasets` are only scored for the card.
    """
    checkpoint_path = get_checkpoint_path(output_path)
    split = split_datasets(datasets, validation, recipe.holdout)
    evaluation_sets = get_evaluation_sets(evaluation_datasets, split.validation)
    image_counts = count_images(split.training)
    start_model = read_trainable_model(recipe.start) if recipe.start else None
    teacher_model = read_trainable_model(recipe.teacher) if recipe.teacher else None
    if start_model:
        recipe = replace(recipe, backbone=start_model.card.training['recipe']['backbone'])
    is_start_metric = start_model is not None and start_model.card.depth_type is DepthType.METRIC
    is_metric = is_start_metric or any(dataset.has_ground_truth for dataset in split.training)
    card = BASE_CARD if is_metric else ORDINAL_CARD

    with init_distributed(device) as context:
        batches = BatchDataset([dataset.frames for dataset in split.training], recipe, context.rank)
        resume_signature = recipe.get_resume_signature() | {
            'cues': batches.cue_removal.probabilities,
            'data': image_counts,
            'validation': [dataset.name for dataset in split.validation],
        }
        teacher = load_network(teacher_model) if teacher_model else None
        network = initialize_network(recipe.backbone, start_model, recipe.seed)
        module = DepthModule(network, recipe, context, is_start_metric, teacher)
        trainer = Trainer(module, recipe, resume_signature, checkpoint_path)
        validator = create_validator(module.ema_model, split.validation, card)
        trainer.train(batches, validator, validate_initial_weights=start_model is not None)
    if not context.is_primary:
        return None

    module.ema_model.rescale(math.log(recipe.gain))
    training = {
        'data': image_counts,
        'recipe': {
            **asdict(recipe),
            'start': Path(recipe.start).name,
            'teacher': Path(recipe.teacher).name,
            'cues': batches.cue_removal.probabilities,
        },
        **trainer.get_statistics(),
        **describe_lineage(start_model),
        **describe_lineage(teacher_model, 'taught_by'),
    }
    card = replace(card, training=training, licence=recipe.licence)
    model_file = package_model(module.ema_model, card, split.training_frames, evaluation_sets)
    write_model_file(model_file, output_path)
    checkpoint_path.unlink(missing_ok=True)
    return model_file.card
