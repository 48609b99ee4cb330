"""Grouping of one level's prefixes into shards."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dmspark.engine import Broadcast
from dmspark.mining.plans.search.tasks import Shard
from dmspark.mining.plans.shards.partitioning import PrefixLevel, build_prefix_trie
from dmspark.mining.plans.shards.projection import PrefixProjector
from dmspark_kernels.arrays import Indices, Offsets, Symbols, lengths_to_offsets
from dmspark_kernels.block import Block
from dmspark_kernels.trie import Trie


@dataclass(frozen=True)
class ShardLayout:
    """Shard i is for the prefixes `level.symbols[prefix_indices[offsets[i]:offsets[i + 1]]]`."""

    level: PrefixLevel
    prefix_indices: Indices
    offsets: Offsets
    #: The trie of all these prefixes, and the shard of each visible node.
    prefixes: Trie
    node_shards: Indices

    @property
    def shard_count(self) -> int:
        """The number of shards."""
        return len(self.offsets) - 1


def group_prefixes(
    level: PrefixLevel, max_shard_bytes: int, min_shard_count: int
) -> ShardLayout | None:
    """Group consecutive prefixes that need a shard; return None if there are none.

    A shard is no larger than the sum of its prefixes' projections. Conditional databases of
    different parents are never grouped.
    """
    # The most frequent labels come first, since their search tends to take longest.
    prefix_indices = np.flatnonzero(~level.is_extended & (level.sizes > 0))[::-1].copy()
    if not len(prefix_indices):
        return None
    sizes = level.sizes[prefix_indices]
    capacity = min(max_shard_bytes, int(sizes.sum()) // min_shard_count)
    parents = level.parents[prefix_indices] * level.projector.projector.is_conditional
    starts, free_bytes, shard_parent = [], 0, -1
    for index, (size, parent) in enumerate(zip(sizes.tolist(), parents.tolist(), strict=True)):
        if size > free_bytes or parent != shard_parent:
            starts.append(index)
            free_bytes, shard_parent = capacity, parent
        free_bytes -= size
    offsets = np.array([*starts, len(sizes)])
    prefixes, nodes = build_prefix_trie(level.symbols[prefix_indices])
    node_shards = np.zeros(len(prefixes.counts), np.int64)
    node_shards[nodes] = np.repeat(np.arange(len(starts)), np.diff(offsets))
    return ShardLayout(level, prefix_indices, offsets, prefixes, node_shards)


def project_block(handle: Broadcast[ShardLayout], block: Block) -> Iterator[tuple[Block, Indices]]:
    """Yield batches of the projected rows of `block`, with their shard indices."""
    layout = handle.get_value()
    projector: PrefixProjector = layout.level.projector
    return projector.project_block(block, layout.prefixes, layout.node_shards)


def create_shard(handle: Broadcast[ShardLayout], indexed_block: tuple[int, Block]) -> Shard:
    """Attach to the rows of a shard the prefixes to search."""
    layout, (shard_index, block) = handle.get_value(), indexed_block
    level, (start, stop) = layout.level, layout.offsets[shard_index : shard_index + 2]
    prefix_indices = layout.prefix_indices[start:stop]
    symbols, key = level.symbols[prefix_indices], (level.length, shard_index)
    if level.length == 1 or not level.projector.projector.is_conditional:
        return Shard(key, block, build_prefix_trie(symbols)[0])
    # Only the labels that extend the parent can occur. That also enforces a taxonomy.
    parent = level.parents[prefix_indices[0]]
    first_sibling, end_sibling = np.searchsorted(level.parents, [parent, parent + 1])
    block = _retain_labels(block, level.symbols[first_sibling:end_sibling, -1])
    return Shard(key, block, build_prefix_trie(symbols[:, -1:])[0], symbols[0, :-1])


def _retain_labels(block: Block, codes: Symbols) -> Block:
    is_retained = np.isin(block.codes, codes)
    offsets = lengths_to_offsets(is_retained)[block.offsets]
    marks = block.marks[is_retained] if len(block.marks) else block.marks
    return Block(offsets, block.codes[is_retained], marks, block.weights)
