"""The inferred type of a column, and the table interface that value conversion needs."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import pyarrow as pa

from dmspark.engine import Dataset
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import RowBatch

type ColumnKind = Literal[
    "integer",
    "decimal",
    "float",
    "boolean",
    "date",
    "timestamp",
    "time",
    "ordered",
    "string",
    "list",
    "other",
]
#: Returns one column of a batch as typed values. Raises InputError for a value that is invalid.
type ColumnConverter = Callable[[RowBatch], pa.Array]


class ColumnType(NamedTuple):
    """The logical type of a column and, for text, the format of its values.

    Attributes:
        kind: The logical type.
        is_numeric: Whether the values parse as numbers. Dates such as 20240131 do too.
        invalid_fraction: The fraction of the distinct sampled values that are not of `kind`.
        decimal_mark: "." or ",", or None if no value determines it.
        may_use_decimal_comma: Whether the file suggests decimal commas, as semicolons do.
        is_percentage: Whether the numbers end in %.
        time_format: The `time_format` option if it applies, or None for the built-in formats.
        day_first: Whether 01/02/2024 is 1 February, or None if no value determines it.
        has_ambiguous_dates: Whether a sampled date is valid in both orders.
        may_be_year_first: Whether dates such as 24-01-28 may start with the year.
        has_nanoseconds: Whether a sampled time has more than six fractional digits.
        categories: The values of an ordered column, in ascending order.
        mixed_currencies: The currency symbols of the sampled numbers, if there are several.
    """

    kind: ColumnKind
    is_numeric: bool = False
    invalid_fraction: float = 0.0
    decimal_mark: str | None = None
    may_use_decimal_comma: bool = False
    is_percentage: bool = False
    time_format: str | None = None
    day_first: bool | None = None
    has_ambiguous_dates: bool = False
    may_be_year_first: bool = False
    has_nanoseconds: bool = False
    categories: tuple[str, ...] = ()
    mixed_currencies: str | None = None

    @property
    def is_temporal(self) -> bool:
        return self.kind in ("date", "timestamp")

    def to_json(self) -> dict[str, Any]:
        """Return the entry for `ReadOptions.inferred_types`. Results store these keys."""
        entry = {"kind": self.kind, "decimal_mark": self.decimal_mark, "day_first": self.day_first}
        entry["mixed_currencies"] = self.mixed_currencies
        return {key: value for key, value in entry.items() if value is not None}


class ColumnSource(Protocol):
    """The part of `Table` that converters and conditions use. `Table` documents the members."""

    name: str
    options: ReadOptions
    is_text: bool

    def has_column(self, name: object) -> bool: ...

    def resolve_column(self, name: object) -> str: ...

    def get_type(self, name: str) -> pa.DataType: ...

    def confirm_type(self, name: str) -> None: ...

    def infer_type(self, name: str) -> ColumnType: ...

    def normalize_literal(self, name: str, literal: str, is_ordering: bool) -> str: ...

    def read_sample(self, columns: Sequence[str]) -> RowBatch: ...

    def scan_unfiltered(self, columns: Sequence[str], coded: bool = True) -> Dataset[RowBatch]: ...
