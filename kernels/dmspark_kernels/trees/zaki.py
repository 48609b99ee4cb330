"""Zaki's notation: labels in preorder, with -1 to return to the parent."""

from dmspark_kernels.arrays import Bytes, Lengths, Marks, Offsets
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import inlined, kernel

OK, WRONG_COUNT, UNMATCHED_CLOSE, UNCLOSED_NODE, SECOND_ROOT, EMPTY_LABEL = range(6)
MINUS, ZERO, ONE = b"-01"


@inlined
def _equals_number(text: Bytes, start: int, end: int, number: int) -> bool:
    """Test whether `text[start:end]` is `number` in decimal digits."""
    for i in range(end - 1, start - 1, -1):
        if text[unsigned(i)] != ZERO + number % 10:
            return False
        number //= 10
    return number == 0


@kernel
def parse_zaki_tokens(
    text: Bytes, offsets: Offsets, starts: Lengths, ends: Lengths, has_prefix: bool, depths: Marks
) -> tuple[int, int]:
    """Compact the rows' token spans in place to the labels, and write each label's depth.

    With `has_prefix`, a row starts with two ids and the count of the remaining tokens. The root's
    -1 is optional, and so are empty tokens at the end of a row. Return `(status, row)`.
    """
    first_token = node_count = 0
    for row in range(len(offsets) - 1):
        next_row_token = end_token = offsets[row + 1]
        while (
            end_token > first_token
            and starts[unsigned(end_token - 1)] == ends[unsigned(end_token - 1)]
        ):
            end_token -= 1
        if has_prefix:
            first_token += 3
            if first_token >= end_token or not _equals_number(
                text, starts[first_token - 1], ends[first_token - 1], end_token - first_token
            ):
                return WRONG_COUNT, row
        depth = 0
        for token in range(first_token, end_token):
            start, end = starts[unsigned(token)], ends[unsigned(token)]
            if start == end:
                return EMPTY_LABEL, row
            # A non-empty token is followed at least by a line feed, so start + 1 is in bounds.
            is_close = (
                (end - start == 2)
                & (text[unsigned(start)] == MINUS)
                & (text[unsigned(start + 1)] == ONE)
            )
            if depth == 0 and (is_close or token > first_token):
                return (UNMATCHED_CLOSE if is_close else SECOND_ROOT), row
            (
                starts[unsigned(node_count)],
                ends[unsigned(node_count)],
                depths[unsigned(node_count)],
            ) = start, end, depth
            node_count += 1 - is_close
            depth += 1 - 2 * is_close
        if depth > 1:
            return UNCLOSED_NODE, row
        offsets[row + 1], first_token = node_count, next_row_token
    return OK, 0
