import base64
import math

import numpy as np

from monodepth_ros.evaluation.plots import (
    LINE_COLORS,
    compute_window_means,
    render_distance_plot,
    render_frame_plot,
)


def decode_svg(uri):
    return base64.b64decode(uri.removeprefix('data:image/svg+xml;base64,')).decode()


def test_window_means_ignore_nan():
    starts, means = compute_window_means(np.array([1, 3, np.nan, np.nan, np.nan, 5, 7]), 2)
    assert starts.tolist() == [0, 4, 6]
    assert means.tolist() == [2, 5, 7]


def test_series_without_values_has_no_plot():
    assert render_frame_plot([[math.nan] * 3]) is None
    assert render_distance_plot('abs_rel', [[]]) is None


def test_pipeline_keeps_legend_color_when_earlier_series_is_empty():
    svg = decode_svg(render_frame_plot([[math.nan] * 50, [0.0] * 50]))
    assert f'stroke: {LINE_COLORS[1]}' in svg
    assert f'stroke: {LINE_COLORS[0]}' not in svg
