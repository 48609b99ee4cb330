"""The steps of every mining job: count labels, run a plan, decode the patterns."""

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.lookup import find_label_codes
from dmspark.engine import Dataset, Engine
from dmspark.engine.output.tables import LazyTable
from dmspark.mining.core.database import RecordDatabase
from dmspark.mining.core.decoding import PatternDecoder
from dmspark.mining.core.display_names import DisplayNames
from dmspark.mining.core.family import PatternFamily
from dmspark.mining.core.label_counts import LabelCounts
from dmspark.mining.core.label_options import FrequentLabels, reject_case_mismatches
from dmspark.mining.core.label_parts import exclude_label_parts
from dmspark.mining.core.options import UNLIMITED_PATTERNS, PatternOptions, PlanOptions
from dmspark.mining.core.settings import PatternSettings
from dmspark.mining.core.source import RecordSource
from dmspark.mining.core.trie_sinks import (
    TrieSink,
    TrieStore,
    parallelize_tries,
    split_into_sections,
)
from dmspark.mining.core.tries import allocate_trie
from dmspark.mining.plans.checkpoint import Checkpoint
from dmspark.mining.plans.planner import Planner, build_problem
from dmspark.mining.plans.top_k import search_top_threshold, select_top_patterns
from dmspark.options import ensure_list
from dmspark.results.stats import Stats, log
from dmspark_kernels.trie import Trie
lazy from dmspark.engine.output.writer import OutputWriter


class MiningOutput(NamedTuple):
    """The parts from which a family builds its result."""

    table: pa.Table | LazyTable
    stats: Stats
    settings: PatternSettings
    frequent_labels: FrequentLabels


class DistributedPatterns(NamedTuple):
    """Patterns that are persisted on the workers until the engine closes."""

    tries: Dataset[Trie]
    #: The same patterns as result rows, in the order of each trie.
    batches: Dataset[pa.RecordBatch]
    schema: pa.Schema
    #: The label and the count of each code in `tries`.
    labels: LabelCounts
    stats: Stats
    settings: PatternSettings
    frequent_labels: FrequentLabels


def mine_patterns(
    family: PatternFamily,
    source: RecordSource,
    options: PatternOptions,
    plan_options: PlanOptions,
    writer: OutputWriter | None = None,
) -> MiningOutput:
    """Mine the patterns of `family` in `source`.

    With a `writer`, which belongs to the open engine of `source`, the table is lazy, and the caller
    must call `commit_output` on its result.
    """
    table: pa.Table | LazyTable
    with source.open_engine() as engine:
        job = MiningJob(engine, family, source, options, plan_options)
        if writer:
            with writer.discard_on_failure():
                table = _write_patterns(job, engine, writer)
        else:
            tries = job.find_patterns(options.pattern_limit)
    if not writer:
        log.info(f"listing the {family.name}")
        with job.stats.time_phase("list"):
            table = job.create_decoder().decode_table(tries, engine.workers)
    return MiningOutput(table, job.stats, *job.finish_job(is_empty=not len(table)))


def mine_pattern_dataset(
    family: PatternFamily, source: RecordSource, options: PatternOptions, plan_options: PlanOptions
) -> DistributedPatterns:
    """Mine without collecting the patterns. `source.execution` must be an open engine."""
    engine, store = source.execution, TrieStore()
    assert isinstance(engine, Engine)
    job = MiningJob(engine, family, source, options, plan_options)
    driver_tries = job.find_patterns(options.max_patterns or UNLIMITED_PATTERNS, store)
    tries = parallelize_tries(engine, driver_tries).union(*store.datasets)
    decode_batches, schema = _broadcast_decoder(job, engine)
    return DistributedPatterns(
        tries,
        tries.map_partitions(decode_batches),
        schema,
        job.labels,
        job.stats,
        *job.finish_job(is_empty=not len(job.labels.counts)),
    )


def _write_patterns(job: MiningJob, engine: Engine, writer: OutputWriter) -> LazyTable:
    """Write the patterns of the search tasks where they are found, and then the driver's."""
    # Deferred, since `top`, which uses no sink, determines the labels during the search.
    get_decoder = cache(partial(_broadcast_decoder, job, engine))
    has_appended = False

    def append_round(task_outputs: Dataset[Any]) -> list[Any]:
        nonlocal has_appended
        has_appended = True
        sections = task_outputs.map_partitions(split_into_sections)
        return writer.append_dataset(sections, *get_decoder())

    tries = job.find_patterns(job.options.max_patterns or UNLIMITED_PATTERNS, append_round)
    log.info(f"writing to {writer.location}")
    with job.stats.time_phase("list"):
        (decode_batches, schema), datasets = get_decoder(), []
        if tries or not has_appended:
            datasets = [parallelize_tries(engine, tries).map_partitions(decode_batches)]
        return writer.write_batches(datasets, schema)[0]


def _broadcast_decoder(
    job: MiningJob, engine: Engine
) -> tuple[Callable[[Iterator[Trie]], Iterator[pa.RecordBatch]], pa.Schema]:
    """Return the function with which workers decode a partition, and the schema of its rows."""
    decoder = engine.broadcast(job.create_decoder())
    return lambda tries: decoder.get_value().decode_batches(tries), decoder.get_value().schema


