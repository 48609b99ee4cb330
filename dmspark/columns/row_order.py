"""Ordering of table rows by sort keys."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_numpy
from dmspark_kernels.arrays import Indices

#: Pairs of a column name and "ascending" or "descending".
type SortOrder = Sequence[tuple[str, str]]


def compute_row_order(table: pa.Table, sort_keys: SortOrder, row_limit: int | None) -> Indices:
    """Return the indices of the first `row_limit` rows in sort order, with nulls last."""
    if not sort_keys or not len(table):
        return np.arange(len(table))[:row_limit]
    is_small_prefix = row_limit is not None and 0 < row_limit < len(table) // 8
    if is_small_prefix and not table[sort_keys[0][0]].null_count:
        row_order = pc.select_k_unstable(table, row_limit, sort_keys)
    else:
        row_order = pc.sort_indices(table, sort_keys)
    return to_numpy(row_order).view(np.int64)[:row_limit]
