"""Sequential rules that the workers derive and write, without gathering the patterns."""

import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_numpy
from dmspark.columns.lookup import find_indices
from dmspark.engine import Dataset, Engine
from dmspark.engine.cross_join import CrossJoin, Query
from dmspark.engine.output.writer import OutputWriter
from dmspark.mining.apply.pattern_batches import PatternBatches, hash_patterns, persist_batches
from dmspark.mining.apply.recount import suppress_warnings
from dmspark.mining.apply.rule_output import extend_stats
from dmspark.mining.apply.worker_counting import LabelledPatterns, WorkerDatabase, count_in_batches
from dmspark.mining.core.database import CodedBatch
from dmspark.mining.core.display_names import DisplayNames
from dmspark.mining.core.tries import build_trie
from dmspark.mining.sequences.exposure import ExposureCounter, ExposureCounts, append_placeholder
from dmspark.mining.sequences.family import SequenceFamily
from dmspark.mining.sequences.rules import (
    SequenceInput,
    SequenceRuleBuilder,
    SequenceRules,
    build_rule_result,
    reject_base_rate_measures,
)
from dmspark.mining.sequences.settings import SequenceSettings
from dmspark.results.stats import Stats, log
from dmspark.rules.distributed.top import select_top_rules
from dmspark.rules.ranking import RuleRankingOptions
from dmspark_kernels.arrays import Counts
from dmspark_kernels.sequences.time_constraints import TimeConstraints
from dmspark_kernels.trie import build_trie_index, compute_parents, find_nodes

type BuilderFactory = Callable[[pa.Table], SequenceRuleBuilder]

#: The bits of a symbol that hold its code.
CODE_MASK = 0xFFFFFFFF


class DistributedSequences:
    """The patterns in `batches`, which have `schema`, persisted on the workers of `engine`."""

    def __init__(
        self,
        engine: Engine,
        batches: Dataset[pa.RecordBatch],
        schema: pa.Schema,
        settings: SequenceSettings,
        stats: Stats,
    ) -> None:
        self._engine, self._schema, self._settings, self._stats = engine, schema, settings, stats
        self._start_time = time.perf_counter()
        with engine.describe_jobs("listing sequences"):
            self._patterns = persist_batches(batches)

    def write_rules(
        self,
        writer: OutputWriter,
        options: RuleRankingOptions,
        sequence_input: SequenceInput | None,
    ) -> SequenceRules:
        """Write and commit the rules. Without `sequence_input`, `lift` is null."""
        engine, patterns, settings = self._engine, self._patterns, self._settings
        log.info(f"deriving rules from {patterns.pattern_count:,} sequences")
        create_builder = partial(SequenceRuleBuilder, row_count=self._stats.rows, options=options)
        with engine.describe_jobs("deriving rules"), writer.discard_on_failure():
            if sequence_input is None:
                reject_base_rate_measures(options)
                tables = _join_with_patterns(engine, patterns, create_builder)
            else:
                tables = _join_with_records(
                    engine, patterns, create_builder, settings.display_names, sequence_input
                )
            batches = tables.map_partitions(
                lambda values: (batch for table in values for batch in table.to_batches())
            )
            schema = create_builder(self._schema.empty_table()).build_without_exposure().schema
            rules, _ = writer.write_batches([select_top_rules(batches, options)], schema)
        stats, pattern_count = extend_stats(self._stats, self._start_time), patterns.pattern_count
        return build_rule_result(rules, stats, options, settings, pattern_count, sequence_input)


def _join_with_records(
    engine: Engine,
    patterns: PatternBatches,
    create_builder: BuilderFactory,
    names: DisplayNames | None,
    sequence_input: SequenceInput,
) -> Dataset[pa.Table]:
    """Count the parts of each rule, and their exposure, where the records are."""
    with suppress_warnings():
        database = WorkerDatabase(engine, sequence_input.source, Stats())
    shared_names, input_row_count = engine.broadcast(names), database.row_count

    def build_query(table: pa.Table) -> Query[SequenceRuleBuilder, LabelledPatterns]:
        builder, names = create_builder(table), shared_names.get_value()
        labels = names.to_codes(builder.labels) if names else builder.labels
        parts = append_placeholder(builder.list_parts(), len(labels))
        key = hash_patterns(SequenceFamily(), table)
        return Query(key, builder, LabelledPatterns(parts, labels))

    def build_rules(answer: tuple[SequenceRuleBuilder, Counts]) -> pa.Table:
        builder, counters = answer
        return builder.build_with_exposure(ExposureCounts.from_counters(counters), input_row_count)

    queries = patterns.split_into_tables(engine, database.join.shard_count).map_batches(build_query)
    count_batches = partial(_count_exposure, sequence_input.reader.time_constraints, engine.memory)
    answers = database.count_patterns(queries, patterns.query_bytes, count_batches)
    return answers.map_batches(build_rules)


def _count_exposure(
    constraints: TimeConstraints,
    memory: int,
    batches: Sequence[CodedBatch],
    labelled: LabelledPatterns,
) -> Counts:
    family = SequenceFamily(constraints, retains_all_events=True)
    create_counter = partial(ExposureCounter, constraints, len(labelled.labels))
    return count_in_batches(family, memory, batches, labelled, create_counter)


def _join_with_patterns(
    engine: Engine, patterns: PatternBatches, create_builder: BuilderFactory
) -> Dataset[pa.Table]:
    """Look up the counts of the parts of each rule among all the patterns."""

    def encode_table(table: pa.Table) -> tuple[int, tuple[LabelledPatterns, Counts]]:
        labelled = LabelledPatterns(*SequenceFamily().parse_patterns(table))
        return hash_patterns(SequenceFamily(), table), (labelled, to_numpy(table["count"]))

    def build_query(table: pa.Table) -> Query[SequenceRuleBuilder, LabelledPatterns]:
        builder = create_builder(table)
        key = hash_patterns(SequenceFamily(), table)
        return Query(key, builder, LabelledPatterns(builder.list_parts(), builder.labels))

    encoded = patterns.split_into_tables(engine, 1).map_batches(encode_table)
    join = CrossJoin(engine, encoded, patterns.size_bytes)
    queries = patterns.split_into_tables(engine, join.shard_count).map_batches(build_query)
    answers = join.sum_over_shards(queries, patterns.query_bytes, _look_up_counts)
    return answers.map_batches(lambda answer: answer[0].build_without_exposure(answer[1]))


def _look_up_counts(
    shard: list[tuple[LabelledPatterns, Counts]], query: LabelledPatterns
) -> Counts:
    """Return the count that `shard` has for each pattern of `query`, or 0."""
    trie, query_nodes = build_trie(query.patterns)
    trie_index = build_trie_index(compute_parents(trie), trie.symbols)
    node_counts = np.zeros(len(trie.counts), np.int64)
    for (patterns, labels), counts in shard:
        # A label that the query lacks becomes the code CODE_MASK, which no node has.
        code_map = find_indices(labels, query.labels).astype(np.int64) & CODE_MASK
        symbols = patterns.symbols & ~CODE_MASK | code_map[patterns.symbols & CODE_MASK]
        nodes = find_nodes(trie_index, patterns._replace(symbols=symbols))
        node_counts[nodes[nodes >= 0]] = counts[nodes >= 0]
    return node_counts[query_nodes]
