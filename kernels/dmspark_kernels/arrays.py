"""Array types of the kernels. Arrays must be contiguous and writable, or Numba recompiles."""

import numpy as np
from numpy.typing import NDArray

type Bytes = NDArray[np.uint8]
type Codes = NDArray[np.int32]
type Counts = NDArray[np.int64]
type Flags = NDArray[np.bool_]
type Hashes = NDArray[np.uint64]
type Indices = NDArray[np.int64]
type Lengths = NDArray[np.int32]
type Marks = NDArray[np.int64]
type Offsets = NDArray[np.int64]
type Symbols = NDArray[np.int64]
type Words = NDArray[np.uint64]


def lengths_to_offsets(lengths: np.ndarray | list[int]) -> Offsets:
    """Return the CSR offsets of lists with these `lengths`: [2, 1] gives [0, 2, 3]."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
