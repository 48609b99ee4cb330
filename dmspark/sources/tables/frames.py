"""Tables that a program passes in: frames, Arrow data, Python collections and Spark DataFrames."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import combine_chunks, to_numpy
from dmspark.columns.dictionary import get_value_type
from dmspark.engine import Dataset, Engine
from dmspark.errors import InputError
from dmspark.options import ensure_list
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import RowBatch, RowOrigin, build_record_batch, get_batch_value_count
from dmspark.sources.tables.arrow_types import count_values, get_ordered_categories, normalize_type
from dmspark.sources.tables.table import ROW_COUNT_COLUMN, SAMPLE_ROWS, Table, prepare_rows
lazy from dmspark.engine.spark.frames import SparkFrameReader
lazy from dmspark.sources.values.condition_syntax import parse_condition_text

#: Fewer values than this do not justify a second thread.
MIN_BATCH_VALUES = 1 << 15
#: Spark counts up to this many distinct rows itself, and sends them to the driver.
MAX_DISTINCT_ROWS = 1 << 20
#: The name of the only column of a list or a series.
ITEMS_COLUMN = "items"


@runtime_checkable
class ArrowStream(Protocol):
    """The Arrow PyCapsule interface, which Arrow, Polars, DuckDB and others implement."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class FrameColumns(NamedTuple):
    """The columns of an in-memory input, each still in the form of its library."""

    row_count: int
    columns: list[tuple[str, Any]]
    index_columns: Sequence[str] = ()


