"""A checksum of text that is a sum over its lines, so that tasks can compute it for any split."""

from typing import Any

from dmspark_kernels.arrays import Bytes, Counts, Hashes
from dmspark_kernels.bits import count_trailing_zeros, load_word, mix_bits, unsigned
from dmspark_kernels.jit import inlined, kernel

LINE_FEEDS = 0x0A0A0A0A0A0A0A0A
LOW_BITS = 0x0101010101010101
#: An arbitrary odd number, whose multiples distinguish equal words at different positions.
POSITION_STEP = 0xD6E8FEB86659FD93


@inlined
def _load_padded_word(text: Bytes, offset: int) -> Any:
    """Return the eight bytes at `offset`, with line feeds for those past the end."""
    if offset + 8 <= len(text):
        return load_word(text, offset)
    word = unsigned(LINE_FEEDS)
    for index in range(len(text) - 1, offset - 1, -1):
        word = word << unsigned(8) | unsigned(text[index])
    return word


@inlined
def _flag_line_feeds(word: Any) -> Any:
    """Return 0, or a word whose lowest set bit is the top bit of the first line feed."""
    difference = word ^ unsigned(LINE_FEEDS)
    return (difference - unsigned(LOW_BITS)) & ~difference & unsigned(LOW_BITS) << unsigned(7)


@kernel
def add_line_hashes(text: Bytes, line_count: int, prefix_lengths: Counts, sums: Hashes) -> int:
    """Add the hash of each line to `sums[i]`, for the first i whose prefix contains the line.

    `line_count` lines precede `text`, and the new line count is returned. `prefix_lengths` is
    strictly ascending, and its last entry exceeds every line number. Saved cubes store these
    sums, so the hash function must not change.
    """
    offset, index = 0, 0
    while prefix_lengths[index] <= line_count:
        index += 1
    while offset < len(text):
        # Words are mixed independently, so their multiplications overlap in the pipeline.
        state, position_key, word = unsigned(0), unsigned(0), _load_padded_word(text, offset)
        while not _flag_line_feeds(word):
            state += mix_bits(word + position_key)
            position_key += unsigned(POSITION_STEP)
            offset += 8
            word = _load_padded_word(text, offset)
        flags = _flag_line_feeds(word)
        sums[index] += mix_bits(state + (word & (flags ^ (flags - unsigned(1)))))
        offset += (count_trailing_zeros(flags) + 1) >> 3
        line_count += 1
        if line_count == prefix_lengths[index]:
            index += 1
    return line_count
