"""The four ways to run `match`: counts or records, collected or written by the workers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.engine import Engine, PartitionSummary
from dmspark.engine.cross_join import Query
from dmspark.engine.output.row_limits import write_limited_rows
from dmspark.engine.output.tables import LazyTable
from dmspark.engine.output.writer import OutputWriter
from dmspark.errors import LimitError
from dmspark.mining.apply.match_rows import MatchRowBuilder, build_match_rows, persist_keyed_records
from dmspark.mining.apply.pattern_batches import hash_patterns, persist_batches
from dmspark.mining.apply.record_matches import (
    MatchBatch,
    RecordMatcher,
    drop_empty_batches,
    match_records,
    sum_totals,
    update_record_stats,
)
from dmspark.mining.apply.recount import open_pattern_counter
from dmspark.mining.apply.worker_counting import LabelledPatterns, WorkerDatabase, count_in_batches
from dmspark.mining.core.display_names import DisplayNames
from dmspark.mining.core.family import CandidateCounter, PatternFamily
from dmspark.mining.core.source import RecordSource
from dmspark.mining.core.tries import build_trie, split_trie
from dmspark.mining.plans.cost_model import get_max_candidates
from dmspark.results.result import Result, take_rows
from dmspark.results.stats import Stats
from dmspark_kernels.arrays import Counts, Indices
from dmspark_kernels.block import Block
from dmspark_kernels.trie import Trie

MEASURE_COLUMNS = ["count", "support"]


class MatchJob:
    """Evaluates `mined` on `source`. Each method returns the rows, and whether anything matched."""

    def __init__(
        self,
        engine: Engine,
        mined: Result,
        family: PatternFamily,
        source: RecordSource,
        stats: Stats,
    ) -> None:
        self._engine, self._mined, self._family = engine, mined, family
        self._source, self._stats = source, stats
        no_labels = family.parse_patterns(mined.schema.empty_table())[1]
        stats.kernel = family.bind_labels(no_labels).counter.kernel_name

    def collect_counts(self) -> tuple[pa.Table, bool]:
        """Count the patterns in rounds."""
        counts = self._count_patterns(self._source, self._parse_mined())
        return _replace_counts(self._mined.to_arrow(), counts, self._stats.rows), bool(counts.any())

    def write_counts(self, writer: OutputWriter) -> tuple[LazyTable, bool]:
        """Join the patterns with the records, so that neither passes through the driver."""
        engine, family = self._engine, self._family
        database = WorkerDatabase(engine, self._source, self._stats)
        patterns = persist_batches(self._mined.scan_batches(engine))
        names, row_count = engine.broadcast(self._mined.settings.display_names), database.row_count

        def build_query(table: pa.Table) -> Query[pa.Table, LabelledPatterns]:
            labelled = _parse_patterns(family, table, names.get_value())
            return Query(hash_patterns(family, table), table, labelled)

        def build_rows(
            answers: Iterator[tuple[pa.Table, Counts]],
        ) -> Iterator[pa.RecordBatch | PartitionSummary]:
            has_match = False
            for table, counts in answers:
                has_match |= bool(counts.any())
                yield from _replace_counts(table, counts, row_count).to_batches()
            yield PartitionSummary(has_match)

        tables = patterns.split_into_tables(engine, database.join.shard_count)
        count_batches = partial(count_in_batches, family, engine.memory)
        answers = database.count_patterns(
            tables.map_batches(build_query), patterns.query_bytes, count_batches
        )
        schema = _replace_counts(self._mined.schema.empty_table(), np.empty(0, np.int64), 1).schema
        table, summaries = writer.write_batches([answers.map_partitions(build_rows)], schema)
        return table, any(summaries)

    def collect_records(self, max_matches: int) -> tuple[pa.Table, bool]:
        """List the matches, once counting them has shown that there are at most `max_matches`."""
        engine, labelled = self._engine, self._parse_mined()
        source = self._source.persist_records(engine)
        match_count = int(self._count_patterns(_remove_weights(source), labelled).sum())
        if match_count > max_matches:
            raise LimitError(
                f"the records contain these {self._mined.name} {match_count:,} times, which "
                f"exceeds max_matches={max_matches:,}: match fewer patterns, raise it, or set "
                "output to a directory"
            )
        records, all_batches = source.read(engine, source.data), []
        for matcher in self._create_matchers(labelled, get_max_candidates(engine)):
            batches = match_records(engine, records, matcher)
            self._stats.rows = sum(batch.totals.record_count for batch in batches)
            all_batches += batches
        build_table = partial(_join_patterns, self._mined.to_arrow().drop_columns(MEASURE_COLUMNS))
        return pa.concat_tables(map(build_table, drop_empty_batches(all_batches))), match_count > 0

    def write_records(
        self, writer: OutputWriter, max_matches: int | None
    ) -> tuple[LazyTable, bool]:
        """Broadcast the patterns, and write the matches where the records are."""
        engine, source, stats = self._engine, self._source, self._stats
        records, key_schema = persist_keyed_records(source.read(engine, source.data))
        labelled = self._parse_mined()
        (matcher,) = self._create_matchers(labelled, len(labelled.patterns.symbols) + 1)
        patterns = self._mined.to_arrow().drop_columns(MEASURE_COLUMNS).combine_chunks()
        builder = MatchRowBuilder(matcher, len(patterns), partial(_join_patterns, patterns))
        rows = build_match_rows(records, engine.broadcast(builder))
        table, summaries = write_limited_rows(
            writer,
            rows,
            builder.build_schema(key_schema),
            max_matches,
            partial(_create_limit_error, self._mined.name),
        )
        stats.engine, stats.workers = engine.name, engine.workers
        update_record_stats(sum_totals(summaries), stats)
        return table, len(table) > 0

    def _parse_mined(self) -> LabelledPatterns:
        names = self._mined.settings.display_names
        return _parse_patterns(self._family, self._mined.to_arrow(), names)

    def _count_patterns(self, source: RecordSource, labelled: LabelledPatterns) -> Counts:
        with open_pattern_counter(self._family, source, labelled.labels, self._stats) as counter:
            return counter.count_patterns(labelled.patterns)

    def _create_matchers(
        self, labelled: LabelledPatterns, max_nodes: int
    ) -> Iterator[RecordMatcher]:
        """Yield matchers of at most `max_nodes` trie nodes, whose matches are pattern indices."""
        bound_family = self._family.bind_labels(labelled.labels)
        trie, nodes = build_trie(labelled.patterns)
        pattern_indices = np.zeros(len(trie.counts), np.int64)
        pattern_indices[nodes] = np.arange(len(nodes))
        for node_range, section in split_trie(trie, max_nodes):
            indices = pattern_indices[node_range.stop - len(section.counts) : node_range.stop]
            find_matches = partial(_find_patterns, bound_family.counter, section, indices)
            yield RecordMatcher(bound_family.codec, labelled.labels, find_matches)


def _parse_patterns(
    family: PatternFamily, table: pa.Table, names: DisplayNames | None
) -> LabelledPatterns:
    patterns, labels = family.parse_patterns(table)
    return LabelledPatterns(patterns, names.to_codes(labels) if names else labels)


def _replace_counts(mined: pa.Table, counts: Counts, row_count: int) -> pa.Table:
    table = mined.drop_columns(MEASURE_COLUMNS).append_column("count", to_arrow(counts))
    table = table.append_column("support", to_arrow(counts / row_count))
    return table.append_column("mined_support", mined["support"])


def _remove_weights(source: RecordSource) -> RecordSource:
    """Return a source in which every record counts once, as it is listed once."""
    return source._replace(
        read=lambda engine, data: source.read(engine, data).map_batches(
            lambda records: records._replace(weights=None)
        )
    )


def _find_patterns(
    counter: CandidateCounter, section: Trie, pattern_indices: Indices, block: Block
) -> tuple[Indices, Indices]:
    row_indices, nodes = counter.find_matches(section, block)
    return row_indices, pattern_indices[nodes]


def _join_patterns(patterns: pa.Table, batch: MatchBatch) -> pa.Table:
    rows = take_rows(patterns, batch.match_indices)
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    return batch.prepend_keys({"pattern": to_arrow(batch.match_indices)} | columns)


def _create_limit_error(name: str, max_matches: int) -> LimitError:
    return LimitError(
        f"the records contain these {name} more than max_matches={max_matches:,} times: match "
        "fewer patterns, or raise it"
    )
