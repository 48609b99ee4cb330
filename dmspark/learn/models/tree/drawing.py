"""A figure of the top levels of a tree, from left to right."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.report import figures
from dmspark_kernels.arrays import Counts

#: If a level does not fit completely, its nodes with the most rows are drawn.
MAX_DRAWN_NODES, MAX_DRAWN_DEPTH = 41, 5


def draw_tree(
    table: pa.Table, row_counts: Counts, format_test: Callable[[dict[str, Any]], str]
) -> Any:
    """Return a Matplotlib figure of a node table, given each node's training row count."""
    depths = to_numpy(table["depth"])
    node_count = min(MAX_DRAWN_NODES, (depths <= MAX_DRAWN_DEPTH).sum())
    rows = np.sort(np.lexsort((-row_counts, depths))[:node_count])
    nodes = dict(zip(rows.tolist(), table.take(to_arrow(rows)).to_pylist(), strict=True))
    child_counts = np.bincount(to_numpy(table["parent"])[1:], minlength=len(table))
    drawn_children: dict[int, list[int]] = {row: [] for row in nodes}
    for row, node in list(nodes.items())[1:]:
        drawn_children[node["parent"]].append(row)
    terminal_rows = [row for row in nodes if not drawn_children[row]]
    heights = {row: -float(index) for index, row in enumerate(terminal_rows)}
    max_depth = max(node["depth"] for node in nodes.values())
    axes = figures.create_axes(2.3 * (max_depth + 1), 0.55 * len(terminal_rows) + 0.4)
    for row, node in reversed(nodes.items()):
        x, children = node["depth"], drawn_children[row]
        if children:
            heights[row] = float(np.mean([heights[child] for child in children]))
        for child in children:
            ys = [heights[row], heights[row], heights[child], heights[child]]
            axes.plot([x, x + 0.5, x + 0.5, x + 1], ys, color=figures.ACCENT_COLOR, linewidth=1)
        ellipsis = " …" if child_counts[row] > len(children) else ""
        test = figures.format_figure_label(format_test(node), 32)
        prediction = figures.format_figure_label(node["prediction"], 18)
        text = f"{test}\n{prediction}, {row_counts[row]:,} rows{ellipsis}"
        _draw_node(axes, x, heights[row], text, is_leaf=not child_counts[row])
    axes.set(xlim=(-0.5, max_depth + 0.5), ylim=(0.5 - len(terminal_rows), 0.5))
    axes.set_axis_off()
    return axes.figure


def _draw_node(axes: Any, x: float, y: float, text: str, is_leaf: bool) -> None:
    fill_color = figures.FILL_COLOR if is_leaf else "w"
    box = {"boxstyle": "round", "edgecolor": figures.ACCENT_COLOR, "facecolor": fill_color}
    axes.text(x, y, text, ha="center", va="center", size=8, color=figures.TEXT_COLOR, bbox=box)
