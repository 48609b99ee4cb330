"""Completion of chunks with the counts of their subsets, by replication or by shuffle."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from dmspark.engine import Broadcast, Dataset, Engine, PartitionSummary
from dmspark.engine.joins import (
    choose_bucket_count,
    get_bucket_bytes,
    group_indices,
    join_by_bucket,
)
from dmspark.errors import InputError
from dmspark.results.stats import log
from dmspark.rules.distributed.chunks import (
    ChunkProcessor,
    ItemsetChunk,
    SubsetRequest,
    build_chunks,
    get_block_bytes,
)
from dmspark.rules.distributed.itemsets import MAX_CHUNK_BYTES, ItemsetDataset
from dmspark_kernels.arrays import Counts, Indices
from dmspark_kernels.block import Block, concatenate_blocks, hash_rows, take_rows

#: Appends the subsets of each request to its chunk, given the total size of the requests.
type RequestResolver = Callable[[Dataset[SubsetRequest], int], Dataset[ItemsetChunk]]

#: A further copy of the itemsets is made only for this many of them.
MIN_ITEMSETS_PER_REPLICA = 1 << 10
#: The number of consecutive itemsets that one replica splits.
RUN_LENGTH = 256


def complete_from_itemsets(
    engine: Engine, itemsets: ItemsetDataset, shared_processor: Broadcast[ChunkProcessor]
) -> Dataset[ItemsetChunk]:
    """Return complete chunks of `itemsets`, which contain all their own subsets."""
    if itemsets.size_bytes <= get_bucket_bytes(engine):
        max_replicas = 1 + itemsets.itemset_count // MIN_ITEMSETS_PER_REPLICA
        replica_count = min(engine.min_shuffle_buckets, max_replicas)
        replicas = itemsets.blocks.map_partitions(partial(_replicate_blocks, replica_count))
        return replicas.shuffle_by_key().map_batches(partial(_assemble_replica, replica_count))
    resolve_requests = partial(_look_up_subsets, engine, itemsets, shared_processor)
    return complete_in_rounds(
        itemsets.split_into_chunks(engine), shared_processor, resolve_requests
    )


def complete_in_rounds(
    chunks: Dataset[ItemsetChunk],
    shared_processor: Broadcast[ChunkProcessor],
    resolve_requests: RequestResolver,
) -> Dataset[ItemsetChunk]:
    """Request subsets until no chunk lacks any. Each round reaches subsets one item smaller."""
    previous_requests = None
    while True:
        find_requests = partial(_request_subsets, shared_processor)
        requests, summaries = chunks.map_partitions(find_requests).persist_with_summaries(
            on_disk=True
        )
        subset_count, size_bytes = map(sum, zip((0, 0), *summaries.collect(), strict=True))
        if previous_requests is not None:
            previous_requests.unpersist()
        if not subset_count:
            return requests.map_batches(lambda request: request.chunk)
        log.info(f"fetching the counts of {subset_count:,} subsets")
        chunks, previous_requests = resolve_requests(requests, size_bytes), requests
        if shared_processor.get_value().needs_one_round:
            return chunks


def _replicate_blocks(replica_count: int, blocks: Iterator[Block]) -> Iterator[tuple[int, Block]]:
    for chunk in build_chunks(MAX_CHUNK_BYTES, blocks):
        yield from ((replica_index, chunk.block) for replica_index in range(replica_count))


def _assemble_replica(replica_count: int, bucket: tuple[int, list[Block]]) -> ItemsetChunk:
    """Return all itemsets, starting with the runs of rows that this replica splits."""
    replica_index, blocks = bucket
    # The owner of a run depends on its block alone, since replicas receive blocks in any order.
    run_indices = [
        np.arange(len(block.weights)) // RUN_LENGTH + len(block.codes) for block in blocks
    ]
    is_own = np.concatenate(run_indices) % replica_count == replica_index
    block = take_rows(concatenate_blocks(blocks), np.argsort(~is_own, kind="stable"))
    return ItemsetChunk(block, int(is_own.sum()), has_all_subsets=True, is_complete=True)


def _request_subsets(
    shared_processor: Broadcast[ChunkProcessor], chunks: Iterator[ItemsetChunk]
) -> Iterator[SubsetRequest | PartitionSummary]:
    subset_count = size_bytes = 0
    for request in chain.from_iterable(map(shared_processor.get_value().request_subsets, chunks)):
        subset_count += len(request.subsets.weights)
        size_bytes += get_block_bytes(request.chunk.block) + get_block_bytes(request.subsets)
        yield request
    yield PartitionSummary((subset_count, size_bytes))


def _look_up_subsets(
    engine: Engine,
    itemsets: ItemsetDataset,
    shared_processor: Broadcast[ChunkProcessor],
    requests: Dataset[SubsetRequest],
    request_bytes: int,
) -> Dataset[ItemsetChunk]:
    """Join the subsets with the itemsets by hash, and send the counts back to their chunks."""
    bucket_count = choose_bucket_count(engine, max(itemsets.size_bytes, request_bytes))
    joined = join_by_bucket(
        itemsets.blocks.map_partitions(partial(_partition_itemsets, bucket_count)),
        requests.map_partitions(partial(_partition_requests, bucket_count)),
    )
    answers = joined.map_partitions(partial(_answer_requests, shared_processor, bucket_count))
    return answers.shuffle_by_key().map_batches(_merge_answers)


def _partition_rows(bucket_count: int, block: Block) -> Iterator[tuple[int, Indices]]:
    return group_indices((hash_rows(block) >> np.uint64(32)).astype(np.int64) % bucket_count)


def _partition_itemsets(bucket_count: int, blocks: Iterator[Block]) -> Iterator[tuple[int, Block]]:
    for block in blocks:
        for bucket, row_indices in _partition_rows(bucket_count, block):
            yield bucket, take_rows(block, row_indices)


def _partition_requests(
    bucket_count: int, requests: Iterator[SubsetRequest]
) -> Iterator[tuple[int, tuple[int, Any]]]:
    """Send each subset to the bucket of its hash, and each chunk to a bucket of its own.

    The chunk passes through this shuffle, instead of being read again for the next, because a
    second reference to `requests` would double the size of Spark's plan in every round.
    """
    for key, chunk, subsets in requests:
        yield bucket_count + key, (key, chunk)
        for bucket, row_indices in _partition_rows(bucket_count, subsets):
            yield bucket, (key, take_rows(subsets, row_indices))


def _answer_requests(
    shared_processor: Broadcast[ChunkProcessor],
    bucket_count: int,
    buckets: Iterator[tuple[int, list[Block], list[tuple[int, Any]]]],
) -> Iterator[tuple[int, ItemsetChunk | Block]]:
    for bucket, itemset_blocks, requests in buckets:
        if bucket >= bucket_count:
            yield from requests
        elif requests:
            table = shared_processor.get_value().empty_table
            table = replace(table, block=concatenate_blocks([table.block, *itemset_blocks]))
            all_counts = table.find_counts(subsets for _, subsets in requests)
            for (key, subsets), counts in zip(requests, all_counts, strict=True):
                _validate_subset_counts(counts)
                yield key, subsets._replace(weights=counts)


def _validate_subset_counts(counts: Counts) -> None:
    if not counts.all():
        raise InputError(
            "these itemsets lack the counts of some of their subsets, which their rules need: "
            "derive the rules from the unfiltered result"
        )


def _merge_answers(bucket: tuple[int, list[ItemsetChunk | Block]]) -> ItemsetChunk:
    (chunk,) = (value for value in bucket[1] if isinstance(value, ItemsetChunk))
    subset_blocks = [value for value in bucket[1] if isinstance(value, Block)]
    return chunk._replace(block=concatenate_blocks([chunk.block, *subset_blocks]))
