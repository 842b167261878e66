"""Results as tables of text, for the terminal and the HTML report."""

from __future__ import annotations

from typing import Any

from monodepth_ros.evaluation.metrics import CHANGE_METRICS, METRICS

Table = list[list[str]]
"""The first row is the header."""

CUE_COLUMNS = (
    *('delta1', 'delta2', 'delta3', 'abs_rel', 'log10', 'pair_error', 'label_error'),
    *CHANGE_METRICS,
    'weight',
)
FRAME_COUNT_LABELS = {
    'frames_scored': 'evaluated',
    'frames_blind': 'invalid',
    'frames_skipped': 'skipped',
}


def build_metrics_table(summary: dict[str, Any]) -> Table:
    candidates = summary['candidates']
    return [['metric', *candidates]] + [
        [name, *(_format_cell(metrics, name) for metrics in candidates.values())]
        for name in METRICS
        if any(name in metrics for metrics in candidates.values())
    ]


def build_cue_table(summary: dict[str, Any]) -> Table:
    rows = {}
    for name, metrics in summary['table'].items():
        if name in summary['weights']:
            rows[f'no {name}'] = metrics | {'weight': summary['weights'][name]}
        else:
            rows[name] = metrics
    columns = [column for column in CUE_COLUMNS if any(column in row for row in rows.values())]
    return [['image', *columns]] + [
        [label, *(_format_cell(row, column) for column in columns)] for label, row in rows.items()
    ]


def format_evaluation_summary(summary: dict[str, Any]) -> str:
    """Format the frame counts, the topics and the evaluation settings as one line."""
    counts = [f'{summary["frames"]} frames']
    counts += [
        f'{summary[key]} {label}' for key, label in FRAME_COUNT_LABELS.items() if summary.get(key)
    ]
    if summary.get('frames_scored') == 0:
        counts.append('no ground truth')
    topics = [f'{role} {topic}' for role, topic in summary['topics'].items()]
    limits = 'crop {crop}, depth up to {max_depth:g} m, alignment {align}'
    return '; '.join([', '.join(counts), *topics, limits.format(**summary['settings'])])


def format_table(table: Table) -> str:
    """Align the first column to the left and the others to the right."""
    label_width, *value_widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return '\n'.join(
        '  '.join([row[0].ljust(label_width), *map(str.rjust, row[1:], value_widths)])
        for row in table
    )


def _format_cell(metrics: dict[str, float], name: str) -> str:
    if name not in metrics:
        return '-'
    decimal_count = 1 if name.endswith('_ms') else 3
    return f'{metrics[name]:.{decimal_count}f}'
