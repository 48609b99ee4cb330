"""Time constraints, and the canonical encoding of a sequence under them."""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.jit import inlined, kernel

#: The value of a gap or span with no upper bound.
UNBOUNDED_TIME = 2**63 - 1


class TimeConstraints(NamedTuple):
    """Inclusive bounds, in the unit of the marks. `min_gap` is at least 1."""

    min_gap: int = 1
    max_gap: int = UNBOUNDED_TIME
    max_span: int = UNBOUNDED_TIME


NO_TIME_CONSTRAINTS = TimeConstraints()


@inlined
def insert_code(codes: Codes, start: int, end: int, code: int) -> int:
    """Insert `code` into the sorted `codes[start:end]` unless present, and return the new end."""
    i = end
    while i > start and codes[unsigned(i - 1)] > code:
        i -= 1
    if i > start and codes[unsigned(i - 1)] == code:
        return end
    for j in range(end, i, -1):
        codes[unsigned(j)] = codes[unsigned(j - 1)]
    codes[unsigned(i)] = code
    return end + 1


@kernel
def encode_sequences(block: Block, code_map: Codes, use_times: bool) -> Block:
    """Recode rows through `code_map`, dropping negative codes, and sort each event.

    Times become relative to the first remaining event. Without `use_times` the marks are event
    indices, so more rows become equal.
    """
    offsets = np.zeros(len(block.offsets), np.int64)
    codes = np.empty(len(block.codes), np.int32)
    marks = np.empty(len(block.codes), np.int64)
    size = 0
    for row in range(len(block.weights)):
        event_start, event, origin, time = size, -1, 0, 0
        for i in range(unsigned(block.offsets[row]), unsigned(block.offsets[row + 1])):
            code = code_map[unsigned(block.codes[i])] if block.codes[i] >= 0 else -1
            if code < 0:
                continue
            if event < 0 or block.marks[i] != time:
                event_start, event, time = size, event + 1, block.marks[i]
                origin = origin if event else time
            marks[unsigned(size)] = time - origin if use_times else event
            size = insert_code(codes, event_start, size, code)
        offsets[row + 1] = size
    return Block(offsets, codes[:size].copy(), marks[:size].copy(), block.weights.copy())
