"""Merging and sampling of the weighted rows of encoded blocks."""

import numpy as np

from dmspark_kernels.block import (
    Block,
    concatenate_blocks,
    merge_duplicate_rows,
    slice_rows,
    take_rows,
)

#: The number of leading rows from which a block's redundancy is estimated.
PROBE_ROW_COUNT = 4096


def estimate_distinct_fraction(block: Block) -> float:
    """Estimate the fraction of a block's codes that remains after merging duplicate rows."""
    row_count = min(len(block.weights), PROBE_ROW_COUNT)
    merged = merge_duplicate_rows(slice_rows(block, 0, row_count))
    return (len(merged.codes) + 1) / (int(block.offsets[row_count]) + 1)


def merge_rows_if_repetitive(block: Block) -> Block:
    """Merge duplicate rows, unless the leading rows show that the saving is under 5 %."""
    is_repetitive = (
        len(block.weights) <= PROBE_ROW_COUNT or estimate_distinct_fraction(block) < 0.95
    )
    return merge_duplicate_rows(block) if is_repetitive else block


def combine_blocks(blocks: list[Block]) -> Block:
    """Concatenate merged blocks, and merge across them if their weights indicate duplicates."""
    combined = concatenate_blocks(blocks)
    has_duplicates = int(combined.weights.sum()) > 1.05 * len(combined.weights)
    return merge_duplicate_rows(combined) if has_duplicates and len(blocks) > 1 else combined


def sample_block(block: Block, rate: float, seed: int) -> Block:
    """Draw a systematic sample of the fraction `rate` of a block's weighted records."""
    cumulative_weights = (np.cumsum(block.weights) * rate + seed % 1024 / 1024).astype(np.int64)
    weights = np.diff(cumulative_weights, prepend=0)
    return take_rows(block._replace(weights=weights), np.flatnonzero(weights))
