"""Count the rows of both classes into a base cuboid."""

from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_numpy
from dmspark.columns.dictionary import DictionaryColumn
from dmspark.olap.build.aggregation import PartialCuboid, aggregate_partials, create_empty_batch
from dmspark.olap.build.facts import drop_zero_weight_rows
from dmspark.olap.build.keys import KeyColumn, KeyReader
from dmspark.olap.induction.classes import ClassConditions
from dmspark.olap.induction.generalization import TARGET_COUNT_STATE, count_distinct_codes
from dmspark.olap.measures.cuboid import ROW_COUNT_STATE, Cuboid
from dmspark.olap.measures.states import CountState
from dmspark.results.stats import Stats
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table
from dmspark.sources.tables.table import ROW_COUNT_COLUMN
from dmspark.sources.values.numbers import WeightColumn, create_weight_converter

#: Starts the name of a counter that marks a key as discarded.
DISCARDED_PREFIX = "\0"


def count_class_rows(
    table: Table,
    classes: ClassConditions,
    readers: Mapping[KeyColumn, KeyReader],
    flat_keys: Collection[KeyColumn],
    attribute_threshold: int,
    budget_bytes: int,
    stats: Stats,
) -> tuple[Cuboid, set[str]]:
    """Return the base cuboid, and the columns of `flat_keys` that have too many values.

    `flat_keys` have no hierarchy, so one batch that exceeds `attribute_threshold` proves that the
    attribute will be removed. Its values are discarded, which keeps the cuboid small.
    """
    weight = create_weight_converter(table)
    columns = [key.column for key in readers] + classes.columns + ([weight.name] if weight else [])
    columns = list(dict.fromkeys(columns))
    convert_batch = partial(
        _convert_batch, classes, readers, flat_keys, attribute_threshold, weight
    )
    if (distinct_rows := table.count_distinct_rows(columns)) is None:
        cuboid, counters, *_ = aggregate_partials(
            table.engine,
            table.read_rows(columns, coded=True).map_batches(convert_batch),
            lambda: convert_batch(create_empty_batch(table, columns)),
            budget_bytes,
        )
    else:
        cuboid, counters, *_ = convert_batch(distinct_rows)
    markers = {name for name in counters if name.startswith(DISCARDED_PREFIX)}
    stats.record_dropped({name: count for name, count in counters.items() if name not in markers})
    return cuboid, {marker.removeprefix(DISCARDED_PREFIX) for marker in markers}


def _convert_batch(
    classes: ClassConditions,
    readers: Mapping[KeyColumn, KeyReader],
    flat_keys: Collection[KeyColumn],
    attribute_threshold: int,
    weight: WeightColumn | None,
    rows: RowBatch,
) -> PartialCuboid:
    if weight is not None:
        rows, _ = drop_zero_weight_rows(rows, weight)
    rows, is_target = classes.select_rows(rows)
    row_count, keys, counters = len(is_target), {}, dict(rows.dropped)
    for key, read_key in readers.items():
        keys[key] = values, codes = read_key(rows)
        may_exceed = key in flat_keys and len(values) > attribute_threshold
        if may_exceed and count_distinct_codes(codes[is_target]) > attribute_threshold:
            keys[key] = DictionaryColumn(pa.nulls(0, values.type), np.full(row_count, -1, np.int32))
            counters[DISCARDED_PREFIX + key.column] = 1
    counts = CountState.create_ones(row_count)
    if ROW_COUNT_COLUMN in rows.batch.schema.names:
        counts = CountState(to_numpy(rows.batch[ROW_COUNT_COLUMN]))
    if weight is not None:
        counts = counts.apply_weights(weight.convert(rows))
    states = {ROW_COUNT_STATE: counts}
    if classes.contrast is not None:
        states[TARGET_COUNT_STATE] = CountState(counts.counts * is_target)
    return PartialCuboid(Cuboid(row_count, keys, states), counters)
