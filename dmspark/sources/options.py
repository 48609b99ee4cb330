"""The read options, which every job shares."""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.strings import to_string_array
from dmspark.errors import InputError
from dmspark.options import declare_option, ensure_list

DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class InferredTypes(dict[str, Mapping[str, Any]]):
    """`ColumnType.to_json` by column name. The tables of a job add what they infer.

    Copies of a `ReadOptions` made by `dataclasses.replace` share one instance.
    """


def lowercase_labels(labels: Iterable[Any]) -> list[str]:
    """Lowercase labels as `ignore_case` does. Arrow and Python differ for a few letters."""
    return pc.utf8_lower(to_string_array(map(str, labels))).to_pylist()


@dataclass(frozen=True)
class ReadOptions:
    """How to parse an input, which columns to add to it and which rows to use."""

    format: str | None = declare_option(
        "The file format, such as csv, parquet, jsonl, arff, xlsx, or baskets for one basket per "
        "line. Default: inferred from the extension and the first lines."
    )
    delimiter: str | None = declare_option(
        "The field delimiter: one character, tab or space. Default: inferred from the first lines."
    )
    header: bool | None = declare_option(
        "Whether a text file has a header line. Without one, the columns are named 1, 2, ... "
        "Default: a table has one, and a file with one basket per line has none."
    )
    encoding: str | None = declare_option(
        "The text encoding, such as cp1252 or utf-16. Default: UTF-8."
    )
    time_format: str | None = declare_option(
        "The format of dates and times, such as %d/%m/%Y %H:%M; for numbers, epoch, epoch_ms, "
        "epoch_us, epoch_ns or excel."
    )
    time_zone: str | None = declare_option(
        "The time zone of calendar levels and of times in conditions, such as Europe/Paris. "
        "Default: the column's own zone, or the local time as written."
    )
    decimal: str | None = declare_option(
        "The decimal mark, . or , for numbers that are ambiguous. Default: inferred."
    )
    sheet: str | None = declare_option(
        "The sheet of a workbook. Default: the only one with the required columns."
    )
    join: Mapping[Any, str] | Sequence[tuple[Any, str]] | None = declare_option(
        "A table to left-join and its key column, such as product.csv=product_id. Repeat it to "
        "join several tables, in order."
    )
    derive: Mapping[str, str] | None = declare_option(
        "A computed column, such as revenue=Quantity*UnitPrice (+ - * /, parentheses, constants)."
    )
    where: Sequence[str] | None = declare_option(
        "Use only the rows that satisfy a condition, such as Quantity>0 or k in (a, b). The "
        "operators are = != < <= > >=, in, not in, and, or. Repeat it to require several.",
        repeated=True,
    )
    weight: str | None = declare_option(
        "A column of non-negative integers: the multiplicity of each row or record."
    )
    missing: Sequence[str] | None = declare_option("Values that denote null, such as NA,?.")
    ignore_case: bool = declare_option("Convert labels to lower case.", False)
    inferred_types: Mapping[str, Mapping[str, Any]] | None = declare_option(
        "The column types that an earlier read inferred. They resolve an ambiguous decimal mark "
        "or date order. A saved result supplies its own.",
        command=False,
    )

    def __post_init__(self) -> None:
        if self.format is not None:
            object.__setattr__(self, "format", str(self.format).lower().lstrip("."))
        if self.delimiter is not None:
            object.__setattr__(self, "delimiter", _parse_delimiter(self.delimiter))
        if not isinstance(self.inferred_types, InferredTypes):
            object.__setattr__(self, "inferred_types", InferredTypes(self.inferred_types or {}))
        if self.decimal not in (None, ".", ","):
            raise InputError(f'decimal must be "." or ",", not {self.decimal!r}')
        if self.header not in (None, True, False):
            raise InputError(f"header must be True or False, not {self.header!r}")
        if not isinstance(self.derive, Mapping | None):
            raise InputError('derive must be a dict such as {"revenue": "Quantity*UnitPrice"}')
        _validate_encoding(self.encoding or "utf-8")
        if self.time_zone is not None:
            _validate_time_zone(self.time_zone)

    def normalize_label_case[Group](self, group: Group, *names: str) -> Group:
        """Return an option group with `ignore_case` applied to the labels in its `names` fields."""
        if not self.ignore_case:
            return group
        lowered = {name: lowercase_labels(ensure_list(getattr(group, name))) for name in names}
        return replace(group, **lowered)  # type: ignore[type-var]

    def get_saved_type(self, name: str) -> Mapping[str, Any]:
        """Return a column's entry in `inferred_types`, which is empty if there is none."""
        return (self.inferred_types or {}).get(name, {})

    def save_type(self, name: str, entry: Mapping[str, Any]) -> None:
        """Set a column's entry in `inferred_types`."""
        assert isinstance(self.inferred_types, InferredTypes)
        self.inferred_types[name] = entry


def _parse_delimiter(value: str) -> str:
    delimiter = DELIMITER_NAMES.get(value, value)
    if not isinstance(delimiter, str) or len(delimiter.encode()) != 1 or delimiter in '"\r\n':
        raise InputError(f"delimiter must be one ASCII character, tab or space, not {value!r}")
    return delimiter


def _validate_encoding(encoding: str) -> None:
    try:
        "".encode(codecs.lookup(encoding).name)
    except LookupError:
        raise InputError(
            f"unknown encoding={encoding!r}; expected a name such as utf-8, cp1252 or utf-16"
        ) from None


def _validate_time_zone(time_zone: str) -> None:
    try:
        pc.local_timestamp(pa.nulls(1, pa.timestamp("s", time_zone)))
    except pa.ArrowException, TypeError:
        raise InputError(
            f"unknown time_zone={time_zone!r}; expected a name such as Europe/Paris or UTC, or an "
            "offset such as +05:30"
        ) from None
