"""The interface of every table, whatever it is stored in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.labels import nullify_missing
from dmspark.columns.strings import normalize_text, to_string_scalar
from dmspark.engine import Dataset, Engine
from dmspark.engine.files import InputFile
from dmspark.errors import InputError
from dmspark.options import ensure_list
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import RowBatch, RowOrigin, coalesce_batches, get_batch_value_count
from dmspark.sources.tables.arrow_types import cast_column, normalize_type
from dmspark.sources.tables.column_names import ColumnIndex
from dmspark.sources.text.files import InputFiles
from dmspark.sources.values.missing import MissingFilter, create_missing_filter
from dmspark_kernels.arrays import Indices
lazy from dmspark.sources.values.column_types import ColumnType
lazy from dmspark.sources.values.conditions import Predicate, compile_condition
lazy from dmspark.sources.values.inference import get_declared_type, infer_text_type

SAMPLE_ROWS = 2000
#: The column that `count_distinct_rows` adds.
ROW_COUNT_COLUMN = "dmspark row count"


class ColumnPlan(NamedTuple):
    """How to turn stored column `source` into a column of a table's output."""

    source: str
    data_type: pa.DataType
    nullify_missing: MissingFilter


class Table(ABC):
    """An input with named columns. It stays on the driver, and its datasets do not refer to it.

    Columns are read as stored, so a label such as 007 stays text. `infer_type` gives the logical
    type, and the converters in `dmspark.sources.values` give typed values.
    """

    #: Whether the file format stores every value as text.
    is_text = False
    #: The file format, for a table in files.
    format: str | None = None
    files: InputFiles | None = None
    #: Whether the dialect suggests decimal commas, as semicolons between fields do.
    hints_decimal_comma = False
    #: The columns that are levels of a pandas index.
    index_columns: Sequence[str] = ()

    def __init__(
        self, engine: Engine, options: ReadOptions, name: str, names: list[str], origin: RowOrigin
    ) -> None:
        self.engine = engine
        self.options = options
        self.name = name
        self.origin = origin
        self._column_index = ColumnIndex(names, name)
        self._is_head_only = False
        self._stored_types: dict[str, pa.DataType] = {}
        self._column_types: dict[str, ColumnType] = {}

    @abstractmethod
    def _read_head(self, columns: list[str]) -> RowBatch:
        """Return the first rows of `columns`, as stored."""

    @abstractmethod
    def _scan_stored(self, columns: list[str]) -> Dataset[RowBatch]:
        """Return all rows of `columns`, as stored."""

    @abstractmethod
    def estimate_rows(self) -> int:
        """Return the row count, to within a small factor."""

    def restrict_to_head(self) -> None:
        """Make every scan, those of type inference included, read only the first rows."""
        self._is_head_only = True

    def _scan_rows(self, columns: list[str]) -> Dataset[RowBatch]:
        if self._is_head_only:
            return self.engine.parallelize([self._read_head(columns)])
        return self._scan_stored(columns)

    @property
    def names(self) -> list[str]:
        return self.known_names

    @property
    def known_names(self) -> list[str]:
        """The columns found so far. Unlike `names`, this never scans JSON for later keys."""
        return list(self._column_index.names)

    def has_column(self, name: object) -> bool:
        return name in self._column_index

    def resolve_column(self, name: object) -> str:
        """Return the column that `name` denotes, in any case and spacing."""
        return self._column_index.names[self._column_index.find_index(name)]

    def get_type(self, name: str) -> pa.DataType:
        """Return the Arrow type in which `read_rows` gives a column."""
        column = self.resolve_column(name)
        if column not in self._stored_types:
            self._stored_types[column] = normalize_type(self._get_stored_type(column))
        return self._stored_types[column]

    def _get_stored_type(self, column: str) -> pa.DataType:
        return self._read_head([column]).batch[column].type

    def get_declared_categories(self, name: str) -> tuple[str, ...]:
        """Return the categories of an ordered categorical column, or an empty tuple."""
        return ()

    def confirm_type(self, name: str) -> None:  # noqa: B027
        """Make `get_type` hold for every row, in a format whose first rows may not show it."""

    def infer_type(self, name: str) -> ColumnType:
        """Return a column's logical type, and record it in `options.inferred_types`."""
        column = self.resolve_column(name)
        if column not in self._column_types:
            self._column_types[column] = self._infer_type(column)
        return self._column_types[column]

    def _infer_type(self, column: str) -> ColumnType:
        if (stored_type := self.get_type(column)) != pa.string():
            return get_declared_type(stored_type, self.options)
        if categories := self.get_declared_categories(column):
            return ColumnType("ordered", categories=categories)
        head = self._read_head([column])
        # Matching `missing` by typed value needs the type, so here it matches only as text.
        nullify_text = partial(nullify_missing, missing=self.options.missing)
        prepare = partial(
            prepare_rows, {column: ColumnPlan(column, stored_type, nullify_text)}, True
        )

        def scan_values(function: Callable[[pa.Array], Any]) -> list[Any]:
            def apply_function(rows: RowBatch) -> tuple[list[int], Any]:
                values = dictionary_encode(prepare(rows).batch[column]).values
                return rows.positions[:1].tolist(), function(values)

            results = self._scan_rows([column]).map_batches(apply_function).collect()
            return [result for _, result in sorted(results, key=itemgetter(0))]

        column_type = infer_text_type(
            prepare(head).batch[column],
            None if self._is_head_complete(head) else scan_values,
            self.options,
            self.options.get_saved_type(column),
            self.hints_decimal_comma,
        )
        if column_type.kind != "string":
            self.options.save_type(column, column_type.to_json())
        return column_type

    def _is_head_complete(self, head: RowBatch) -> bool:
        """Return whether the result of `_read_head` has all rows."""
        if self.files is None:
            return len(head.positions) < SAMPLE_ROWS
        return False

    def normalize_literal(self, name: str, literal: str, is_ordering: bool) -> str:
        """Return a condition's literal in the form in which column `name` has its text."""
        return normalize_text(literal) if self.is_text else literal

    def get_used_joins(self) -> list[Any]:
        """Return the joined tables, reduced to the columns that have been read."""
        return []

    def find_list_columns(self) -> list[str]:
        return [name for name in self.names if pa.types.is_list(self.get_type(name))]

    def read_sample(self, columns: Sequence[str]) -> RowBatch:
        """Return the first rows, on the driver, before `where`, with text dictionary-encoded."""
        plans = self._plan_columns(columns)
        return prepare_rows(plans, True, self._read_head(_list_sources(plans)))

    def scan_unfiltered(self, columns: Sequence[str], coded: bool = True) -> Dataset[RowBatch]:
        """Return all rows, before `where`."""
        plans = self._plan_columns(columns)
        rows = self._scan_rows(_list_sources(plans)).map_batches(
            partial(prepare_rows, plans, coded)
        )
        min_bytes = 2 * get_batch_value_count(self.engine)
        return rows.map_partitions(partial(coalesce_batches, min_bytes=min_bytes))

    @cached_property
    def _predicates(self) -> list[Predicate]:
        return [compile_condition(self, text) for text in ensure_list(self.options.where)]

    def read_rows(self, columns: Sequence[str], coded: bool = False) -> Dataset[RowBatch]:
        """Return the rows that satisfy `where`, with `missing` values as null.

        The columns have the names in `columns`. With `coded`, text columns are dictionary-encoded,
        and no dictionary has a value twice.
        """
        if not (predicates := self._predicates):
            return self.scan_unfiltered(columns, coded)
        tested_columns = [name for predicate in predicates for name in predicate.columns]
        rows = self.scan_unfiltered([*columns, *tested_columns], coded)
        return rows.map_partitions(partial(_filter_rows, predicates, list(dict.fromkeys(columns))))

    def count_distinct_rows(self, columns: list[str]) -> RowBatch | None:
        """Return the distinct unfiltered rows with ROW_COUNT_COLUMN; None if a scan is faster."""
        if (rows := self._count_distinct_rows(columns)) is None:
            return None
        prepared = prepare_rows(self._plan_columns(columns), True, rows)
        return prepared.with_column(ROW_COUNT_COLUMN, rows.batch[ROW_COUNT_COLUMN])

    def _count_distinct_rows(self, columns: list[str]) -> RowBatch | None:
        return None

    def _plan_columns(self, columns: Sequence[str]) -> dict[str, ColumnPlan]:
        sources = {name: self.resolve_column(name) for name in columns}
        return {
            name: ColumnPlan(source, self.get_type(source), self._create_missing_filter(source))
            for name, source in sources.items()
        }

    def _create_missing_filter(self, column: str) -> MissingFilter:
        infer_type = partial(self.infer_type, column)
        return create_missing_filter(self.options, self.get_type(column), infer_type)


