"""List columns as offsets and values."""

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import combine_chunks, to_numpy
from dmspark_kernels.arrays import Offsets, lengths_to_offsets


def flatten_lists(lists: pa.Array | pa.ChunkedArray) -> tuple[Offsets, pa.Array]:
    """Return zero-based offsets and the values, without copying; a null list counts as empty."""
    lists = combine_chunks(lists)
    if not len(lists):
        return np.zeros(1, np.int64), lists.flatten()
    offsets = to_numpy(lists.offsets).astype(np.int64)
    if lists.null_count:
        return lengths_to_offsets(np.diff(offsets) * to_numpy(lists.is_valid())), lists.flatten()
    return offsets - offsets[0], lists.flatten()
