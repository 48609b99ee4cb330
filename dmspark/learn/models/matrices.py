"""Matrices as Arrow list columns, and row-wise normalisation."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dmspark.columns.arrays import combine_chunks, to_arrow, to_list_array, to_numpy
from dmspark_kernels.arrays import Counts
from dmspark_kernels.learn.rows import FloatArray


def matrix_to_lists(matrix: NDArray[Any]) -> pa.Array:
    """Return a column with one list for each row of `matrix`."""
    return to_list_array(np.arange(len(matrix) + 1) * matrix.shape[1], to_arrow(matrix.ravel()))


def lists_to_matrix(column: pa.ChunkedArray) -> NDArray[Any]:
    """Invert `matrix_to_lists`, for a column that is not empty."""
    return to_numpy(combine_chunks(column).flatten()).reshape(len(column), -1)


def normalize_rows(counts: Counts | FloatArray) -> FloatArray:
    """Divide each row by its sum."""
    return counts / counts.sum(axis=1, keepdims=True)


def compute_softmax(logits: FloatArray) -> FloatArray:
    """Convert each row of unnormalised log probabilities to probabilities."""
    return normalize_rows(np.exp(logits - logits.max(axis=1, keepdims=True)))
