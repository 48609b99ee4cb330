"""Association rules that the workers derive and write, without gathering the itemsets."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from dmspark.columns.dictionary import get_value_type
from dmspark.engine import Broadcast, Dataset, Engine
from dmspark.engine.cross_join import Query
from dmspark.engine.output.row_limits import write_limited_rows
from dmspark.engine.output.writer import OutputWriter
from dmspark.mining.apply.recount import suppress_warnings, verify_counts
from dmspark.mining.apply.rule_output import extend_stats
from dmspark.mining.apply.worker_counting import LabelledPatterns, WorkerDatabase, count_in_batches
from dmspark.mining.core.database import CodedBatch
from dmspark.mining.core.source import RecordSource
from dmspark.mining.itemsets.family import ItemsetFamily
from dmspark.mining.itemsets.rules import AssociationRules, build_rule_result
from dmspark.mining.itemsets.settings import ItemsetSettings
from dmspark.mining.itemsets.subset_counts import (
    VERIFIED_ITEMSET_COUNT,
    apply_label_settings,
    require_source,
    to_symbol_strings,
)
from dmspark.results.stats import Stats, log
from dmspark.rules.distributed.chunks import (
    ChunkProcessor,
    ItemsetChunk,
    SubsetRequest,
    split_block,
)
from dmspark.rules.distributed.generate import generate_rule_batches
from dmspark.rules.distributed.itemsets import ItemsetDataset, persist_itemsets
from dmspark.rules.distributed.subsets import (
    complete_from_itemsets,
    complete_in_rounds,
)
from dmspark.rules.generate import create_rule_limit_error
from dmspark.rules.itemset_table import ItemsetTable
from dmspark.rules.options import AssociationRuleOptions
from dmspark.sources.records import NO_MARKS
from dmspark_kernels.arrays import Counts
from dmspark_kernels.block import Block, concatenate_blocks


class DistributedItemsets:
    """The itemsets in `batches`, which have `schema`, persisted on the workers of `engine`."""

    def __init__(
        self,
        engine: Engine,
        batches: Dataset[pa.RecordBatch],
        schema: pa.Schema,
        settings: ItemsetSettings,
        stats: Stats,
    ) -> None:
        self._engine, self._settings, self._stats = engine, settings, stats
        self._start_time = time.perf_counter()
        label_type = get_value_type(schema.field("items").type.value_type)
        with engine.describe_jobs("encoding itemsets"):
            self._itemsets = persist_itemsets(engine, batches, label_type)
        block = Block(np.zeros(1, np.int64), np.empty(0, np.int32), NO_MARKS, np.empty(0, np.int64))
        self._empty_table = ItemsetTable(block, self._itemsets.labels, self._itemsets.labels)
        apply_label_settings(self._empty_table, settings, schema)

    def write_rules(
        self,
        writer: OutputWriter,
        options: AssociationRuleOptions,
        source: RecordSource | None,
        report_unmatched: bool = False,
    ) -> AssociationRules:
        """Write and commit the rules, with any missing subset counts from `source`."""
        engine, itemsets, empty_table = self._engine, self._itemsets, self._empty_table
        log.info(f"deriving rules from {itemsets.itemset_count:,} itemsets")
        processor = ChunkProcessor(empty_table, self._stats.rows, options, engine.memory)
        shared_processor = engine.broadcast(processor)
        with engine.describe_jobs("deriving rules"), writer.discard_on_failure():
            if self._settings.has_all_subsets or not itemsets.itemset_count:
                chunks = complete_from_itemsets(engine, itemsets, shared_processor)
            else:
                chunks = _complete_from_records(
                    engine, itemsets, shared_processor, require_source(source)
                )
            batches = generate_rule_batches(engine, itemsets, chunks, shared_processor)
            rules, _ = write_limited_rows(
                writer,
                batches,
                processor.build_schema(),
                options.max_rules,
                create_rule_limit_error,
            )
        notes = empty_table.describe_unmatched_options(options) if report_unmatched else []
        stats = extend_stats(self._stats, self._start_time, notes)
        return build_rule_result(rules, stats, options, self._settings, itemsets.itemset_count)


def _complete_from_records(
    engine: Engine,
    itemsets: ItemsetDataset,
    shared_processor: Broadcast[ChunkProcessor],
    source: RecordSource,
) -> Dataset[ItemsetChunk]:
    """Count the subsets where the records are: in one task if it can hold them, else in rounds."""
    with suppress_warnings():
        database = WorkerDatabase(engine, source, Stats())
    row_count, join = database.row_count, database.join
    chunks = itemsets.split_into_chunks(engine, join.shard_count)
    if join.shard_count == 1:
        keyed_chunks = chunks.map_batches(lambda chunk: (chunk.compute_key(), chunk))
        joined = join.attach_values(keyed_chunks, itemsets.size_bytes)
        return joined.map_partitions(partial(_complete_locally, shared_processor, row_count))

    def resolve_requests(requests: Dataset[SubsetRequest], size: int) -> Dataset[ItemsetChunk]:
        queries = requests.map_batches(partial(_build_query, shared_processor))
        count_batches = partial(count_in_batches, ItemsetFamily(), engine.memory)
        answers = database.count_patterns(queries, 2 * size, count_batches)
        return answers.map_batches(partial(_apply_answer, shared_processor, row_count))

    return complete_in_rounds(chunks, shared_processor, resolve_requests)


def _complete_locally(
    shared_processor: Broadcast[ChunkProcessor],
    row_count: int,
    joined: Iterator[tuple[list[CodedBatch], ItemsetChunk]],
) -> Iterator[ItemsetChunk]:
    for batches, chunk in joined:
        processor = shared_processor.get_value()
        count_itemsets = partial(_count_itemsets, processor, batches)
        probe = _take_probe(chunk)
        verify_counts(count_itemsets(probe), probe.weights, row_count, processor.record_count)
        yield from processor.complete_chunk(chunk, count_itemsets)


def _count_itemsets(processor: ChunkProcessor, batches: list[CodedBatch], block: Block) -> Counts:
    labelled = LabelledPatterns(to_symbol_strings(block), processor.empty_table.values)
    return count_in_batches(ItemsetFamily(), processor.memory, batches, labelled)


def _take_probe(chunk: ItemsetChunk) -> Block:
    """Return the itemsets that are recounted to verify that the records are the mined ones."""
    return next(split_block(chunk.block, min(chunk.itemset_count, VERIFIED_ITEMSET_COUNT), 1))


def _build_query(
    shared_processor: Broadcast[ChunkProcessor], request: SubsetRequest
) -> Query[SubsetRequest, LabelledPatterns]:
    block = concatenate_blocks([_take_probe(request.chunk), request.subsets])
    labelled = LabelledPatterns(
        to_symbol_strings(block), shared_processor.get_value().empty_table.values
    )
    return Query(request.key, request, labelled)


def _apply_answer(
    shared_processor: Broadcast[ChunkProcessor],
    row_count: int,
    answer: tuple[SubsetRequest, Counts],
) -> ItemsetChunk:
    request, counts = answer
    expected_counts = _take_probe(request.chunk).weights
    probe_counts, subset_counts = np.split(counts, [len(expected_counts)])
    verify_counts(
        probe_counts, expected_counts, row_count, shared_processor.get_value().record_count
    )
    return request.add_counts(subset_counts)
