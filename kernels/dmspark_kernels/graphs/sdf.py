"""The connection tables of SD files and molfiles, version V2000, whose columns are fixed."""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Bytes, Indices, Lengths, Offsets
from dmspark_kernels.jit import inlined, kernel

OK, BAD_COUNTS, VERSION_3, TRUNCATED, BAD_ATOM, BAD_BOND, UNDECLARED_ATOM, NO_SEPARATOR = range(8)
HEADER_LINE_COUNT = 3
SYMBOL_COLUMN, ORDER_COLUMN, VERSION_COLUMN, FIELD_WIDTH = 31, 6, 33, 3
SPACE, ZERO = ord(" "), ord("0")
RECORD_END, TABLE_END, VERSION_3_TAG = (
    np.frombuffer(tag, np.uint8) for tag in (b"$$$$", b"M  END", b" V3000")
)


class Molecules(NamedTuple):
    """Molecule m starts at line `lines[m]` and has the bonds `range(offsets[m], offsets[m + 1])`.

    `atom_spans` and `order_spans` have the starts and the ends of the labels in the text, with
    shape (2, n). `sources` and `targets` index the atoms.
    """

    lines: Indices
    offsets: Offsets
    atom_spans: Lengths
    order_spans: Lengths
    sources: Indices
    targets: Indices


@inlined
def _has_tag(text: Bytes, starts: Offsets, line: int, column: int, tag: Bytes) -> bool:
    start, index = starts[line] + column, 0
    if start + len(tag) < starts[line + 1]:
        while index < len(tag) and text[start + index] == tag[index]:
            index += 1
    return index == len(tag)


@inlined
def _find_field(text: Bytes, starts: Offsets, line: int, column: int) -> tuple[int, int]:
    """Return the trimmed span of the field at `column`, which is empty beyond the line."""
    line_end = starts[line + 1] - 1
    start = min(starts[line] + column, line_end)
    end = min(start + FIELD_WIDTH, line_end)
    while start < end and text[start] <= SPACE:
        start += 1
    while start < end and text[end - 1] <= SPACE:
        end -= 1
    return start, end


@inlined
def _parse_integer(text: Bytes, starts: Offsets, line: int, column: int) -> int:
    """Return the non-negative integer in the field at `column`, or -1."""
    start, end = _find_field(text, starts, line, column)
    value = 0 if start < end else -1
    for index in range(start, end):
        if not ZERO <= text[index] <= ZERO + 9:
            return -1
        value = 10 * value + int(np.int64(text[index])) - ZERO
    return value


@inlined
def _parse_table(
    text: Bytes, starts: Offsets, lines: tuple[int, int], sizes: Indices, out: Molecules
) -> tuple[int, int]:
    """Parse the record in `range(*lines)`, and advance the atom and bond counts in `sizes`.

    Return a status, and the line of an error.
    """
    line, end_line = lines[0] + HEADER_LINE_COUNT, lines[1]
    if line >= end_line:
        return TRUNCATED, end_line
    if _has_tag(text, starts, line, VERSION_COLUMN, VERSION_3_TAG):
        return VERSION_3, line
    atom_count = _parse_integer(text, starts, line, 0)
    bond_count = _parse_integer(text, starts, line, FIELD_WIDTH)
    if min(atom_count, bond_count) < 0:
        return BAD_COUNTS, line
    first_atom, first_bond_line = sizes[0], line + 1 + atom_count
    table_end = first_bond_line + bond_count
    if table_end >= end_line:
        return TRUNCATED, end_line
    for atom_line in range(line + 1, first_bond_line):
        start, end = _find_field(text, starts, atom_line, SYMBOL_COLUMN)
        if start == end or text[starts[atom_line] + SYMBOL_COLUMN - 1] != SPACE:
            return BAD_ATOM, atom_line
        out.atom_spans[0, sizes[0]], out.atom_spans[1, sizes[0]] = start, end
        sizes[0] += 1
    for bond_line in range(first_bond_line, table_end):
        source = _parse_integer(text, starts, bond_line, 0)
        target = _parse_integer(text, starts, bond_line, FIELD_WIDTH)
        if min(source, target, _parse_integer(text, starts, bond_line, ORDER_COLUMN)) < 0:
            return BAD_BOND, bond_line
        if min(source, target) < 1 or max(source, target) > atom_count:
            return UNDECLARED_ATOM, bond_line
        bond = sizes[1]
        out.sources[bond], out.targets[bond] = first_atom + source - 1, first_atom + target - 1
        start, end = _find_field(text, starts, bond_line, ORDER_COLUMN)
        out.order_spans[0, bond], out.order_spans[1, bond] = start, end
        sizes[1] += 1
    is_closed = False
    for line in range(table_end, end_line):
        if _has_tag(text, starts, line, 0, TABLE_END):
            if is_closed:
                return NO_SEPARATOR, line
            is_closed = True
    return (OK if is_closed else TRUNCATED), end_line


@kernel
def parse_molecules(text: Bytes, starts: Offsets) -> tuple[Molecules, int, int]:
    """Return the molecules, a status, and the 0-based line of an error.

    Line i is `text[starts[i]:starts[i + 1]]`, with its line feed. Blank lines may follow the last
    record, which needs no `$$$$`.
    """
    line_count = len(starts) - 1
    out = Molecules(
        np.empty(line_count, np.int64),
        np.zeros(line_count + 1, np.int64),
        np.empty((2, line_count), np.int32),
        np.empty((2, line_count), np.int32),
        np.empty(line_count, np.int64),
        np.empty(line_count, np.int64),
    )
    text_end = len(text)
    while text_end and text[text_end - 1] <= SPACE:
        text_end -= 1
    sizes, size, line, status, error_line = np.zeros(2, np.int64), 0, 0, OK, 0
    while status == OK and line < line_count and starts[line] < text_end:
        end_line = line
        while end_line < line_count and not _has_tag(text, starts, end_line, 0, RECORD_END):
            end_line += 1
        status, error_line = _parse_table(text, starts, (line, end_line), sizes, out)
        out.lines[size], out.offsets[size + 1] = line, sizes[1]
        size, line = size + 1, end_line + 1
    molecules = Molecules(
        out.lines[:size],
        out.offsets[: size + 1].copy(),
        out.atom_spans[:, : sizes[0]],
        out.order_spans[:, : sizes[1]],
        out.sources[: sizes[1]],
        out.targets[: sizes[1]],
    )
    return molecules, status, min(error_line, line_count - 1)
