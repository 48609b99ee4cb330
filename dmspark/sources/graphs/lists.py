"""One graph per row, as a list of nodes and a list of edges that index them."""

from functools import partial

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_numpy
from dmspark.columns.lists import flatten_lists
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.sources.graphs.batch import GraphBatch
from dmspark.sources.graphs.edge_types import EdgeList
from dmspark.sources.graphs.options import GraphOptions
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table
from dmspark.sources.weights import get_row_weights, read_weighted_rows
from dmspark_kernels.arrays import Indices

NODES_COLUMN, EDGES_COLUMN = "nodes", "edges"
DEFAULT_ATTRIBUTE = "label"


def read_graph_lists(table: Table, options: GraphOptions) -> Dataset[GraphBatch]:
    for name in (NODES_COLUMN, EDGES_COLUMN):
        if not pa.types.is_list(table.get_type(name)):
            raise InputError(
                f"column {name} must contain lists, not {table.get_type(name)}; store graphs as "
                "Parquet or JSON Lines, or as one row per edge with by, source and target"
            )
    rows = read_weighted_rows(table, [NODES_COLUMN, EDGES_COLUMN], coded=False)
    return rows.map_batches(partial(_build_graphs, options))


def _build_graphs(options: GraphOptions, rows: RowBatch) -> GraphBatch:
    rows = rows.drop_nulls([NODES_COLUMN])
    node_offsets, nodes = flatten_lists(rows.batch[NODES_COLUMN])
    offsets, edges = flatten_lists(rows.batch[EDGES_COLUMN])
    if pa.types.is_struct(nodes.type) or options.node_label is not None:
        nodes = _get_field(nodes, NODES_COLUMN, options.node_label or DEFAULT_ATTRIBUTE)
    edge_labels = pa.nulls(len(edges), pa.string())
    if options.edge_label is not None or DEFAULT_ATTRIBUTE in _list_fields(edges):
        edge_labels = _get_field(edges, EDGES_COLUMN, options.edge_label or DEFAULT_ATTRIBUTE)
    row_indices = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    sources, targets = _get_node_indices(edges, "source"), _get_node_indices(edges, "target")
    is_undeclared = np.maximum(sources, targets) >= np.diff(node_offsets)[row_indices]
    is_undeclared |= np.minimum(sources, targets) < 0
    for edge in np.flatnonzero(is_undeclared)[:1]:
        row = row_indices[edge]
        raise InputError(
            f"{rows.format_location(row)}: the edge {edges[edge].as_py()} has an undeclared node; "
            f"source and target must be indices below {node_offsets[row + 1] - node_offsets[row]}, "
            f"the length of {NODES_COLUMN}"
        )
    first_nodes = node_offsets[row_indices]
    edge_list = EdgeList(nodes, first_nodes + sources, first_nodes + targets, edge_labels)
    return GraphBatch(offsets, edge_list, rows.positions, rows.dropped, None, get_row_weights(rows))


def _list_fields(values: pa.Array) -> list[str]:
    return values.type.names if pa.types.is_struct(values.type) else []


def _get_field(values: pa.Array, column: str, name: str) -> pa.Array:
    if name in _list_fields(values):
        return values.flatten()[values.type.get_field_index(name)]
    if len(values):
        raise InputError(
            f"the elements of column {column} have the type {values.type}, without a field {name}; "
            "an edge needs source and target, and node_label and edge_label name the label fields"
        )
    return pa.nulls(0, pa.string())


def _get_node_indices(edges: pa.Array, name: str) -> Indices:
    """Return the field `name` of each edge, with -1 for null."""
    try:
        indices = _get_field(edges, EDGES_COLUMN, name).cast(pa.int64())
    except pa.ArrowException as error:
        raise InputError(f"{name} in column {EDGES_COLUMN} must be an index: {error}") from None
    return np.where(to_numpy(indices.is_valid()), to_numpy(indices), -1)
