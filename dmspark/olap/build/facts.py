"""Read one load of facts into a cuboid."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dmspark.engine import Dataset
from dmspark.olap.build.aggregation import PartialCuboid, aggregate_partials, create_empty_batch
from dmspark.olap.build.file_digests import FileHasher, HashedFile, LineHasher
from dmspark.olap.build.keys import KeyColumn, KeyReader, create_key_reader
from dmspark.olap.measures.cuboid import ROW_COUNT_STATE, Cuboid
from dmspark.olap.measures.measure import CubeMeasure, StateSpec, collect_state_specs
from dmspark.olap.measures.states import AggregateState, CountState
from dmspark.results.stats import Stats, log
from dmspark.sources.hierarchy import Hierarchy
from dmspark.sources.rows import LINE_BITS, RowBatch
from dmspark.sources.saved_options import describe_inferences
from dmspark.sources.tables import Table
from dmspark.sources.values.column_types import ColumnConverter
from dmspark.sources.values.numbers import (
    TypeInferenceError,
    WeightColumn,
    create_weight_converter,
)


class FactSchema(NamedTuple):
    """What a cube reads from every load."""

    keys: Sequence[KeyColumn]
    measures: Sequence[CubeMeasure]
    hierarchies: Mapping[str, Hierarchy]


#: Aggregates the single-row cells of each batch, given a function that creates an empty cuboid.
type FactAggregator[T] = Callable[[Dataset[PartialCuboid], Callable[[], PartialCuboid]], T]


def read_facts(
    table: Table, schema: FactSchema, budget_bytes: int, hasher: FileHasher
) -> tuple[PartialCuboid, list[HashedFile]]:
    """Aggregate `table` into a base cuboid, with the checksum states for its fingerprint."""
    specs = collect_state_specs(schema.measures)
    specs += [
        spec._replace(kind=f"{spec.kind} check")
        for spec in specs
        if spec.kind in ("sum", "moments")
    ]
    line_hasher, finish_hashing = hasher.start_hashing()
    aggregate = partial(aggregate_partials, table.engine, budget_bytes=budget_bytes)
    facts = scan_facts(table, schema, specs, aggregate, line_hasher)
    return facts._replace(cuboid=facts.cuboid.compact_keys()), finish_hashing(facts.line_spans)


def scan_facts[T](
    table: Table,
    schema: FactSchema,
    specs: Sequence[StateSpec],
    aggregate: FactAggregator[T],
    line_hasher: LineHasher | None = None,
) -> T:
    """Apply `aggregate` to the rows as cells. It runs again if the sample misjudged a type."""
    log.info("aggregating the facts")
    key_readers = {
        key: create_key_reader(table, key, schema.hierarchies.get(key.column))
        for key in schema.keys
    }
    weight = create_weight_converter(table)
    columns = [key.column for key in schema.keys] + [spec.column for spec in specs]
    columns = list(dict.fromkeys(columns + ([weight.name] if weight else [])))
    measure_by_argument = {
        (measure.column, measure.value_form): measure
        for measure in schema.measures
        if measure.column is not None
    }

    def aggregate_facts(infer_from_sample: bool) -> T:
        converters = {
            argument: measure.create_converter(table, infer_from_sample)
            for argument, measure in measure_by_argument.items()
        }
        convert_batch = partial(_convert_batch, key_readers, converters, specs, weight)
        partials = _read_partials(table, columns, convert_batch, line_hasher)
        return aggregate(partials, lambda: convert_batch(create_empty_batch(table, columns)))

    try:
        return aggregate_facts(infer_from_sample=True)
    except TypeInferenceError:
        return aggregate_facts(infer_from_sample=False)


def record_read_stats(
    table: Table, row_count: int, counters: Mapping[str, int], stats: Stats
) -> None:
    """Record the engine, the rows that were read and dropped, and the inferred formats."""
    stats.rows = row_count
    stats.engine, stats.workers = table.engine.name, table.engine.workers
    stats.record_dropped(counters)
    for note in describe_inferences(table.options):
        stats.add_note(note)


def drop_zero_weight_rows(rows: RowBatch, weight: WeightColumn) -> tuple[RowBatch, np.ndarray]:
    """Return the rows that have a positive weight, and their weights."""
    weights = weight.convert(rows)
    is_positive = weights > 0
    return rows.filter_rows(is_positive, f"rows with {weight.name}=0"), weights[is_positive]


def _read_partials(
    table: Table,
    columns: Sequence[str],
    convert_batch: Callable[[RowBatch], PartialCuboid],
    line_hasher: LineHasher | None,
) -> Dataset[PartialCuboid]:
    if line_hasher is None or table.files is None:
        return table.read_rows(columns, coded=True).map_batches(convert_batch)
    table.files.observe_chunk = line_hasher.record_chunk
    try:
        partials = _read_partials(table, columns, convert_batch, None)
    finally:
        table.files.observe_chunk = None
    # The maps are fused and pickled together, so both refer to the task's copy of the hasher.
    return partials.map_partitions(partial(_attach_line_spans, line_hasher))


def _attach_line_spans(
    line_hasher: LineHasher, partials: Iterator[PartialCuboid]
) -> Iterator[PartialCuboid]:
    """Add the recorded spans to the last value of a partition."""
    if (last := next(partials, None)) is None:
        return
    for part in partials:
        yield last
        last = part
    yield last._replace(line_spans=line_hasher.spans.copy())


def _convert_batch(
    key_readers: Mapping[KeyColumn, KeyReader],
    converters: Mapping[tuple[str, str], ColumnConverter],
    specs: Sequence[StateSpec],
    weight: WeightColumn | None,
    rows: RowBatch,
) -> PartialCuboid:
    """Create one cell per row."""
    weights = None
    if weight is not None:
        rows, weights = drop_zero_weight_rows(rows, weight)
    row_count = len(rows.positions)
    arguments = {argument: convert(rows) for argument, convert in converters.items()}
    states: dict[str, AggregateState] = {ROW_COUNT_STATE: CountState.create_ones(row_count)}
    for spec in specs:
        states[spec.name] = spec.create_state(arguments[spec.column, spec.value_form])
    if weights is not None:
        states = {name: state.apply_weights(weights) for name, state in states.items()}
    keys = {key: read_key(rows) for key, read_key in key_readers.items()}
    return PartialCuboid(Cuboid(row_count, keys, states), rows.dropped, _find_file_indices(rows))


def _find_file_indices(rows: RowBatch) -> frozenset[int]:
    if not rows.origin.files or not len(rows.positions):
        return frozenset()
    first_index = int(rows.positions.min()) >> LINE_BITS
    if first_index == int(rows.positions.max()) >> LINE_BITS:
        return frozenset([first_index])
    return frozenset(np.flatnonzero(np.bincount(rows.positions >> LINE_BITS)).tolist())
