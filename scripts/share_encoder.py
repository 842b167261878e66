"""Rewrites a bundled model without the weights that it shares with its base model."""

import argparse
from pathlib import Path

from monodepth_ros.config import DEFAULT_MODEL
from monodepth_ros.methods.model_file import list_bundled_models, read_model_file, write_model_file

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('model', type=Path)
parser.add_argument('--base-model', default=DEFAULT_MODEL, choices=list_bundled_models())
arguments = parser.parse_args()
if arguments.model.stem == arguments.base_model:
    parser.error(f'{arguments.model} cannot be its own base model')
write_model_file(read_model_file(arguments.model), arguments.model, arguments.base_model)
print(f'{arguments.model} is now {arguments.model.stat().st_size / 1e6:.1f} MB')
