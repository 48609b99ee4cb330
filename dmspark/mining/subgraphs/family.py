"""Subgraphs as a pattern family.

A label is an edge type, so the length of a pattern is its edge count, and edges that are
infrequent as one-edge patterns are removed like any infrequent label. A pattern is its minimum DFS
code.
"""

from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.mining.core.display_names import DisplayNames
from dmspark.mining.core.family import BoundFamily, PatternFamily
from dmspark.mining.subgraphs.codec import SubgraphCodec, build_arc_types, parse_subgraphs
from dmspark.mining.subgraphs.counting import SubgraphCandidateCounter
from dmspark.mining.subgraphs.search import SubgraphSearch
from dmspark.options import declare_option
from dmspark.sources.graphs.edge_types import parse_edge_types
from dmspark_kernels.trie import SymbolStrings


@dataclass(frozen=True)
class SubgraphFamily(PatternFamily):
    """The family of connected subgraphs, which is also the group of its options."""

    name: ClassVar[str] = "subgraphs"
    label_column: ClassVar[str] = "nodes"
    code_column: ClassVar[str] = "node_codes"

    directed: bool = declare_option(
        "Preserve the direction of each edge. Default: edges are undirected.", False
    )

    def bind_labels(
        self, labels: pa.Array, allow_pruning: bool = False, names: DisplayNames | None = None
    ) -> BoundFamily:
        parts = parse_edge_types(labels)
        arc_types = build_arc_types(parts, self.directed)
        return BoundFamily(
            self.name,
            len(labels),
            SubgraphCodec(self.directed, parts),
            SubgraphSearch(arc_types),
            SubgraphCandidateCounter(arc_types),
        )

    def parse_patterns(self, table: pa.Table) -> tuple[SymbolStrings, pa.Array]:
        return parse_subgraphs(table, self.directed)

    def split_labels(self, labels: pa.Array) -> list[pa.Array]:
        parts = parse_edge_types(labels)
        node_codes = (parts.source_labels, parts.target_labels)
        return [
            *(parts.node_values.take(to_arrow(codes)) for codes in node_codes),
            parts.edge_values,
        ]
