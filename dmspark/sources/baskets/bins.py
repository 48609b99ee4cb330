"""Discretization of a numeric column into half-open ranges `low..high`."""

import itertools
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmspark.errors import InputError, LimitError
from dmspark.options import ensure_list
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table
from dmspark.sources.values.column_types import ColumnConverter
from dmspark.sources.values.number_formats import to_floats
from dmspark.sources.values.numbers import create_number_converter
from dmspark.sources.weights import get_row_weights, read_weighted_rows

MAX_BIN_COUNT = 10_000

#: Distinct numbers in ascending order, and the total weight of each.
type NumberCounts = tuple[np.ndarray, np.ndarray]


class BinRule(NamedTuple):
    """Edges that depend on the data: `method` is "width" or "frequency"."""

    method: str
    bin_count: int


def compute_bin_edges(
    table: Table, bins: Mapping[str, Any], required: list[str]
) -> dict[str, list[float]]:
    """Return each column's edges, from the rows that pass `where` and have all of `required`."""
    parsed = {name: _parse_bin_rule(name, rule) for name, rule in bins.items()}
    edges = {name: rule for name, rule in parsed.items() if isinstance(rule, list)}
    rules = {name: rule for name, rule in parsed.items() if isinstance(rule, BinRule)}
    if rules:
        converters = {name: create_number_converter(table, name) for name in rules}
        rows = read_weighted_rows(table, [*rules, *required], coded=True)
        partials = rows.map_partitions(
            partial(_count_numbers, converters, rules, required)
        ).collect()
        for name, rule in rules.items():
            edges[name] = _choose_edges(_merge_counts([counts[name] for counts in partials]), rule)
    return edges


def format_bin_names(edges: list[float]) -> list[str]:
    bounds = ["", *(np.format_float_positional(edge, trim="-") for edge in edges), ""]
    return [f"{low}..{high}" for low, high in itertools.pairwise(bounds)]


def _parse_bin_rule(name: str, rule: Any) -> BinRule | list[float]:
    if isinstance(rule, str):
        text = rule.strip().lower().replace("median", "frequency:2")
        if match := re.fullmatch(r"(?:equal[ _-]?)?(width|frequency)[: ]([1-9]\d*)", text):
            if int(match[2]) > MAX_BIN_COUNT:
                raise LimitError(f"bins for {name}: at most {MAX_BIN_COUNT:,} bins, not {match[2]}")
            return BinRule(match[1], int(match[2]))
    try:
        values = rule.split(",") if isinstance(rule, str) else ensure_list(rule)
        edges = [float(edge) for edge in values if edge != ""]
        # A scalar such as 4 is ambiguous between an edge and a bin count.
        is_scalar = len(values) == 1 and not isinstance(rule, list | tuple | np.ndarray)
        if not is_scalar and all(np.diff(edges) > 0) and not np.isnan(edges).any():
            return [edge for edge in edges if np.isfinite(edge)]
    except TypeError, ValueError:
        pass
    raise InputError(
        f"bins for {name} must be median, width:4, frequency:4, or ascending edges such as "
        f'18,40,65 (a single edge is "18," or [18]), not {rule}'
    )


def _count_numbers(
    converters: Mapping[str, ColumnConverter],
    rules: Mapping[str, BinRule],
    required: list[str],
    batches: Iterator[RowBatch],
) -> Iterator[dict[str, NumberCounts]]:
    counts: dict[str, list[NumberCounts]] = {name: [] for name in converters}
    for rows in batches:
        rows = rows.drop_nulls(required)
        weights = get_row_weights(rows)
        for name, convert in converters.items():
            numbers = to_floats(convert(rows))
            is_finite = np.isfinite(numbers)
            numbers = numbers[is_finite]
            if rules[name].method == "width" and len(numbers):
                counts[name].append((np.array([numbers.min(), numbers.max()]), np.ones(2)))
            elif weights is None:
                counts[name].append(np.unique(numbers, return_counts=True))
            else:
                counts[name].append(_merge_counts([(numbers, weights[is_finite])]))
    yield {name: _merge_counts(partials) for name, partials in counts.items()}


def _merge_counts(partials: list[NumberCounts]) -> NumberCounts:
    numbers, counts = np.concatenate([np.empty((2, 0)), *map(np.array, partials)], axis=1)
    numbers, indices = np.unique(numbers, return_inverse=True)
    return numbers, np.bincount(indices, counts, len(numbers)).astype(np.int64)


def _choose_edges(number_counts: NumberCounts, rule: BinRule) -> list[float]:
    numbers, counts = number_counts
    if len(numbers) < 2:
        return []
    steps = np.arange(1, rule.bin_count)
    if rule.method == "width":
        edges = numbers[0] + (numbers[-1] - numbers[0]) * steps / rule.bin_count
        return sorted({float(f"{edge:.12g}") for edge in edges})
    # The value of rank n * step / bin_count starts a bin; the minimum would leave the first empty.
    indices = np.searchsorted(np.cumsum(counts), counts.sum() * steps // rule.bin_count, "right")
    return numbers[np.unique(np.maximum(indices, 1))].tolist()
