"""find_similar: the rows near a target."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_numpy
from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.strings import normalize_text
from dmspark.engine import ExecutionOptions
from dmspark.errors import InputError
from dmspark.learn.data.annotated_rows import AnnotatedRows
from dmspark.learn.data.column_selection import is_numeric_feature, resolve_columns
from dmspark.learn.data.column_statistics import NumericSummary, compute_statistics
from dmspark.learn.data.encoding import FeatureEncoder, read_encoded_rows, read_full_rows
from dmspark.learn.data.filtered_result import record_input
from dmspark.learn.data.weights import get_weights, sum_weights, take_weights
from dmspark.learn.evaluation.costs import format_class
from dmspark.learn.options import SCALE_HELP, validate_non_negative
from dmspark.learn.similarity.selection import build_distance_result, select_smallest
from dmspark.options import declare_option, expand_option_groups, validate_integer
from dmspark.results.stats import Stats
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import RowBatch, concatenate_batches
from dmspark.sources.tables import Table, open_table
from dmspark_kernels.arrays import Counts
from dmspark_kernels.learn.rows import FloatArray


@dataclass(frozen=True)
class SimilarityOptions:
    target: Mapping[str, Any] | None = declare_option("A column and its target value; repeatable.")
    tolerance: Mapping[str, float] | None = declare_option(
        "A column and its maximum distance from the target value; repeatable. Without k, the "
        "target's other columns must match exactly."
    )
    k: int | None = declare_option("Return this many nearest rows, and those tied with the last.")
    scale: Literal["none", "standard", "range"] = declare_option(SCALE_HELP, "none")
    categorical: Sequence[str] | None = declare_option(
        "Numeric columns whose values are category codes."
    )

    def __post_init__(self) -> None:
        validate_integer("k", self.k)
        if not isinstance(self.target, Mapping) or not self.target:
            raise InputError("target is required: pass columns and values, such as height=168")
        if not isinstance(self.tolerance or {}, Mapping):
            raise InputError("tolerance expects columns and distances, such as height=2")
        if not self.tolerance and self.k is None:
            raise InputError("tolerance or k is required, to define how near a row must be")


class TargetAxis(NamedTuple):
    """A column of the target. Two categories differ by 0 if they are equal, and otherwise by 1."""

    name: str
    value: float | str
    tolerance: float
    scale: float = 1.0


class NearestRows(NamedTuple):
    rows: RowBatch
    squared_distances: FloatArray
    weights: Counts
    #: The total weight of the rows from which `rows` were selected.
    scanned_row_count: int


@expand_option_groups(SimilarityOptions, ReadOptions, ExecutionOptions)
def find_similar(
    data: Any,
    options: SimilarityOptions,
    read_options: ReadOptions,
    execution_options: ExecutionOptions,
) -> AnnotatedRows:
    """Find the rows within tolerances of a target, or its k nearest by Euclidean distance.

    Args:
        data: A file, directory, glob or URI, or a pandas, Polars, Arrow or Spark table.

    Returns:
        The rows, nearest first, with a `distance` column.

    Example:
        >>> people = {"height": [160, 167, 171]}
        >>> rows = dm.find_similar(people, target={"height": 168}, tolerance={"height": 3})
        >>> rows.to_arrow()["height"].to_pylist()
        [167, 171]
    """
    start_time = time.perf_counter()
    with execution_options.create_engine(data) as engine:
        table = open_table(engine, data, read_options, list(options.target or {}))
        axes = _scale_axes(table, _build_axes(table, options), options.scale)
        encoder = FeatureEncoder(table, {axis.name: isinstance(axis.value, float) for axis in axes})
        select_nearest = partial(_select_nearest, encoder, axes, options.k)
        candidates = read_full_rows(table, encoder).map_batches(select_nearest)
        parts = candidates.map_partitions(partial(_merge_nearest, options.k)).collect()
    nearest = next(_merge_nearest(options.k, iter(parts)), None)
    if nearest is None:
        raise InputError(f"{table.name} has no rows")
    stats, dropped = Stats(engine=engine.name), nearest.rows.dropped
    record_input(stats, table, nearest.scanned_row_count, dropped, any(dropped.values()))
    distances = np.sqrt(nearest.squared_distances)
    result = build_distance_result(table, nearest.rows, distances, stats, farthest_first=False)
    if not len(result):
        stats.add_note("no row is within the tolerances; raise tolerance, or pass only k")
    stats.seconds = time.perf_counter() - start_time
    return result


def _parse_number(description: str, value: Any) -> float:
    try:
        if math.isfinite(number := float(value)):
            return number
    except TypeError, ValueError:
        pass
    raise InputError(f"{description} must be a number such as 2.5, not {value!r}")


def _build_axes(table: Table, options: SimilarityOptions) -> list[TargetAxis]:
    target, tolerances = (
        {table.resolve_column(name): value for name, value in (mapping or {}).items()}
        for mapping in (options.target, options.tolerance)
    )
    for name in tolerances.keys() - target.keys():
        raise InputError(f"tolerance names column {name}, but target has no value for it")
    categorical, axes = set(resolve_columns(table, options.categorical)), []
    for name, value in target.items():
        tolerance = math.inf if options.k else 0.0
        if name in tolerances:
            tolerance = _parse_number(f"the tolerance of {name}", tolerances[name])
            validate_non_negative(f"the tolerance of {name}", tolerance)
        if pa.types.is_temporal(table.get_type(name)):
            raise InputError(f"column {name} is temporal; convert it to numbers, such as days")
        has_range = 0 < tolerance < math.inf
        if name not in categorical and (has_range or is_numeric_feature(table, name)):
            axes.append(TargetAxis(name, _parse_number(f"the target of {name}", value), tolerance))
        else:
            text = normalize_text(format_class(value))
            axes.append(
                TargetAxis(name, text.lower() if table.options.ignore_case else text, tolerance)
            )
    return axes


def _scale_axes(table: Table, axes: list[TargetAxis], method: str) -> list[TargetAxis]:
    numeric_columns = {axis.name: True for axis in axes if isinstance(axis.value, float)}
    if method == "none" or not numeric_columns:
        return axes
    summaries = compute_statistics(read_encoded_rows(table, numeric_columns, None)).summaries
    scales = {
        name: summary.compute_scale(method)
        for name, summary in summaries.items()
        if isinstance(summary, NumericSummary)
    }
    return [axis._replace(scale=scales.get(axis.name, 1.0)) for axis in axes]


def _select_nearest(
    encoder: FeatureEncoder, axes: list[TargetAxis], k: int | None, rows: RowBatch
) -> NearestRows:
    batch = encoder.encode_rows(rows).batch
    squared_distances, is_within = np.zeros(len(batch)), np.ones(len(batch), np.bool_)
    for name, value, tolerance, scale in axes:
        if isinstance(value, str):
            column = dictionary_encode(batch[name])
            mismatches = [float(category != value) for category in column.values.to_pylist()]
            differences = column.map_to_numpy(np.array(mismatches), np.nan)
        else:
            differences = np.abs(to_numpy(batch[name]) - value)
            # As floats, 1.1 − 1.0 is slightly more than 0.1.
            tolerance += 4 * math.ulp(abs(value) + tolerance) if tolerance else 0
        is_within &= differences <= tolerance
        squared_distances += (differences / scale) ** 2
    incomplete = {"rows with no value in a target column": int(np.isnan(squared_distances).sum())}
    rows, weights = rows._replace(dropped={**rows.dropped, **incomplete}), get_weights(batch)
    indices = np.flatnonzero(is_within)
    indices = indices[
        select_smallest(squared_distances[indices], take_weights(weights, indices), k)
    ]
    return NearestRows(
        rows.take_rows(indices),
        squared_distances[indices],
        take_weights(weights, indices),
        sum_weights(weights, len(batch)),
    )


def _merge_nearest(k: int | None, parts: Iterator[NearestRows]) -> Iterator[NearestRows]:
    if buffered := list(parts):
        batches, distance_arrays, weight_arrays, row_counts = zip(*buffered, strict=True)
        squared_distances, weights = np.concatenate(distance_arrays), np.concatenate(weight_arrays)
        indices = select_smallest(squared_distances, weights, k)
        yield NearestRows(
            concatenate_batches(batches).take_rows(indices),
            squared_distances[indices],
            take_weights(weights, indices),
            sum(row_counts),
        )
