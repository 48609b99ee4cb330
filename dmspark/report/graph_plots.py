"""Figures of subgraphs, laid out by stress majorization."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmspark.report.figures import ACCENT_COLOR, TEXT_COLOR, create_axes, format_figure_label
from dmspark.report.pattern_plots import LABEL_BOX_STYLE

type Edges = Sequence[dict[str, Any]]
type Points = NDArray[np.float64]

FIGURE_WIDTH = 11.0
#: In inches: an edge's length before labels are added, one character, and the gap between graphs.
EDGE_LENGTH, CHARACTER_WIDTH, GAP = 0.5, 0.065, 0.45
MAX_LABEL_LENGTH = 14
LAYOUT_ITERATIONS = 200
#: The curvature that separates the edges between one pair of nodes.
CURVATURE_STEP = 0.45
EDGE_LABEL_STYLE = {
    "ha": "center",
    "va": "center",
    "fontsize": 7,
    "color": TEXT_COLOR,
    "bbox": {"facecolor": "white", "edgecolor": "none", "pad": 0.8},
}


def plot_graphs(
    nodes: Sequence[list[Any]], edges: Sequence[Edges], counts: Sequence[int], directed: bool
) -> Any:
    """Plot graphs from left to right in rows, each below its count. One data unit is an inch."""
    axes = create_axes(FIGURE_WIDTH, 1)
    axes.set_axis_off()
    row_width, x, y, row_height = FIGURE_WIDTH, 0.0, 0.0, 0.0
    for graph_nodes, graph_edges, count in zip(nodes, edges, counts, strict=True):
        labels = [format_figure_label(label, MAX_LABEL_LENGTH) for label in graph_nodes]
        label_width = CHARACTER_WIDTH * max(map(len, labels))
        edge_label_width = CHARACTER_WIDTH * max(len(_format_label(edge)) for edge in graph_edges)
        edge_length = EDGE_LENGTH + label_width + edge_label_width
        points = edge_length * compute_graph_layout(len(labels), graph_edges)
        width, height = points.max(axis=0) + np.array([label_width + GAP, 2.4 * GAP])
        if x and x + width > row_width:
            x, y, row_height = 0, y + row_height, 0
        axes.text(x + width / 2, y + 0.2, f"{count:,}", ha="center", color=TEXT_COLOR, fontsize=8)
        points += (x + (label_width + GAP) / 2, y + 1.6 * GAP)
        _draw_graph(axes, points, labels, graph_edges, directed)
        x, row_height, row_width = x + width, max(row_height, height), max(row_width, width)
    axes.set(xlim=(0, row_width), ylim=(y + row_height + 0.1, 0))
    axes.figure.set_size_inches(row_width, y + row_height + 0.3)
    return axes.figure


def compute_graph_layout(node_count: int, edges: Edges) -> Points:
    """Return non-negative coordinates whose distances approximate those in a connected graph."""
    distances = np.where(np.eye(node_count), 0.0, np.inf)
    for edge in edges:
        source, target = edge["source"], edge["target"]
        distances[source, target] = distances[target, source] = source != target
    for node in range(node_count):
        distances = np.minimum(distances, distances[:, [node]] + distances[[node]])
    if node_count == 1:
        return np.zeros((1, 2))
    # Classical scaling gives the start. The noise separates nodes that it puts at one point.
    centering = np.eye(node_count) - 1 / node_count
    values, vectors = np.linalg.eigh(-0.5 * centering @ distances**2 @ centering)
    points = (vectors * np.sqrt(np.abs(values)))[:, ::-1][:, :2]
    points = points + np.random.default_rng(0).normal(0, 0.02, points.shape)
    weights = np.where(distances > 0, np.maximum(distances, 1) ** -2, 0)
    inverse_laplacian = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, 1e-9)
    for _ in range(LAYOUT_ITERATIONS):
        lengths = np.linalg.norm(points[:, None] - points, axis=2)
        ratios = weights * distances / np.maximum(lengths, 1e-9)
        points = inverse_laplacian @ (np.diag(ratios.sum(axis=1)) - ratios) @ points
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T
    points *= np.where(points[0] > 0, -1, 1)
    return points - points.min(axis=0)


def _format_label(edge: dict[str, Any]) -> str:
    return "" if edge["label"] is None else format_figure_label(edge["label"], MAX_LABEL_LENGTH)


def _draw_graph(axes: Any, points: Points, labels: list[str], edges: Edges, directed: bool) -> None:
    boxes = [
        axes.text(*point, label, ha="center", va="center", fontsize=8, bbox=LABEL_BOX_STYLE)
        for point, label in zip(points, labels, strict=True)
    ]
    pairs = [frozenset((edge["source"], edge["target"])) for edge in edges]
    pair_counts, drawn_counts = Counter(pairs), Counter[frozenset[int]]()
    for edge, pair in zip(edges, pairs, strict=True):
        source, target, rank = edge["source"], edge["target"], drawn_counts[pair]
        drawn_counts[pair] += 1
        start, end = points[source], points[target]
        if source == target:
            radius, angles = 0.13 + 0.06 * rank, np.linspace(0, 2 * math.pi, 32)
            circle = start[0] + radius * np.sin(angles), start[1] + radius * (np.cos(angles) - 1)
            axes.plot(*circle, color=ACCENT_COLOR, linewidth=0.8)
            middle = start - (0, 2 * radius)
        else:
            curvature = CURVATURE_STEP * (rank - (pair_counts[pair] - 1) / 2)
            curvature *= 1 if source < target else -1
            style = {
                "arrowstyle": "-|>" if directed else "-",
                "connectionstyle": f"arc3,rad={curvature}",
                "color": ACCENT_COLOR,
                "linewidth": 0.8,
                "patchA": boxes[source].get_bbox_patch(),
                "patchB": boxes[target].get_bbox_patch(),
                "shrinkA": 0,
                "shrinkB": 0,
            }
            axes.annotate("", end, start, arrowprops=style)
            middle = (start + end) / 2 + curvature / 2 * (end - start)[::-1] * (-1, 1)
        if text := _format_label(edge):
            axes.text(*middle, text, **EDGE_LABEL_STYLE)
