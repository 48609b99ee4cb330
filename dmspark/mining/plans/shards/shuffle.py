"""The shuffle of projected rows to their shards, in time linear in their size.

If each block sent a message to each shard, the messages would be quadratic in the database size.
A stage therefore divides its input into a bounded number of messages, as a butterfly network does.
With `stride` shards in each group, bucket `group * stride + stripe` has the group's rows from one
in `stride` blocks, so every bucket of every stage is about as large as one shard.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dmspark.engine import Dataset
from dmspark.mining.core.blocks import combine_blocks, merge_rows_if_repetitive
from dmspark.mining.core.database import verify_checksum
from dmspark_kernels.arrays import Indices, lengths_to_offsets
from dmspark_kernels.block import Block, concatenate_blocks, take_rows

MIN_FAN_OUT, MAX_FAN_OUT = 32, 512
#: Below this size, a message costs more than copying its rows through another stage.
MIN_MESSAGE_BYTES = 32 << 10
#: Smaller blocks are concatenated before they are projected, up to this size and half a shard's.
MAX_SOURCE_BYTES = 16 << 20

#: Yields batches of a block's projected rows, with the shard index of each row.
type ProjectionFunction = Callable[[Block], Iterable[tuple[Block, Indices]]]


class ShardMessage(NamedTuple):
    """Rows for a group of shards. The checksums that reach any shard sum to that of the input."""

    block: Block
    #: The shard of each row; empty if the group is a single shard.
    shard_indices: Indices
    checksum: int


def shuffle_to_shards(
    blocks: Dataset[tuple[Block, int]],
    checksum: int,
    project_block: ProjectionFunction,
    shard_count: int,
    max_shard_bytes: int,
) -> tuple[Dataset[tuple[int, Block]], list[Dataset[tuple[int, list[ShardMessage]]]]]:
    """Return the `(shard_index, block)` pairs, and the stages to unpersist after their use.

    `blocks` are paired with checksums, whose sum must be `checksum`.
    """
    source_bytes = min(max_shard_bytes // 2, MAX_SOURCE_BYTES)
    max_fan_out = min(max(source_bytes // MIN_MESSAGE_BYTES, MIN_FAN_OUT), MAX_FAN_OUT)
    stage_count = 1
    while max_fan_out**stage_count < shard_count:
        stage_count += 1
    fan_out = next(count for count in itertools.count(1) if count**stage_count >= shard_count)
    stride = fan_out ** (stage_count - 1)
    sources = blocks.map_partitions(partial(_coalesce_blocks, source_bytes))
    send_blocks = partial(_send_blocks, project_block, range(0, shard_count, stride))
    stages = [sources.map_partitions(send_blocks).shuffle_by_key()]
    while stride > 1:
        forward_buckets = partial(_forward_buckets, shard_count, stride, stride // fan_out)
        stages.append(stages[-1].map_partitions(forward_buckets).shuffle_by_key())
        stride //= fan_out
    return stages[-1].map_batches(partial(_assemble_shard, checksum)), stages


def _coalesce_blocks(
    min_bytes: int, blocks: Iterator[tuple[Block, int]]
) -> Iterator[tuple[Block, int]]:
    """Concatenate consecutive blocks until they reach `min_bytes`, and sum their checksums."""
    pending, size_bytes, checksum = [], 0, 0
    for block, block_checksum in blocks:
        pending.append(block)
        size_bytes += sum(array.nbytes for array in block)
        checksum += block_checksum
        if size_bytes >= min_bytes:
            yield concatenate_blocks(pending), checksum
            pending, size_bytes, checksum = [], 0, 0
    if pending:
        yield concatenate_blocks(pending), checksum


def _send_blocks(
    project_block: ProjectionFunction, groups: range, blocks: Iterator[tuple[Block, int]]
) -> Iterator[tuple[int, ShardMessage]]:
    # The stripe depends on the content alone, so a retried task sends rows to the same buckets.
    for block, checksum in blocks:
        yield from _divide_batches(project_block(block), block, groups, checksum, checksum)


def _forward_buckets(
    shard_count: int,
    stride: int,
    next_stride: int,
    buckets: Iterator[tuple[int, list[ShardMessage]]],
) -> Iterator[tuple[int, ShardMessage]]:
    for bucket, messages in buckets:
        first_shard = bucket - bucket % stride
        groups = range(first_shard, min(first_shard + stride, shard_count), next_stride)
        shard_indices = np.concatenate([message.shard_indices for message in messages])
        block = concatenate_blocks([message.block for message in messages])
        checksum = sum(message.checksum for message in messages)
        yield from _divide_batches([(block, shard_indices)], block, groups, bucket, checksum)


def _divide_batches(
    batches: Iterable[tuple[Block, Indices]],
    source: Block,
    groups: range,
    stripe: int,
    checksum: int,
) -> Iterator[tuple[int, ShardMessage]]:
    """Yield the rows of `batches` by bucket. Each group receives `checksum` exactly once.

    `groups` has the first shard of each group.
    """
    stripe %= groups.step
    unsent_checksums, no_rows = dict.fromkeys(groups, checksum), np.empty(0, np.int64)
    for block, shard_indices in batches:
        # NumPy sorts 16-bit keys in linear time.
        group_indices = ((shard_indices - groups.start) // groups.step).astype(np.uint16)
        order = np.argsort(group_indices, kind="stable")
        bounds = lengths_to_offsets(np.bincount(group_indices, minlength=len(groups)))
        for group, (start, stop) in zip(groups, itertools.pairwise(bounds.tolist()), strict=True):
            if start == stop:
                continue
            rows, row_shards = take_rows(block, order[start:stop]), no_rows
            if groups.step == 1:
                rows = merge_rows_if_repetitive(rows)
            else:
                row_shards = shard_indices[order[start:stop]]
            yield group + stripe, ShardMessage(rows, row_shards, unsent_checksums.pop(group, 0))
    empty_message = ShardMessage(take_rows(source, no_rows), no_rows, checksum)
    for group in unsent_checksums:
        yield group + stripe, empty_message


def _assemble_shard(checksum: int, bucket: tuple[int, list[ShardMessage]]) -> tuple[int, Block]:
    shard_index, messages = bucket
    verify_checksum(sum(message.checksum for message in messages), checksum)
    return shard_index, combine_blocks([message.block for message in messages])
