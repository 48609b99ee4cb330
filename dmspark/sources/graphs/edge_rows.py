"""One row per edge, as in call graphs, process models and service traces."""

from functools import partial

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.columns.dictionary import (
    DictionaryColumn,
    concat_columns,
    dictionary_decode,
    dictionary_encode,
)
from dmspark.columns.grouping import encode_rows
from dmspark.columns.labels import normalize_labels
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.options import deduplicate_names
from dmspark.sources.graphs.batch import GraphBatch
from dmspark.sources.graphs.edge_types import EdgeList
from dmspark.sources.graphs.options import GraphOptions
from dmspark.sources.grouping import RowGroups, group_rows
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import RowBatch, sum_counts
from dmspark.sources.tables import Table
from dmspark.sources.values.keys import format_keys
from dmspark.sources.weights import get_group_weights, read_weighted_rows
from dmspark_kernels.arrays import Indices, lengths_to_offsets


def read_edge_rows(table: Table, options: GraphOptions) -> Dataset[GraphBatch]:
    by = deduplicate_names(options.by)
    names = [options.source, options.target, options.source_label, options.target_label]
    columns = deduplicate_names([*by, *filter(None, [*names, options.edge_label])])
    groups = group_rows(table, read_weighted_rows(table, columns, coded=True), by)
    return groups.map_batches(partial(_build_graphs, table.options, options))


def _build_graphs(
    read_options: ReadOptions, options: GraphOptions, groups: RowGroups
) -> GraphBatch:
    """Build a graph per group. A row without an endpoint has no edge, but its graph counts."""
    offsets, rows = groups
    row_count, has_labels = len(rows.positions), options.source_label is not None
    ids = _stack_columns(
        rows, options.source, options.target, read_options.ignore_case and not has_labels
    )
    graph_indices = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    is_edge = (ids.codes.reshape(2, row_count) >= 0).all(axis=0)
    if has_labels:
        labels = _stack_columns(
            rows, options.source_label, options.target_label, read_options.ignore_case
        )
        nodes, node_count = encode_rows([to_arrow(np.tile(graph_indices, 2)), to_arrow(ids.codes)])
        node_labels = _label_nodes(rows, nodes.astype(np.int64), node_count, ids, labels)
    else:
        nodes, node_labels = ids.codes, ids.values
    sources, targets = nodes.astype(np.int64).reshape(2, row_count)[:, is_edge]
    edge_labels = pa.nulls(len(sources), pa.string())
    if options.edge_label is not None:
        edge_labels = rows.batch[options.edge_label].filter(to_arrow(is_edge))
    reason = f"rows with no {options.source} or no {options.target}"
    return GraphBatch(
        lengths_to_offsets(np.bincount(graph_indices[is_edge], minlength=len(offsets) - 1)),
        EdgeList(node_labels, sources, targets, edge_labels),
        rows.positions[offsets[:-1]],
        sum_counts([rows.dropped, {reason: row_count - len(sources)}]),
        groups.get_keys(deduplicate_names(options.by)),
        get_group_weights(groups),
    )


def _stack_columns(
    rows: RowBatch, first_name: str | None, second_name: str | None, ignore_case: bool
) -> DictionaryColumn:
    """Encode one column followed by another. Columns of different types compare as text."""
    columns = [rows.batch[first_name], rows.batch[second_name]]
    if columns[0].type != columns[1].type:
        columns = [format_keys(dictionary_decode(column)) for column in columns]
    return dictionary_encode(normalize_labels(concat_columns(columns), None, ignore_case))


def _label_nodes(
    rows: RowBatch, nodes: Indices, node_count: int, ids: DictionaryColumn, labels: DictionaryColumn
) -> pa.Array:
    """Return each node's label, on which all the rows that give one must agree."""
    is_labelled = (labels.codes >= 0) & (ids.codes >= 0)
    node_codes = np.full(node_count, -1, np.int32)
    node_codes[nodes[is_labelled][::-1]] = labels.codes[is_labelled][::-1]
    for index in np.flatnonzero(is_labelled & (node_codes[nodes] != labels.codes))[:1]:
        location, node = rows.format_location(index % len(rows.positions)), nodes[index]
        label, first_label = labels.values[labels.codes[index]], labels.values[node_codes[node]]
        raise InputError(
            f'{location}: node "{ids.values[ids.codes[index]]}" has the label "{label}", but '
            f'"{first_label}" elsewhere in its graph; source and target '
            "must identify a node among rows with equal by values"
        )
    return DictionaryColumn(labels.values, node_codes).to_arrow()
