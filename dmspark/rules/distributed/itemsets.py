"""Itemsets that are persisted on the workers, with one code for each label."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_numpy
from dmspark.columns.lookup import find_indices
from dmspark.engine import Dataset, Engine, PartitionSummary
from dmspark.engine.joins import get_bucket_bytes
from dmspark.rules.distributed.chunks import ItemsetChunk, build_chunks, get_block_bytes
from dmspark.rules.itemset_table import encode_label_lists
from dmspark_kernels.block import Block

#: Larger chunks share more subsets, but each is one value of a dataset.
MIN_CHUNK_BYTES, MAX_CHUNK_BYTES = 64 << 10, 4 << 20


class ItemsetDataset(NamedTuple):
    """Blocks of itemsets, whose codes index the ascending `labels` and whose weights are counts."""

    blocks: Dataset[Block]
    labels: pa.Array
    itemset_count: int
    size_bytes: int

    def split_into_chunks(self, engine: Engine, shard_count: int = 1) -> Dataset[ItemsetChunk]:
        """Return chunks that fit in memory with one subset per item, and `shard_count` counts."""
        mean_length = self.size_bytes // 4 // max(self.itemset_count, 1)
        max_bytes = get_bucket_bytes(engine) // (1 + mean_length) // (1 + shard_count // 4)
        balanced_bytes = max(self.size_bytes // engine.min_shuffle_buckets, MIN_CHUNK_BYTES)
        chunk_bytes = max(min(max_bytes, balanced_bytes, MAX_CHUNK_BYTES), 1)
        return self.blocks.map_partitions(partial(build_chunks, chunk_bytes))


def persist_itemsets(
    engine: Engine, batches: Dataset[pa.RecordBatch], label_type: pa.DataType
) -> ItemsetDataset:
    """Encode and persist batches that have the columns `items` and `count`."""
    stored, summaries = batches.map_partitions(_encode_partition).persist_with_summaries(
        on_disk=True
    )
    partitions = summaries.collect()
    label_arrays = [pa.nulls(0, label_type), *(labels for labels, _, _ in partitions)]
    labels = pa.concat_arrays(label_arrays).unique()
    labels = labels.take(pc.sort_indices(labels))
    shared_labels = engine.broadcast(labels)

    def recode_block(encoded: tuple[Block, pa.Array]) -> Block:
        block, block_labels = encoded
        code_map = find_indices(block_labels, shared_labels.get_value())
        return block._replace(codes=code_map.take(block.codes))

    return ItemsetDataset(
        stored.map_batches(recode_block),
        labels,
        sum(itemset_count for _, itemset_count, _ in partitions),
        sum(size_bytes for _, _, size_bytes in partitions),
    )


def _encode_partition(
    batches: Iterator[pa.RecordBatch],
) -> Iterator[tuple[Block, pa.Array] | PartitionSummary]:
    """Yield each block with its own labels, and then all labels, the row count and the size."""
    all_labels, itemset_count, size_bytes = None, 0, 0
    for batch in filter(len, batches):
        block, labels = encode_label_lists(pa.chunked_array([batch["items"]]), workers=1)
        block = block._replace(weights=np.array(to_numpy(batch["count"])))
        all_labels = labels if all_labels is None else pa.concat_arrays([all_labels, labels])
        all_labels = all_labels.unique()
        itemset_count, size_bytes = itemset_count + len(batch), size_bytes + get_block_bytes(block)
        yield block, labels
    if itemset_count:
        yield PartitionSummary((all_labels, itemset_count, size_bytes))
