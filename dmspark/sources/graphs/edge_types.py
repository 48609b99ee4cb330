"""Edge types, which are the labels of graph records.

An edge type is a JSON array, which preserves the types of its values: `["C", 2, "O"]` is an edge
with the label 2 from a node C to a node O, and `["C", 2]` is a self-loop. An edge without a label
has null. The endpoints of an undirected edge ascend.
"""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import DictionaryColumn, dictionary_encode
from dmspark.columns.grouping import encode_rows
from dmspark.columns.strings import to_string_array, to_string_scalar
from dmspark_kernels.arrays import Codes, Flags, Indices


class EdgeList(NamedTuple):
    """Edges whose `sources` and `targets` index `node_labels`. A null edge label is no label."""

    node_labels: pa.Array
    sources: Indices
    targets: Indices
    edge_labels: pa.Array


class EdgeTypeParts(NamedTuple):
    """The values of each edge type. A self-loop has its source's label as its target's."""

    source_labels: Codes
    target_labels: Codes
    is_loop: Flags
    #: The values that `source_labels` and `target_labels` index, and each type's edge label.
    node_values: pa.Array
    edge_values: pa.Array


def encode_edge_types(
    edges: EdgeList, directed: bool, as_text: bool
) -> tuple[DictionaryColumn, Flags]:
    """Return each edge's type, and whether the type has the edge's endpoints in reverse order.

    The type is null if an endpoint's label is. With `as_text`, all values become strings.
    """
    nodes, edge_labels = dictionary_encode(edges.node_labels), dictionary_encode(edges.edge_labels)
    node_texts = _format_values(nodes.values, as_text)
    order = pc.sort_indices(node_texts)
    ranks = nodes.map_to_numpy(np.argsort(to_numpy(order)).astype(np.int32), -1)
    first, second = ranks[edges.sources], ranks[edges.targets]
    is_valid, is_reversed = np.minimum(first, second) >= 0, np.zeros(len(first), np.bool_)
    if not directed:
        is_reversed = (first > second) | ((first == second) & (edges.sources > edges.targets))
        first, second = np.minimum(first, second), np.maximum(first, second)
    # Index 0 of the texts of edge labels is null, and that of targets is the end of a self-loop.
    columns = [first, edge_labels.codes + 1, (second + 1) * (edges.sources != edges.targets)]
    if not is_valid.all():
        columns = [column[is_valid] for column in columns]
    codes = np.full(len(first), -1, np.int32)
    if not len(columns[0]):
        return DictionaryColumn(to_string_array([]), codes), is_reversed
    valid_codes, type_count = encode_rows(list(map(to_arrow, columns)))
    codes[is_valid], examples = valid_codes, np.empty(type_count, np.int64)
    examples[valid_codes] = np.arange(len(valid_codes))
    node_texts = node_texts.take(order)
    texts = (
        _concatenate_texts("[", node_texts, ", "),
        pa.concat_arrays([to_string_array(["null"]), _format_values(edge_labels.values, as_text)]),
        pa.concat_arrays([to_string_array(["]"]), _concatenate_texts(", ", node_texts, "]")]),
    )
    parts = [
        text.take(to_arrow(column[examples])) for text, column in zip(texts, columns, strict=True)
    ]
    return DictionaryColumn(_concatenate_texts(*parts), codes), is_reversed


def parse_edge_types(edge_types: pa.Array) -> EdgeTypeParts:
    """Split edge types into their values."""
    rows = json.loads(f"[{','.join(edge_types.to_pylist())}]")
    endpoints = [row[0] for row in rows] + [row[2 if len(row) == 3 else 0] for row in rows]
    node_values, codes = dictionary_encode(to_label_array(endpoints))
    is_loop = np.array([len(row) == 2 for row in rows], np.bool_)
    edge_values = to_label_array([row[1] for row in rows])
    return EdgeTypeParts(codes[: len(rows)], codes[len(rows) :], is_loop, node_values, edge_values)


def to_label_array(values: Sequence[Any]) -> pa.Array:
    """Convert Python values to labels. Values without a common Arrow type become strings."""
    if all(isinstance(value, str) for value in values):
        return to_string_array(values)
    if all(value is None for value in values):
        return pa.nulls(len(values), pa.string())
    try:
        return pa.array(values)
    except pa.ArrowException, OverflowError:
        return pa.array([None if value is None else str(value) for value in values])


def _format_values(values: pa.Array, as_text: bool) -> pa.Array:
    is_json_type = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if as_text or not (is_json_type or pa.types.is_boolean(values.type)):
        values = values.cast(pa.string())
    return to_string_array(map(json.JSONEncoder(ensure_ascii=False).encode, values.to_pylist()))


def _concatenate_texts(*parts: pa.Array | str) -> pa.Array:
    arguments = [to_string_scalar(part) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*arguments)
