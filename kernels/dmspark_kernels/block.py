"""Encoded records, in the layout that all pattern families use."""

from typing import Any, NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Counts, Hashes, Indices, Marks, Offsets
from dmspark_kernels.bits import choose_table_size, mix_bits, unsigned
from dmspark_kernels.jit import inlined, kernel


class Block(NamedTuple):
    """Rows of label codes in CSR layout: [[0, 2], [1]] is offsets [0, 2, 3] and codes [0, 2, 1].

    `marks` is parallel to `codes` and stores a family's extra value (an event's time, a node's
    depth); it is empty for baskets. Row i represents `weights[i]` records. A negative code matches
    no label.
    """

    offsets: Offsets
    codes: Codes
    marks: Marks
    weights: Counts


@kernel
def count_labels(block: Block, label_count: int) -> Counts:
    """Return the number of records that contain each code, with shape (label_count,)."""
    offsets, codes, _, weights = block
    counts = np.zeros(label_count, np.int64)
    last_row = np.full(label_count, -1, np.int64)
    for row in range(len(weights)):
        weight = weights[row]
        for i in range(unsigned(offsets[row]), unsigned(offsets[row + 1])):
            if codes[i] >= 0:
                code = unsigned(codes[i])
                counts[code] += weight if last_row[code] != row else 0
                last_row[code] = row
    return counts


@inlined
def _hash_row(block: Block, row: int) -> Any:
    start, end = unsigned(block.offsets[row]), unsigned(block.offsets[row + 1])
    digest = unsigned(0)
    for i in range(start, end):
        digest = digest * unsigned(0x9E3779B1) + unsigned(block.codes[i] + 2)
    if len(block.marks):
        for i in range(start, end):
            digest = digest * unsigned(0x85EBCA77) + unsigned(block.marks[i])
    return mix_bits(digest)


@kernel
def hash_rows(block: Block) -> Hashes:
    """Return a hash of each row's codes and marks, independent of its index and weight."""
    hashes = np.empty(len(block.weights), np.uint64)
    for row in range(len(hashes)):
        hashes[row] = _hash_row(block, row)
    return hashes


@inlined
def _are_rows_equal(block: Block, row: int, other_row: int) -> bool:
    offsets, codes, marks, _ = block
    start, other_start = offsets[row], offsets[other_row]
    length = offsets[row + 1] - start
    if length != offsets[other_row + 1] - other_start:
        return False
    difference = 0
    for i in range(length):
        difference |= codes[unsigned(start + i)] ^ codes[unsigned(other_start + i)]
    if len(marks):
        for i in range(length):
            difference |= marks[unsigned(start + i)] ^ marks[unsigned(other_start + i)]
    return difference == 0


@kernel
def take_rows(block: Block, row_indices: Indices) -> Block:
    """Return a copy of the rows at `row_indices`, in that order."""
    offsets = np.empty(len(row_indices) + 1, np.int64)
    weights = np.empty(len(row_indices), np.int64)
    offsets[0] = 0
    for out_row, row in enumerate(row_indices):
        offsets[out_row + 1] = offsets[out_row] + block.offsets[row + 1] - block.offsets[row]
        weights[out_row] = block.weights[row]
    codes = np.empty(offsets[-1], np.int32)
    marks = np.empty(len(codes) if len(block.marks) else 0, np.int64)
    for out_row, row in enumerate(row_indices):
        source_start, target_start = block.offsets[row], offsets[out_row]
        for i in range(offsets[out_row + 1] - target_start):
            codes[unsigned(target_start + i)] = block.codes[unsigned(source_start + i)]
        if len(marks):
            for i in range(offsets[out_row + 1] - target_start):
                marks[unsigned(target_start + i)] = block.marks[unsigned(source_start + i)]
    return Block(offsets, codes, marks, weights)


@kernel
def merge_duplicate_rows(block: Block) -> Block:
    """Merge equal rows into one with the sum of their weights, and drop empty rows."""
    row_count = len(block.weights)
    slots = np.full(choose_table_size(row_count), -1, np.int32)
    mask = unsigned(len(slots) - 1)
    first_rows = np.empty(row_count, np.int64)
    hashes = np.empty(row_count, np.uint64)
    weights = np.empty(row_count, np.int64)
    distinct_count = 0
    for row in range(row_count):
        if block.offsets[row] == block.offsets[row + 1]:
            continue
        digest = _hash_row(block, row)
        slot = digest & mask
        while slots[slot] >= 0 and not (
            hashes[slots[slot]] == digest and _are_rows_equal(block, first_rows[slots[slot]], row)
        ):
            slot = (slot + unsigned(1)) & mask
        if slots[slot] < 0:
            slots[slot] = distinct_count
            first_rows[distinct_count] = row
            hashes[distinct_count] = digest
            weights[distinct_count] = 0
            distinct_count += 1
        weights[slots[slot]] += block.weights[row]
    merged = take_rows(block, first_rows[:distinct_count])
    return Block(merged.offsets, merged.codes, merged.marks, weights[:distinct_count].copy())


def slice_rows(block: Block, start: int, end: int) -> Block:
    """Return a view of the rows in `range(start, end)`. Its offsets need not start at 0."""
    return block._replace(offsets=block.offsets[start : end + 1], weights=block.weights[start:end])


def concatenate_blocks(blocks: list[Block]) -> Block:
    """Return the rows of one or more `blocks` as one block."""
    if len(blocks) == 1:
        return blocks[0]
    starts = np.cumsum([0] + [len(block.codes) for block in blocks])
    offsets = [block.offsets[:-1] + start for block, start in zip(blocks, starts, strict=False)]
    return Block(
        np.concatenate([*offsets, starts[-1:]]),
        np.concatenate([block.codes for block in blocks]),
        np.concatenate([block.marks for block in blocks]),
        np.concatenate([block.weights for block in blocks]),
    )
