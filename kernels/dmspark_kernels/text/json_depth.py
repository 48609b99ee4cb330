"""The nesting depth of JSON text."""

from dmspark_kernels.arrays import Bytes
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import kernel

NEWLINE, QUOTE, BACKSLASH, OPEN_BRACKET, CLOSE_BRACKET, OPEN_BRACE, CLOSE_BRACE = b'\n"\\[]{}'


@kernel
def find_excess_depth(text: Bytes, max_depth: int) -> int:
    """Return the offset of the first bracket that nests deeper than `max_depth`, or -1."""
    depth, offset, is_in_string = 0, 0, False
    while offset < len(text):
        byte = text[unsigned(offset)]
        if is_in_string:
            offset += byte == BACKSLASH
            is_in_string = byte != QUOTE and byte != NEWLINE
        elif byte == QUOTE:
            is_in_string = True
        elif (byte == OPEN_BRACKET) | (byte == OPEN_BRACE):
            depth += 1
            if depth > max_depth:
                return offset
        elif (byte == CLOSE_BRACKET) | (byte == CLOSE_BRACE):
            depth = max(depth - 1, 0)
        offset += 1
    return -1
