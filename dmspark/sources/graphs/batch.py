"""The output of each graph reader, and its conversion to `Records`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.labels import normalize_labels
from dmspark.sources.graphs.edge_types import EdgeList, encode_edge_types
from dmspark.sources.options import ReadOptions
from dmspark.sources.records import Records
from dmspark.sources.rows import RowOrigin, sum_counts
from dmspark_kernels.arrays import Counts, Indices, Offsets


class GraphBatch(NamedTuple):
    """Graph g has the edges in `range(offsets[g], offsets[g + 1])`, with unnormalized labels.

    `positions` locates each graph in the input. The other fields are as in `Records`.
    """

    offsets: Offsets
    edges: EdgeList
    positions: Indices
    dropped: Mapping[str, int] = {}
    keys: pa.RecordBatch | None = None
    weights: Counts | None = None


def convert_to_records(
    options: ReadOptions, directed: bool, origin: RowOrigin | None, batch: GraphBatch
) -> Records:
    """Label each edge with its edge type, and mark it with `source << 32 | target`.

    With an `origin`, the records are for matching: they have keys, and their labels are text, so
    that they equal those of patterns from any format.
    """
    node_labels, sources, targets, edge_labels = batch.edges
    node_labels, edge_labels = (
        normalize_labels(labels, options.missing, options.ignore_case)
        for labels in (node_labels, edge_labels)
    )
    edges = EdgeList(node_labels, sources, targets, edge_labels)
    edge_types, is_reversed = encode_edge_types(edges, directed, origin is not None)
    marks = np.where(is_reversed, targets << 32 | sources, sources << 32 | targets)
    keys = None if origin is None else batch.keys
    if origin is not None and keys is None:
        keys = origin.build_record_keys(batch.positions)
    null_count = int(np.count_nonzero(edge_types.codes < 0))
    dropped = sum_counts([batch.dropped, {"edges of nodes with no label": null_count}])
    return Records(batch.offsets, edge_types.to_arrow(), marks, dropped, keys, batch.weights)
