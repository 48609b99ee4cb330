"""Figures of patterns: itemsets as bars, sequences as chains of events, subtrees as trees."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dmspark.report.figures import (
    ACCENT_COLOR,
    FILL_COLOR,
    TEXT_COLOR,
    create_axes,
    format_figure_label,
)

LABEL_BOX_STYLE = {
    "boxstyle": "round,pad=0.3",
    "facecolor": FILL_COLOR,
    "edgecolor": ACCENT_COLOR,
    "linewidth": 0.8,
}
EVENT_ARROW_STYLE = {
    "arrowstyle": "<-",
    "color": TEXT_COLOR,
    "shrinkB": 4,
    "shrinkA": 0,
    "relpos": (0, 0.5),
}
MAX_PLOTTED_EVENTS = 8


class _TreeLayout(NamedTuple):
    """The horizontal position and the parent index of each node. Leaves are one unit apart."""

    positions: list[float]
    parents: list[int]
    leaf_count: int


def plot_itemsets(itemsets: Sequence[list[Any]], counts: Sequence[int]) -> Any:
    """Plot one horizontal bar for each itemset."""
    axes = create_axes(7.5, 0.8 + 0.28 * len(counts))
    bars = axes.barh(range(len(counts)), counts, color=ACCENT_COLOR)
    axes.bar_label(bars, [f"{count:,}" for count in counts], padding=3, fontsize=8)
    axes.set_yticks(range(len(counts)), [_format_labels(itemset, 55) for itemset in itemsets])
    axes.tick_params(labelsize=9)
    axes.set_xlabel("count")
    axes.margins(x=0.1, y=0.02)
    axes.invert_yaxis()
    return axes.figure


def plot_sequences(sequences: Sequence[list[list[Any]]], counts: Sequence[int]) -> Any:
    """Plot each sequence as its count, followed by its events joined by arrows."""
    axes = create_axes(7.5, 0.4 + 0.38 * len(counts))
    axes.set_axis_off()
    axes.set(xlim=(0, 1), ylim=(len(counts) - 0.5, -0.5))
    for row_index, (events, count) in enumerate(zip(sequences, counts, strict=True)):
        previous_text = axes.text(
            0.06, row_index, f"{count:,} ", ha="right", va="center", color=TEXT_COLOR, fontsize=9
        )
        event_texts = [_format_labels(event, 28) for event in events[:MAX_PLOTTED_EVENTS]]
        if len(events) > MAX_PLOTTED_EVENTS:
            event_texts.append("…")
        for event_index, text in enumerate(event_texts):
            previous_text = axes.annotate(
                text,
                (1, 0.5),
                (26 if event_index else 10, 0),
                xycoords=previous_text,
                textcoords="offset points",
                va="center",
                fontsize=9,
                bbox=LABEL_BOX_STYLE,
                arrowprops=EVENT_ARROW_STYLE if event_index else None,
                annotation_clip=False,
            )
    axes.figure.set_layout_engine("none")
    return axes.figure


def plot_trees(
    labels: Sequence[list[Any]], depths: Sequence[list[int]], counts: Sequence[int]
) -> Any:
    """Plot trees, given in preorder, from left to right in rows, each below its count."""
    row_width, x, y, row_depth = 10, 0.0, 0.0, 0
    axes = create_axes(11, 1)
    axes.set_axis_off()
    for tree_labels, tree_depths, count in zip(labels, depths, counts, strict=True):
        positions, parents, leaf_count = _compute_tree_layout(tree_depths)
        if x and x + leaf_count > row_width:
            x, y, row_depth = 0, y + row_depth + 2.2, 0
        for label, depth, position, parent in zip(
            tree_labels, tree_depths, positions, parents, strict=True
        ):
            if depth:
                edge = [x + positions[parent], x + position], [y + depth - 1, y + depth]
                axes.plot(*edge, color=ACCENT_COLOR, linewidth=0.8)
            axes.text(
                x + position,
                y + depth,
                format_figure_label(label, 14),
                ha="center",
                va="center",
                fontsize=8,
                bbox=LABEL_BOX_STYLE,
            )
        axes.text(
            x + positions[0], y - 0.55, f"{count:,}", ha="center", color=TEXT_COLOR, fontsize=8
        )
        x += leaf_count + 0.4
        row_depth, row_width = max(row_depth, *tree_depths), max(row_width, leaf_count)
    axes.set(xlim=(-0.6, row_width), ylim=(y + row_depth + 0.5, -1))
    axes.figure.set_size_inches(1.1 * row_width, 0.42 * (y + row_depth + 1.5))
    return axes.figure


def _format_labels(labels: list[Any], max_length: int) -> str:
    return format_figure_label(", ".join(map(str, labels)), max_length)


def _compute_tree_layout(depths: list[int]) -> _TreeLayout:
    """Center each node between its first and last leaf."""
    root_path: list[int] = []
    parents, first_leaves, last_leaves = [], [], [0] * len(depths)
    leaf_count = 0
    for node, depth in enumerate(depths):
        root_path[depth:] = [node]
        parents.append(root_path[depth - 1])
        first_leaves.append(leaf_count)
        for ancestor in root_path:
            last_leaves[ancestor] = leaf_count
        leaf_count += node + 1 == len(depths) or depths[node + 1] <= depth
    positions = [(first + last) / 2 for first, last in zip(first_leaves, last_leaves, strict=True)]
    return _TreeLayout(positions, parents, leaf_count)
