"""Conversion between tries of DFS codes and the columns `nodes` and `edges`."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import allocate_array, to_arrow, to_list_array, to_numpy
from dmspark.columns.lists import flatten_lists
from dmspark.mining.core.family import PatternCodec
from dmspark.sources.graphs.edge_types import (
    EdgeList,
    EdgeTypeParts,
    encode_edge_types,
    parse_edge_types,
)
from dmspark_kernels.arrays import Codes, lengths_to_offsets
from dmspark_kernels.block import Block
from dmspark_kernels.subgraphs.codes import ArcTypes
from dmspark_kernels.subgraphs.decoding import (
    encode_patterns,
    list_steps,
    materialize_edges,
    materialize_nodes,
)
from dmspark_kernels.subgraphs.rows import encode_graphs
from dmspark_kernels.trie import SymbolStrings, Trie


def build_arc_types(parts: EdgeTypeParts, directed: bool) -> ArcTypes:
    """Return the two arc types of each edge type; only the first is used if it is symmetric."""
    label_count, type_count = len(parts.node_values), 2 * len(parts.is_loop)
    is_symmetric = (parts.source_labels == parts.target_labels) & ~parts.is_loop & (not directed)
    reverses = np.arange(type_count, dtype=np.int32) ^ 1
    reverses[::2] -= is_symmetric
    target_labels = np.where(parts.is_loop, np.int32(label_count), parts.target_labels)
    source_labels = np.stack([parts.source_labels, target_labels], axis=1).ravel()
    is_listed = np.ones(type_count, np.bool_)
    is_listed[1::2] = ~(is_symmetric | parts.is_loop)
    listed_types = np.flatnonzero(is_listed).astype(np.int32)
    by_label = listed_types[np.argsort(source_labels[listed_types], kind="stable")]
    offsets = lengths_to_offsets(np.bincount(source_labels[by_label], minlength=label_count + 1))
    ranks = np.zeros(type_count, np.int32)
    ranks[by_label] = np.arange(len(by_label)) - offsets[source_labels[by_label]]
    return ArcTypes(reverses, source_labels, offsets, by_label, ranks, parts.is_loop)


@dataclass(frozen=True)
class SubgraphCodec(PatternCodec):
    """The `PatternCodec` of subgraphs, which decodes with the values of its own edge types."""

    directed: bool
    parts: EdgeTypeParts = field(repr=False)

    def encode_block(self, block: Block, code_map: Codes) -> Block:
        return encode_graphs(block, code_map)

    def decode_patterns(self, patterns: Trie, labels: pa.Array) -> dict[str, pa.Array]:
        parts, is_visible = self.parts, patterns.counts != 0
        steps = list_steps(patterns, parts.is_loop, self.directed)
        node_offsets = lengths_to_offsets(steps.node_counts[is_visible])
        edge_offsets = lengths_to_offsets(patterns.lengths[is_visible])

        def list_edge_values(values: Codes) -> pa.Array:
            out = allocate_array(edge_offsets[-1], np.int32)
            materialize_edges(patterns, values, out)
            return to_arrow(out)

        endpoints = np.stack([parts.source_labels, parts.target_labels], axis=1)
        node_codes = allocate_array(node_offsets[-1], np.int32)
        materialize_nodes(
            patterns, steps, endpoints.ravel(), endpoints[:, ::-1].flatten(), node_codes
        )
        edge_labels = parts.edge_values.take(list_edge_values(steps.arc_types >> 1))
        edges = pa.StructArray.from_arrays(
            [list_edge_values(steps.sources), list_edge_values(steps.targets), edge_labels],
            ["source", "target", "label"],
        )
        return {
            "nodes": to_list_array(node_offsets, parts.node_values.take(to_arrow(node_codes))),
            "edges": to_list_array(edge_offsets, edges),
        }


def parse_subgraphs(table: pa.Table, directed: bool) -> tuple[SymbolStrings, pa.Array]:
    """Return the codes of a result's rows, and their edge types with all values as text."""
    node_offsets, nodes = flatten_lists(table["nodes"])
    offsets, edges = flatten_lists(table["edges"])
    source_column, target_column, edge_labels = edges.flatten()
    sources, targets = (
        to_numpy(array).astype(np.int64) for array in (source_column, target_column)
    )
    first_nodes = np.repeat(node_offsets[:-1], np.diff(offsets))
    edge_list = EdgeList(nodes, first_nodes + sources, first_nodes + targets, edge_labels)
    (labels, codes), is_reversed = encode_edge_types(edge_list, directed, as_text=True)
    reverses = build_arc_types(parse_edge_types(labels), directed).reverses
    sources, targets = np.where(is_reversed, [targets, sources], [sources, targets])
    return SymbolStrings(
        offsets, encode_patterns(offsets, sources, targets, codes, reverses)
    ), labels
