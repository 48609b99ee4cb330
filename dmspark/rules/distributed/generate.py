"""The association rules of complete chunks, as a dataset of result rows."""

from collections.abc import Callable, Iterable

import pyarrow as pa

from dmspark.engine import Broadcast, Dataset, Engine
from dmspark.rules.distributed.adjustment import adjust_rules
from dmspark.rules.distributed.chunks import ChunkProcessor, ItemsetChunk
from dmspark.rules.distributed.itemsets import ItemsetDataset
from dmspark.rules.distributed.top import select_top_rules


def generate_rule_batches(
    engine: Engine,
    itemsets: ItemsetDataset,
    chunks: Dataset[ItemsetChunk],
    shared_processor: Broadcast[ChunkProcessor],
) -> Dataset[pa.RecordBatch]:
    """Return the rules of `chunks`, which are the complete chunks of `itemsets`."""
    options = shared_processor.get_value().options

    def map_chunks[T](step: Callable[[ChunkProcessor, ItemsetChunk], Iterable[T]]) -> Dataset[T]:
        return chunks.map_partitions(
            lambda values: (
                output for chunk in values for output in step(shared_processor.get_value(), chunk)
            )
        )

    if options.correction == "none":
        batches = map_chunks(ChunkProcessor.build_batches)
    else:
        label_bytes = itemsets.labels.nbytes // max(len(itemsets.labels), 1)
        rule_bytes = itemsets.size_bytes // max(itemsets.itemset_count, 1) * (1 + label_bytes // 4)
        tests = map_chunks(ChunkProcessor.test_rules)
        rules = map_chunks(ChunkProcessor.build_unadjusted_rules)
        batches = adjust_rules(engine, tests, rules, rule_bytes, options)
    return select_top_rules(batches, options)