class MemoryTable(Table):
    """An in-memory input. A column is converted to Arrow when it is first used."""

    def __init__(self, engine: Engine, data: Any, options: ReadOptions) -> None:
        self._row_count, columns, self.index_columns = _extract_columns(data)
        self._sources = dict(columns)
        self._arrays: dict[str, pa.ChunkedArray] = {}
        super().__init__(engine, options, "the table", [name for name, _ in columns], RowOrigin())

    def _get_array(self, name: str) -> pa.ChunkedArray:
        if name not in self._arrays:
            array = _convert_column(name, self._sources[name])
            self._arrays[name] = pa.chunked_array([array]) if isinstance(array, pa.Array) else array
        return self._arrays[name]

    def _slice_rows(self, columns: list[str], start: int, size: int) -> RowBatch:
        positions = np.arange(start + 1, min(start + size, self._row_count) + 1)
        arrays = {
            name: combine_chunks(self._get_array(name).slice(start, size)) for name in columns
        }
        for name, array in arrays.items():
            # A slice is pickled with all of its parent, and a cast of it pays for its offset.
            needs_cast = normalize_type(array.type) != get_value_type(array.type)
            if needs_cast or not self.engine.shares_driver_memory:
                arrays[name] = pa.concat_arrays([array])
        return RowBatch(build_record_batch(arrays, len(positions)), positions, self.origin)

    def _get_stored_type(self, column: str) -> pa.DataType:
        return self._get_array(column).type

    def get_declared_categories(self, name: str) -> tuple[str, ...]:
        return get_ordered_categories(self._get_array(self.resolve_column(name)))

    def _read_head(self, columns: list[str]) -> RowBatch:
        return self._slice_rows(columns, 0, SAMPLE_ROWS)

    def _scan_stored(self, columns: list[str]) -> Dataset[RowBatch]:
        value_count = max(
            sum(count_values(self._get_array(name)) for name in columns), self._row_count
        )
        workers = min(self.engine.workers, value_count // MIN_BATCH_VALUES + 1)
        batch_count = workers * -(-value_count // (workers * get_batch_value_count(self.engine)))
        size = -(-self._row_count // max(batch_count, 1)) or 1
        starts = range(0, self._row_count, size)
        slice_rows = partial(self._slice_rows, columns, size=size)
        if self.engine.shares_driver_memory:
            return self.engine.parallelize(starts).map_batches(slice_rows)
        return self.engine.parallelize([slice_rows(start) for start in starts or [0]])

    def read_all(self, columns: list[str]) -> RowBatch:
        """Return all rows as one batch, before `where`."""
        rows = self._slice_rows(columns, 0, self._row_count)
        return prepare_rows(self._plan_columns(columns), False, rows)

    def estimate_rows(self) -> int:
        return self._row_count


class SparkTable(Table):
    """A DataFrame, or table:db.name. Rows are numbered as by monotonically_increasing_id."""

    def __init__(
        self, engine: Engine, data: Any, options: ReadOptions, expect: Sequence[str] = ()
    ) -> None:
        self._reader = SparkFrameReader(engine, data)
        self._head: pa.Table | None = None
        self._head_columns = [*expect, *ensure_list(options.weight)]
        for text in ensure_list(options.where):
            self._head_columns += [term.column for term in chain(*parse_condition_text(text))]
        name = data if isinstance(data, str) else "the DataFrame"
        super().__init__(engine, options, name, self._reader.column_names, RowOrigin())

    def _get_stored_type(self, column: str) -> pa.DataType:
        return self._reader.get_column_type(column)

    def normalize_literal(self, name: str, literal: str, is_ordering: bool) -> str:
        return self._reader.normalize_literal(name, literal, is_ordering)

    def _read_head(self, columns: list[str]) -> RowBatch:
        # Each read is a Spark job, so it includes the columns that later calls are likely to need.
        if self._head is None or not set(columns) <= set(self._head.column_names):
            self._head_columns += columns
            names = map(self.resolve_column, filter(self.has_column, self._head_columns))
            self._head = self._reader.read_head(list(dict.fromkeys(names)), SAMPLE_ROWS)
        head = self._head
        batch = build_record_batch(
            {name: combine_chunks(head[name]) for name in columns}, len(head)
        )
        return RowBatch(batch, np.arange(1, len(head) + 1), self.origin)

    def _scan_stored(self, columns: list[str]) -> Dataset[RowBatch]:
        return self._reader.scan_columns(columns).map_batches(
            lambda numbered: RowBatch(numbered[1], numbered[0] + 1, RowOrigin())
        )

    def _count_distinct_rows(self, columns: list[str]) -> RowBatch | None:
        """Let Spark count few combinations, which is faster than sending all rows to Python."""
        head = self._read_head(columns).batch
        combination_count = math.prod(len(column.unique()) for column in head.columns)
        if len(head) < SAMPLE_ROWS or combination_count >= MAX_DISTINCT_ROWS:
            return None
        distinct_rows = self._reader.count_distinct_rows(columns, MAX_DISTINCT_ROWS)
        if len(distinct_rows) >= MAX_DISTINCT_ROWS:
            return None
        *arrays, first_rows, counts = map(combine_chunks, distinct_rows.columns)
        named = dict(zip([*columns, ROW_COUNT_COLUMN], [*arrays, counts], strict=True))
        return RowBatch(
            build_record_batch(named, len(counts)), to_numpy(first_rows) + 1, self.origin
        )

    @cached_property
    def _row_count(self) -> int:
        if self._head is not None and len(self._head) < SAMPLE_ROWS:
            return len(self._head)
        return self._reader.estimate_rows()

    def estimate_rows(self) -> int:
        return self._row_count


def _is_instance(value: Any, module_name: str, class_name: str) -> bool:
    """Test for a class of an optional library, without importing the library."""
    return isinstance(value, getattr(sys.modules.get(module_name), class_name, ()))


def _extract_columns(data: Any) -> FrameColumns:
    if _is_instance(data, "polars", "LazyFrame"):
        data = data.collect()
    # The Arrow export of pandas converts every column, and fails on one of mixed types.
    if _is_instance(data, "pandas", "DataFrame"):
        levels = [name for name in data.index.names if name and name not in data.columns]
        data = data.reset_index(levels) if levels else data
        columns = [(str(name), column) for name, column in data.items()]
        return FrameColumns(len(data), columns, list(map(str, levels)))
    if _is_instance(data, "pandas", "Series") or isinstance(data, pa.Array | pa.ChunkedArray):
        return FrameColumns(len(data), [(ITEMS_COLUMN, data)])
    if isinstance(data, ArrowStream):
        stream = pa.chunked_array(data)
        if not pa.types.is_struct(stream.type) or _is_instance(data, "polars", "Series"):
            return FrameColumns(len(stream), [(ITEMS_COLUMN, stream)])
        return FrameColumns(
            len(stream), list(zip(stream.type.names, stream.flatten(), strict=True))
        )
    if isinstance(data, Mapping):
        lengths = {len(column) if hasattr(column, "__len__") else -1 for column in data.values()}
        if len(lengths) != 1 or -1 in lengths:
            raise InputError("a dict must map column names to columns of equal length")
        return FrameColumns(lengths.pop(), [(str(name), column) for name, column in data.items()])
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return _extract_matrix_columns(data)
    if not isinstance(data, Iterable) or isinstance(data, bytes):
        raise InputError(f"data must be a path, a table or a list, not {type(data).__name__}")
    records = data if isinstance(data, list) else list(data)
    if records and isinstance(records[0], Mapping):
        if not all(isinstance(row, Mapping) for row in records):
            raise InputError("a list that starts with a dict must contain only dicts")
        names = dict.fromkeys(name for row in records for name in row)
        return _extract_columns({name: [row.get(name) for row in records] for name in names})
    return FrameColumns(len(records), [(ITEMS_COLUMN, records)])


def _extract_matrix_columns(matrix: np.ndarray) -> FrameColumns:
    return FrameColumns(
        len(matrix), [(str(index), column) for index, column in enumerate(matrix.T)]
    )


def _convert_column(name: str, column: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if _is_instance(column, "pandas", "Series"):
        column = _simplify_pandas_column(column)
    elif isinstance(column, ArrowStream):
        return pa.chunked_array(column)
    try:
        try:
            return pa.array(column, from_pandas=True)
        except pa.ArrowException, TypeError:
            return pa.array([_convert_to_lists(value) for value in column], from_pandas=True)
        except OverflowError:
            return pa.array(column, pa.uint64(), from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"the values in {name} must have one type, such as all text or all integers: {error}"
        ) from error


def _simplify_pandas_column(column: Any) -> Any:
    if _is_instance(column.dtype, "pandas", "SparseDtype"):
        column = column.sparse.to_dense()
    # Intervals, as from pandas.cut, and periods would become types that Arrow cannot compute on.
    value_type = column.cat.categories.dtype if column.dtype == "category" else column.dtype
    if str(value_type).startswith(("interval", "period")):
        return column.astype("category").cat.rename_categories(str)
    return column


def _convert_to_lists(value: Any) -> Any:
    """Convert collections that Arrow does not know, such as frozen sets, to lists."""
    is_collection = isinstance(value, Set | list | tuple | range | np.ndarray | ArrowStream)
    if is_collection or _is_instance(value, "pandas.api.extensions", "ExtensionArray"):
        return [_convert_to_lists(element) for element in value]
    return value
