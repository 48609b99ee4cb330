"""Figures of rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps

from dmspark.report.figures import TEXT_COLOR, create_axes, format_figure_label
from dmspark.report.pattern_plots import LABEL_BOX_STYLE

LIFT_COLORMAP = "viridis_r"
EDGE_STYLE = {
    "arrowstyle": "->",
    "color": TEXT_COLOR,
    "alpha": 0.45,
    "linewidth": 0.7,
    "shrinkA": 4,
    "shrinkB": 5,
}


def plot_rule_scatter(
    support: Sequence[float], confidence: Sequence[float], lift: Sequence[float]
) -> Any:
    """Plot confidence against support, colored by lift, with the highest lift on top."""
    axes = create_axes(5.6, 4.6)
    measures = np.array([support, confidence, lift], np.float64)
    x, y, sorted_lift = measures[:, np.argsort(measures[2])]
    marker_size = 30 if len(x) < 300 else 9
    _plot_points(axes, x, y, sorted_lift, {}, s=marker_size, linewidths=0, rasterized=True)
    x_scale = "log" if x.max() > 30 * x.min() else "linear"
    axes.set(xlabel="support", ylabel="confidence", xscale=x_scale)
    return axes.figure


def plot_rule_graph(
    antecedents: Sequence[list[str]], consequents: Sequence[list[str]], lift: Sequence[float]
) -> Any:
    """Plot each rule as a point, with edges from its antecedent and to its consequent."""
    left_heights, right_heights = map(_assign_item_heights, (antecedents, consequents))
    axes = create_axes(6.4, max(2.0, 0.27 * max(len(left_heights), len(right_heights), len(lift))))
    axes.set_axis_off()
    mean_heights = [np.mean([left_heights[item] for item in items]) for items in antecedents]
    rule_heights = (np.argsort(np.argsort(mean_heights, kind="stable")) + 0.5) / len(lift)
    for x, itemsets, item_heights, alignment in (
        (-1, antecedents, left_heights, "right"),
        (1, consequents, right_heights, "left"),
    ):
        for item, height in item_heights.items():
            label = format_figure_label(item, 28)
            axes.text(x, height, label, ha=alignment, va="center", fontsize=8, bbox=LABEL_BOX_STYLE)
        for items, rule_height in zip(itemsets, rule_heights, strict=True):
            for item in items:
                source, target = sorted([(x, item_heights[item]), (0, rule_height)])
                axes.annotate("", target, source, arrowprops=EDGE_STYLE)
    colorbar_layout = {"location": "bottom", "shrink": 0.35, "pad": 0.01}
    _plot_points(axes, np.zeros(len(lift)), rule_heights, lift, colorbar_layout, s=70, zorder=5)
    axes.set(xlim=(-1.05, 1.05), ylim=(1, 0))
    return axes.figure


def _plot_points(
    axes: Any, x: Any, y: Any, lift: Any, colorbar_layout: dict[str, Any], **style: Any
) -> None:
    """Plot points colored by lift, or gray where the lift is null or infinite."""
    colors = np.array(lift, np.float64)
    colormap = colormaps[LIFT_COLORMAP].with_extremes(bad="gray")
    points = axes.scatter(x, y, c=colors, cmap=colormap, plotnonfinite=True, **style)
    if np.isfinite(colors).any():
        axes.figure.colorbar(points, label="lift", **colorbar_layout)


def _assign_item_heights(itemsets: Sequence[list[str]]) -> dict[str, float]:
    """Space the distinct items evenly from 0 to 1, in order of first appearance."""
    items = dict.fromkeys(item for itemset in itemsets for item in itemset)
    return {item: (index + 0.5) / len(items) for index, item in enumerate(items)}