class FileTable(Table):
    """A table in files. Its key=value directories are additional text columns, the `partitions`."""

    files: InputFiles

    def __init__(
        self, files: InputFiles, options: ReadOptions, stored_names: list[str], unit: str
    ) -> None:
        self.files = files
        self.format = files.format
        keys = {key: None for file in files.listing.files for key in file.partitions}
        self.partitions = [key for key in keys if key not in stored_names]
        origin = files.origin._replace(unit=unit)
        super().__init__(files.engine, options, files.path, stored_names + self.partitions, origin)

    def _select_stored(self, columns: list[str]) -> list[str]:
        return [name for name in columns if name not in self.partitions]


def build_file_batch(
    file: InputFile,
    origin: RowOrigin,
    positions: Indices,
    stored: Mapping[str, pa.Array],
    columns: list[str],
) -> RowBatch:
    """Build rows of one file. A column that is not in `stored` is a partition value, or null."""
    arrays = dict(stored)
    for name in columns:
        if name not in stored:
            value = file.partitions.get(name)
            scalar = to_string_scalar(value) if value else pa.nulls(1, pa.string())[0]
            arrays[name] = pa.repeat(scalar, len(positions))
    origin = origin._replace(files={file.file_index: file.name})
    return RowBatch(None, positions, origin).with_columns(arrays)


def _list_sources(plans: Mapping[str, ColumnPlan]) -> list[str]:
    return list(dict.fromkeys(plan.source for plan in plans.values()))


def prepare_rows(plans: Mapping[str, ColumnPlan], is_encoded: bool, rows: RowBatch) -> RowBatch:
    columns = {}
    for name, plan in plans.items():
        column = rows.batch[plan.source]
        try:
            column = cast_column(column, plan.data_type, is_encoded)
        except pa.ArrowException as error:
            raise InputError(
                f"{rows.format_location(0)}: column {plan.source} has type {column.type}, and "
                f"type {plan.data_type} in the first rows"
            ) from error
        columns[name] = plan.nullify_missing(column)
    return rows.with_columns(columns)


def _filter_rows(
    predicates: list[Predicate], columns: list[str], batches: Iterator[RowBatch]
) -> Iterator[RowBatch]:
    for rows in batches:
        for predicate in predicates:
            rows = predicate.note_case_mismatches(rows)
            rows = rows.filter_rows(predicate.evaluate(rows), f"rows that fail {predicate.text}")
        yield rows._replace(batch=rows.batch.select(columns))
