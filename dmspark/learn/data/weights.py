"""Row weights: the multiplicity of each encoded row, stored in a reserved column of its batch."""

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.sources.rows import RowBatch
from dmspark_kernels.arrays import Codes, Counts, Indices

WEIGHT_COLUMN = "dmspark weight"
#: Stands for a weight of 1 in every row, as in the kernels.
NO_WEIGHTS: Counts = np.empty(0, np.int64)
#: Sums of weights up to this are exact as floats, and the arithmetic of folds does not overflow.
MAX_TOTAL_WEIGHT = 10**12


def get_weights(batch: pa.RecordBatch) -> Counts:
    """Return the weights of encoded rows, or NO_WEIGHTS."""
    index = batch.schema.get_field_index(WEIGHT_COLUMN)
    return NO_WEIGHTS if index < 0 else to_numpy(batch.column(index))


def fill_weights(weights: Counts, row_count: int) -> Counts:
    """Return `weights`, with NO_WEIGHTS replaced by an array of ones."""
    return weights if len(weights) else np.ones(row_count, np.int64)


def take_weights(weights: Counts, indices: Indices) -> Counts:
    """Return `weights[indices]`, or NO_WEIGHTS for unweighted rows."""
    return weights[indices] if len(weights) else weights


def sum_weights(weights: Counts, row_count: int) -> int:
    """Return the total weight of `row_count` rows. It is summed as a float, so it cannot wrap."""
    return int(weights.sum(dtype=np.float64)) if len(weights) else row_count


def count_codes(codes: Codes | Indices, weights: Counts, code_count: int) -> Counts:
    """Return the total weight of each code from 0 to `code_count` - 1."""
    counts = np.bincount(codes, weights if len(weights) else None, code_count)
    return counts.astype(np.int64, copy=False)


def drop_weights(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return the batch without its weight column."""
    index = batch.schema.get_field_index(WEIGHT_COLUMN)
    return batch if index < 0 else batch.remove_column(index)


def apply_multiplicities(rows: RowBatch, multiplicities: Counts) -> RowBatch:
    """Return `rows` with new multiplicities: as weights if it has weights, otherwise as copies."""
    if not len(get_weights(rows.batch)):
        return rows.take_rows(np.repeat(np.arange(len(multiplicities)), multiplicities))
    indices = np.flatnonzero(multiplicities)
    return rows.take_rows(indices).with_column(WEIGHT_COLUMN, to_arrow(multiplicities[indices]))


def expand_weights(rows: RowBatch) -> RowBatch:
    """Return unweighted rows in which each row is repeated according to its weight."""
    weights, unweighted = get_weights(rows.batch), rows._replace(batch=drop_weights(rows.batch))
    return apply_multiplicities(unweighted, weights) if len(weights) else unweighted
