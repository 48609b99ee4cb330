"""Selection of a table's reader, and application of `join` and `derive`."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.dictionary import dictionary_encode
from dmspark.engine import Dataset, Engine
from dmspark.engine.embedded.engine import EmbeddedEngine
from dmspark.engine.options import MIN_MEMORY_BYTES
from dmspark.engine.spark.session import is_spark_frame
from dmspark.errors import InputError
from dmspark.options import ensure_list
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import RowBatch, concatenate_batches
from dmspark.sources.tables.column_names import find_column_index
from dmspark.sources.tables.delimited import DelimitedTable
from dmspark.sources.tables.derived import add_derived_columns
from dmspark.sources.tables.joins import Join, JoinedTable, parse_join_option
from dmspark.sources.tables.table import Table
from dmspark.sources.text.files import get_input_paths, resolve_input_files
from dmspark.sources.text.layout import normalize_column_name
from dmspark_kernels.arrays import Flags
lazy from dmspark.sources.tables.arff import ArffTable
lazy from dmspark.sources.tables.frames import MemoryTable, SparkTable
lazy from dmspark.sources.tables.json_lines import JsonTable
lazy from dmspark.sources.tables.parquet import ParquetTable
lazy from dmspark.sources.tables.workbook import WorkbookFiles
lazy from dmspark.sources.values.conditions import compile_condition


def open_table(
    engine: Engine,
    data: Any,
    options: ReadOptions,
    expect: Sequence[str] = (),
    joins: Sequence[Join] | None = None,
    is_head_only: bool = False,
) -> Table:
    """Open an input as a table, reading only its first rows.

    The names in `expect` locate a header below a title. `joins` replaces `options.join`. With
    `is_head_only`, the table consists of those first rows.
    """
    join_columns = [on for _, on, _ in parse_join_option(options.join)]
    if joins is not None:
        join_columns = [join.on for join in joins]
    derived = dict(options.derive or {})
    expect = [name for name in join_columns[:1] or expect if name not in derived]
    table = _open_stored_table(engine, data, options, expect)
    if is_head_only:
        table.restrict_to_head()
    derived_keys = {name: derived.pop(name) for name in join_columns if name in derived}
    table = add_derived_columns(table, derived_keys)
    if joins := read_joins(table, options.join) if joins is None else joins:
        table = JoinedTable(table, joins)
    return add_derived_columns(table, derived)


def _open_stored_table(
    engine: Engine, data: Any, options: ReadOptions, expect: Sequence[str]
) -> Table:
    files = resolve_input_files(engine, data, options)
    if files is None:
        if is_spark_frame(data) or isinstance(data, str):
            return SparkTable(engine, data, options, expect)
        return MemoryTable(engine, data, options)
    match files.format:
        case "csv" | "text":
            return DelimitedTable(files, options, expect)
        case "parquet":
            return ParquetTable(files, options)
        case "json" | "jsonl":
            return JsonTable(files, options)
        case "arff":
            return ArffTable(files, options)
        case "xlsx":
            return DelimitedTable(WorkbookFiles(files, options, expect), options, expect)
    raise InputError(
        f"{files.path} cannot be read as a table in format {files.format}; "
        "the formats with columns are csv, parquet, jsonl, json, arff and xlsx"
    )


def read_table(
    engine: Engine, data: Any, options: ReadOptions, columns: Sequence[str], coded: bool = False
) -> Dataset[RowBatch]:
    """Open a table and return its `read_rows`."""
    return open_table(engine, data, options, columns).read_rows(columns, coded)


def read_small_table(
    engine: Engine, source: Any, options: ReadOptions | None = None, expect: Sequence[str] = ()
) -> tuple[Table, RowBatch]:
    """Return a table and all its rows, in order. Of `options`, only the encoding applies.

    A local file is read on the driver.
    """
    is_remote = is_spark_frame(source) or (isinstance(source, str) and source.startswith("table:"))
    is_remote = is_remote or not all(map(os.path.exists, get_input_paths(source)))
    with EmbeddedEngine(1, engine.memory) as local_engine:
        options = ReadOptions(encoding=options.encoding if options else None, header=True)
        table = open_table(engine if is_remote else local_engine, source, options, expect)
        batches = table.read_rows(table.names).collect()
    if not sum(len(rows.positions) for rows in batches):
        raise InputError(f"{table.name} contains no data below its header")
    rows = concatenate_batches(batches)
    return table, rows.take_rows(np.argsort(rows.positions))


def read_joins(table: Table, join: Any) -> list[Join]:
    """Read the tables of a `join` option. A name that two tables have becomes `file.column`."""
    joins, prefixes = [], []
    for source, on, key in parse_join_option(join):
        joined, rows = read_small_table(table.engine, source, table.options, [key])
        key = joined.resolve_column(key)
        rows = rows.drop_nulls([key])
        codes = dictionary_encode(rows.batch[key]).codes
        problem = "occurs twice; a joined table needs one row for each key"
        rows.reject_invalid(key, codes != np.arange(len(codes)), problem)
        columns = rows.batch.select([key, *(name for name in joined.names if name != key)])
        name = os.path.basename(joined.name.rstrip("/"))
        joins.append(Join(name, on, pa.table(columns), joined.hints_decimal_comma))
        prefixes.append(name.partition(".")[0] if isinstance(source, str | os.PathLike) else on)
    if not joins:
        return joins
    known_names = table.names
    all_names = known_names + [name for join in joins for name in join.columns]
    name_counts = Counter(map(normalize_column_name, all_names))
    for index, (join, prefix) in enumerate(zip(joins, prefixes, strict=True)):
        on = known_names[find_column_index(known_names, join.on, table.name)]
        names = [
            name if name_counts[normalize_column_name(name)] == 1 else f"{prefix}.{name}"
            for name in join.columns
        ]
        joins[index] = join._replace(on=on, table=join.table.rename_columns([on, *names]))
        known_names += names
    return joins


def evaluate_conditions(table: pa.Table, texts: Any, option_name: str) -> Flags:
    """Return the mask of the rows of an Arrow table that satisfy every condition in `texts`."""
    mask = np.ones(len(table), np.bool_)
    with EmbeddedEngine(1, MIN_MEMORY_BYTES) as engine:
        source = MemoryTable(engine, table, ReadOptions())
        for text in ensure_list(texts):
            predicate = compile_condition(source, text, option_name)
            mask &= predicate.evaluate(source.read_all(predicate.columns))
    return mask