class MiningJob:
    """The state of one job. Creating it reads the input."""

    def __init__(
        self,
        engine: Engine,
        family: PatternFamily,
        source: RecordSource,
        options: PatternOptions,
        plan_options: PlanOptions,
    ) -> None:
        self._start_time = time.perf_counter()
        self._family, self.options = family, options
        self.stats = stats = Stats()
        self._checkpoint = checkpoint = Checkpoint(plan_options.checkpoint)
        exclude = ensure_list(options.exclude)
        self._option_values: dict[str, Any] = asdict(options)
        self._option_values |= {"exclude": exclude, "max_patterns": options.pattern_limit}
        log.info("reading")
        with stats.time_phase("read"), engine.describe_jobs("reading and counting labels"):
            records = source.read(engine, source.data)
            database = RecordDatabase(engine, records, options.compute_min_count, exclude, stats)
            names = _read_display_names(source, database)
        exclude_label_parts(family, database, stats)
        _validate_exclude(database, names, stats)
        if names:
            _exclude_labels(database, names.find_codes(exclude))
        checkpoint.validate_fingerprint("input", database.row_count, database.checksum % 2**64)
        checkpoint.validate_fingerprint("thresholds", self._option_values | {"max_patterns": None})
        self._database, self._names = database, names
        self._planner = Planner(database, plan_options, checkpoint, stats)
        #: The count at which the patterns are mined, and the count that `top` finally requires.
        self._min_count = self._threshold = options.compute_min_count(database.row_count)

    @property
    def labels(self) -> LabelCounts:
        """The label and the count of each code in the tries."""
        return self._database.get_frequent_labels(self._min_count)

    def find_patterns(self, max_patterns: int, sink: TrieSink | None = None) -> list[Trie]:
        """Run the plan, and return the patterns that `sink` did not receive."""
        top, database = self.options.top, self._database
        if top is None:
            return self._mine_with_threshold(self._min_count, max_patterns, sink)
        if self.options.kind == "maximal":
            tries = self._mine_with_threshold(self._min_count, max_patterns)
        else:
            # Single labels are patterns, so the cutoff is near or above the top-th label's count.
            counts = database.labels.counts
            estimate = counts[-top] if top <= len(counts) else database.max_label_count // 2
            initial_threshold = max(int(estimate), self._min_count)
            tries, self._min_count = search_top_threshold(
                self._mine_with_threshold, top, initial_threshold, self._min_count, max_patterns
            )
        with self.stats.time_phase("list"):
            tries, cutoff = select_top_patterns(tries or [allocate_trie(0)], top)
        self._threshold = max(self._min_count, cutoff)
        return tries

    def create_decoder(self) -> PatternDecoder:
        """Return the decoder of the tries. With `top`, call it after `find_patterns`."""
        family, labels, named_columns = self._family, self.labels.values, None
        if names := self._select_frequent_labels()[1]:
            named_columns = {
                family.label_column: names.to_names(labels),
                family.code_column: labels,
            }
        codec = family.bind_labels(labels).codec
        return PatternDecoder(codec, labels, self.stats.rows, named_columns)

    def finish_job(self, is_empty: bool) -> tuple[PatternSettings, FrequentLabels]:
        """Complete `stats`, delete the checkpoint, and describe the result."""
        if is_empty:
            note = _explain_empty_result(self._family, self._database, self._min_count)
            self.stats.add_note(note)
        self._checkpoint.delete_files()
        self.stats.seconds = time.perf_counter() - self._start_time
        frequent_labels, names = self._select_frequent_labels()
        settings = PatternSettings(
            **self._option_values,
            threshold=self._threshold,
            codes_by_name=names.codes_by_name if names else None,
        )
        return settings, FrequentLabels(frequent_labels, names)

    def _select_frequent_labels(self) -> tuple[pa.Array, DisplayNames | None]:
        labels = self._database.get_frequent_labels(self._threshold).values
        return labels, self._names and self._names.restrict_to_codes(labels)

    def _mine_with_threshold(
        self, min_count: int, max_patterns: int, sink: TrieSink | None = None
    ) -> list[Trie]:
        labels, names = self._database.get_frequent_labels(min_count), self._names
        problem = build_problem(self._family, labels, self.options, min_count, max_patterns, names)
        return self._planner.solve_problem(problem, labels, sink)


def _read_display_names(source: RecordSource, database: RecordDatabase) -> DisplayNames | None:
    if source.name_reader is None:
        return None
    codes = database.labels.values
    names = source.name_reader.read_names(database.engine, source.data, codes)
    return DisplayNames.from_arrays(codes, names, source.name_reader.read_options.ignore_case)


def _validate_exclude(database: RecordDatabase, names: DisplayNames | None, stats: Stats) -> None:
    """Report the values of `exclude` that are neither a label nor a display name."""
    labels = database.labels.values
    unmatched = [
        value for value in database.unmatched_exclude if not (names and names.find_codes([value]))
    ]
    if not unmatched:
        return
    reject_case_mismatches(unmatched, labels)
    if names:
        reject_case_mismatches(unmatched, names.to_names(labels))
    FrequentLabels(labels, names).report_unmatched(stats, "exclude", unmatched, exact=True)


def _exclude_labels(database: RecordDatabase, codes: list[str]) -> None:
    labels = database.labels
    excluded_indices = find_label_codes(codes, labels.values)
    database.labels = labels.take(~np.isin(np.arange(len(labels.counts)), excluded_indices))


def _explain_empty_result(family: PatternFamily, database: RecordDatabase, min_count: int) -> str:
    max_count, row_count = database.max_label_count, database.row_count
    if max_count >= min_count:
        return f"none of the {family.name} with a count of {min_count:,} meet the constraints"
    return (
        f"no {family.name} reach a count of {min_count:,}: the highest support seen is "
        f"{max_count / row_count:.4g} ({max_count:,} of {row_count:,} records)"
    )
