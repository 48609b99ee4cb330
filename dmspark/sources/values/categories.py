"""Ordered categories: those that a frame declares, and the names of months and weekdays."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.strings import is_string_type
from dmspark.sources.rows import RowBatch
from dmspark.sources.values.column_types import ColumnConverter, ColumnSource
from dmspark.sources.values.time_formats import MONTH_NAMES
from dmspark_kernels.arrays import Codes

WEEKDAY_NAMES = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
MIN_ABBREVIATION_LENGTH = 3
#: Allows for every name in several abbreviations and cases.
MAX_CALENDAR_NAMES = 100


def rank_calendar_names(values: pa.Array) -> Codes | None:
    """Return each value's index in the year or week, or None unless all are such names.

    The week starts on Monday. A null has rank -1.
    """
    column = dictionary_encode(values)
    if not is_string_type(column.values.type) or not 0 < len(column.values) <= MAX_CALENDAR_NAMES:
        return None
    labels = column.values.to_pylist()
    calendar = _find_calendar(labels)
    return column.map_to_numpy(_rank_names(calendar, labels), -1) if calendar else None


def infer_calendar_categories(values: pa.Array) -> tuple[str, ...]:
    """Return all month or weekday names in the style of the distinct `values`, if they are such."""
    labels = values.to_pylist() if 0 < len(values) <= MAX_CALENDAR_NAMES else []
    if not labels or not (calendar := _find_calendar(labels)):
        return ()
    is_abbreviated = any(label.lower() not in calendar for label in labels)
    apply_case = (
        str.upper if labels[0].isupper() else str.lower if labels[0].islower() else str.title
    )
    names = [name[:MIN_ABBREVIATION_LENGTH] if is_abbreviated else name for name in calendar]
    observed = dict(zip(_rank_names(calendar, labels).tolist(), labels, strict=True))
    return tuple(observed.get(rank, apply_case(name)) for rank, name in enumerate(names))


def rank_categories(categories: Sequence[str], labels: Sequence[str]) -> Codes:
    """Return each label's index in `categories`, or -1. Calendar names match in any style."""
    ranks = {category: rank for rank, category in enumerate(categories)}
    if calendar := _find_calendar(categories):
        calendar_ranks = _rank_names(calendar, categories).tolist()
        by_calendar_rank = dict(zip(calendar_ranks, range(len(categories)), strict=True))
        for label, calendar_rank in zip(
            labels, _rank_names(calendar, labels).tolist(), strict=True
        ):
            ranks.setdefault(label, by_calendar_rank.get(calendar_rank, -1))
    return np.array([ranks.get(label, -1) for label in labels], np.int32)


def create_rank_converter(table: ColumnSource, name: str) -> ColumnConverter:
    """Return a converter from an ordered column to indices into its categories."""
    categories = table.infer_type(name).categories
    problem = f"is not one of {', '.join(categories[:12])}; if it denotes null, add it to missing"

    def convert_ranks(rows: RowBatch) -> pa.Array:
        column = dictionary_encode(rows.batch[name])
        ranks = rank_categories(categories, column.values.to_pylist())
        rows.reject_invalid(name, column.map_to_numpy(ranks < 0, False), problem)
        return column.map_to_arrow(to_arrow(ranks))

    return convert_ranks


def _find_calendar(labels: Sequence[str]) -> list[str] | None:
    for calendar in (MONTH_NAMES, WEEKDAY_NAMES):
        if all(_rank_name(calendar, label) >= 0 for label in labels):
            return calendar
    return None


def _rank_names(calendar: list[str], labels: Iterable[str]) -> Codes:
    return np.array([_rank_name(calendar, label) for label in labels], np.int32)


def _rank_name(calendar: list[str], label: str) -> int:
    prefix = label.lower().removesuffix(".")
    if len(prefix) < MIN_ABBREVIATION_LENGTH:
        return -1
    return next((rank for rank, name in enumerate(calendar) if name.startswith(prefix)), -1)
