"""Assembly of text lines from dictionary-encoded columns."""

from dmspark_kernels.arrays import Bytes, Codes, Offsets
from dmspark_kernels.bits import copy_bytes, unsigned
from dmspark_kernels.jit import kernel


@kernel
def append_fields(text: Bytes, offsets: Offsets, codes: Codes, ends: Offsets, out: Bytes) -> None:
    """Write dictionary entry `codes[row]` at `out[ends[row]]`, and advance `ends[row]`."""
    for row_index, code in enumerate(codes):
        start, target = unsigned(offsets[unsigned(code)]), unsigned(ends[row_index])
        size = unsigned(offsets[unsigned(code + 1)]) - start
        copy_bytes(text, start, size, out, target)
        ends[row_index] = target + size
