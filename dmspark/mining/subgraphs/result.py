"""The result of `mine_subgraphs`."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dmspark.engine import ExecutionOptions
from dmspark.engine.output.options import OutputOptions
from dmspark.mining.apply.match import Matches, MatchOptions
from dmspark.mining.core.settings import PatternSettings
from dmspark.mining.result import PatternResult
from dmspark.mining.subgraphs.family import SubgraphFamily
from dmspark.mining.subgraphs.reader import GraphReader
from dmspark.options import forward_option_groups
from dmspark.results.schema import stored_field
from dmspark.sources.graphs import GraphOptions
from dmspark.sources.options import ReadOptions
lazy from dmspark.report.graph_plots import plot_graphs


@dataclass(frozen=True, kw_only=True)
class SubgraphSettings(PatternSettings):
    """The stored settings of `Subgraphs`."""

    directed: bool = stored_field("directed")


class Subgraphs(PatternResult[SubgraphSettings]):
    """Frequent subgraphs.

    The columns are `nodes` (their labels), `edges` (each with `source` and `target`, which index
    `nodes`, and `label`), `count` and `support`.

    Example:
        >>> graph = {"nodes": ["C", "O"], "edges": [{"source": 0, "target": 1, "label": 2}]}
        >>> dm.mine_subgraphs([graph], min_count=1).to_arrow()["edges"].to_pylist()
        [[{'source': 0, 'target': 1, 'label': 2}]]
    """

    name = "subgraphs"
    record_options_type = GraphOptions
    length_column = "edges"

    @forward_option_groups(MatchOptions, ReadOptions, GraphOptions, OutputOptions, ExecutionOptions)
    def match(self, data: Any, **options: Any) -> Matches:
        """Count these subgraphs in other graphs, as directed or undirected as in the mining job.

        Args:
            data: The graphs. They are read as the mined input was, except as `options` specify.

        Returns:
            The new counts or, with `records=True`, one row per graph and subgraph.

        Example:
            >>> graph = {"nodes": ["C", "O"], "edges": [{"source": 0, "target": 1}]}
            >>> subgraphs = dm.mine_subgraphs([graph], min_count=1)
            >>> subgraphs.match([graph, graph]).to_arrow()["count"].to_pylist()
            [2]
        """
        return self._match_data(data, options)

    def create_matcher(
        self, read_options: ReadOptions, record_options: GraphOptions
    ) -> tuple[SubgraphFamily, GraphReader]:
        directed = self.settings.directed
        return SubgraphFamily(directed), GraphReader(read_options, record_options, directed, True)

    def to_display_columns(self, rows: pa.Table) -> dict[str, list[Any]]:
        columns = rows.to_pydict()
        subgraphs = [
            format_graph(nodes, edges, self.settings.directed)
            for nodes, edges in zip(columns.pop("nodes"), columns.pop("edges"), strict=True)
        ]
        return {"subgraph": subgraphs, **columns}

    def build_figures(self) -> dict[str, Any]:
        rows = self._select_plotted_rows("edges")
        caption = "Frequent subgraphs, those of several edges first, with their counts."
        figure = plot_graphs(rows["nodes"], rows["edges"], rows["count"], self.settings.directed)
        return {caption: figure}


def format_graph(nodes: list[Any], edges: list[dict[str, Any]], directed: bool) -> str:
    """Format a graph as paths, such as "a -> b -x-> c, b -> d".

    A node that is written twice has its index, as in "C#0", if another node has the same label.
    """
    paths: list[list[Any]] = []
    for edge in edges:
        source, target = edge["source"], edge["target"]
        line = "-" if edge["label"] is None else f"-{edge['label']}-"
        last_node = paths[-1][-1] if paths else None
        if last_node == target != source:
            paths[-1] += [f"<{line}" if directed else line, source]
            continue
        if last_node != source:
            paths.append([source])
        paths[-1] += [f"{line}>" if directed else line, target]
    mention_counts, label_counts = Counter(n for path in paths for n in path[::2]), Counter(nodes)
    for path in paths:
        path[::2] = [
            f"{nodes[node]}#{node}"
            if mention_counts[node] > 1 and label_counts[nodes[node]] > 1
            else str(nodes[node])
            for node in path[::2]
        ]
    return ", ".join(map(" ".join, paths))
