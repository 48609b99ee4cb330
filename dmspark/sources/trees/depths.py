"""One tree per row, as a list of labels in preorder and a list of their depths."""

from functools import partial

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_numpy
from dmspark.columns.lists import flatten_lists
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.sources.records import Records
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table
from dmspark.sources.trees.batch import TreeBatch
from dmspark.sources.weights import get_row_weights, read_weighted_rows

LABELS_COLUMN, DEPTHS_COLUMN = "labels", "depths"


def read_depth_lists(table: Table, item: str) -> Dataset[TreeBatch]:
    depth_type = table.get_type(DEPTHS_COLUMN)
    if not pa.types.is_list(depth_type):
        raise InputError(f"column {DEPTHS_COLUMN} must contain lists of integers, not {depth_type}")
    rows = read_weighted_rows(table, [item, DEPTHS_COLUMN], coded=False)
    return rows.map_batches(partial(_build_trees, item))


def _build_trees(item: str, rows: RowBatch) -> TreeBatch:
    rows = rows.drop_nulls([item])
    offsets, labels = flatten_lists(rows.batch[item])
    depth_offsets, depth_values = flatten_lists(rows.batch[DEPTHS_COLUMN])
    has_other_length = (offsets != depth_offsets)[1:]
    rows.reject_invalid(DEPTHS_COLUMN, has_other_length, f"differs in length from column {item}")
    try:
        depth_values = depth_values.cast(pa.int64())
    except pa.ArrowException as error:
        raise InputError(
            f"column {DEPTHS_COLUMN} must contain lists of integers: {error}"
        ) from None
    depths = to_numpy(depth_values).copy()
    max_depths = np.roll(depths, 1) + 1
    max_depths[offsets[:-1][offsets[:-1] < len(depths)]] = 0
    is_invalid = (depths > max_depths) | (depths < np.minimum(max_depths, 1))
    is_invalid |= to_numpy(depth_values.is_null())
    if is_invalid.any():
        rows.reject_invalid(
            DEPTHS_COLUMN,
            offsets[1:] > is_invalid.argmax(),
            "is not a tree in preorder: only the first node has depth 0, and a depth exceeds the "
            "previous one by at most 1",
        )
    records = Records(offsets, labels, depths, rows.dropped, weights=get_row_weights(rows))
    return TreeBatch(records, rows.positions)
