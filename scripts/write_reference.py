"""Writes config/depth.yaml and docs/options.md from the options' declarations."""

from __future__ import annotations

import json
from pathlib import Path

from monodepth_ros.config import AnchorSettings, DatasetAnchorSettings, GroundTruthSettings
from monodepth_ros.datasets.directory import DatasetMetadata
from monodepth_ros.evaluation.evaluate import EvaluationConfig
from monodepth_ros.labeling.config import LabelingConfig
from monodepth_ros.methods.imported.io_spec import ModelIOSpec
from monodepth_ros.ros.config import PARAMETER_GROUPS
from monodepth_ros.synthetic.config import RenderConfig
from monodepth_ros.training.config import (
    AdaptationRecipe,
    ExemplarRecipe,
    NeuralRecipe,
    RankBoostRecipe,
    StyleTransferRecipe,
)
from monodepth_ros.utils.options import Options

ROOT = Path(__file__).parent.parent
NOTICE = 'Written by scripts/write_reference.py.'
PARAMETERS = {title: group for group, title in PARAMETER_GROUPS.items()}
OTHERS: dict[str, type[Options]] = {
    'Ground truth: evaluate, cues, train': GroundTruthSettings,
    'Recorded anchors: infer, evaluate': DatasetAnchorSettings,
    'Scoring: evaluate, cues': EvaluationConfig,
    'Recipe: train neural': NeuralRecipe,
    'Recipe: train style_transfer': StyleTransferRecipe,
    'Recipe: train exemplar': ExemplarRecipe,
    'Recipe: train rankboost': RankBoostRecipe,
    'Adaptation: adapt': AdaptationRecipe,
    'Description: import, and the .yaml beside an ONNX file': ModelIOSpec,
    'Page: label': LabelingConfig,
    'Rendering: synth': RenderConfig,
    'dataset.yaml': DatasetMetadata,
}


def parameter_file() -> str:
    lines = [
        f'# The default parameters; copy this and pass it as params_file. {NOTICE}',
        '/**:',
        '  ros__parameters:',
    ]
    for title, group in PARAMETERS.items():
        lines += ['', f'    # ---- {title}']
        for name, option in group.get_declarations().items():
            choices = f' One of: {", ".join(option.choices)}.' if option.choices else ''
            lines += [f'    # {option.help}{choices}', f'    {name}: {json.dumps(option.default)}']
    return '\n'.join(lines) + '\n'


def reference_page() -> str:
    lines = [
        f'<!-- {NOTICE} -->',
        '# Options',
        '',
        'A ROS parameter `max_range` is the flag `--max-range` and, in Python,',
        '`Settings(max_range=...)`.',
    ]
    for title, group in (PARAMETERS | OTHERS).items():
        lines += ['', f'## {title}', '', '| name | default | meaning |', '|---|---|---|']
        for name, option in group.get_declarations().items():
            if group is DatasetAnchorSettings and name in AnchorSettings.get_declarations():
                continue
            choices = ', '.join(f'`{choice}`' for choice in option.choices)
            meaning = option.help.replace('*', r'\*') + (f' One of {choices}.' if choices else '')
            lines.append(f'| `{name}` | `{json.dumps(option.default)}` | {meaning} |')
    return '\n'.join(lines) + '\n'


FILES = {'config/depth.yaml': parameter_file, 'docs/options.md': reference_page}

if __name__ == '__main__':
    for path, content in FILES.items():
        (ROOT / path).write_text(content())
