"""Aggregate functions: the state that each one requires, and how its value is finalized."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.olap.measures.numeric import to_zero_filled_floats
from dmspark.olap.measures.states import (
    AggregateState,
    CountState,
    ExtremeState,
    MomentState,
    SumState,
)
from dmspark.olap.measures.value_counts import ValueCountState
from dmspark_kernels.arrays import Counts


def _count_nulls(column: pa.Array, _: int) -> CountState:
    if not column.null_count:
        return CountState.create_zeros()
    return CountState(to_numpy(column.is_null()).astype(np.int64))


def _sum_float_bits(column: pa.Array, _: int) -> CountState:
    return CountState(to_zero_filled_floats(column).view(np.int64))


#: Factories of single-row cells from a column and a limit. The keys are stored in saved cubes.
STATE_FACTORIES: dict[str, Callable[[pa.Array, int], AggregateState]] = {
    "nulls": _count_nulls,
    # A float sum depends on the order of addition, so a load's fingerprint uses these checksums.
    "sum check": lambda column, limit: (
        _sum_float_bits(column, limit)
        if pa.types.is_floating(column.type)
        else CountState.create_zeros()
    ),
    "moments check": _sum_float_bits,
    "sum": lambda column, _: SumState.from_column(column),
    "min": lambda column, _: ExtremeState(column, is_maximum=False),
    "max": lambda column, _: ExtremeState(column, is_maximum=True),
    "moments": lambda column, _: MomentState.from_column(column),
    "values": lambda column, _: ValueCountState.from_column(column),
    "top": lambda column, limit: ValueCountState.from_column(column, limit, descending=True),
    "bottom": ValueCountState.from_column,
}


class AggregateFunction(NamedTuple):
    """A function that a measure can apply."""

    #: A key of STATE_FACTORIES.
    state_kind: str
    #: How the argument is read; None for the column's inferred type.
    value_form: str | None
    #: Called with the state, each cell's count of non-null values, and the measure's parameter.
    finalize: Callable[[Any, Counts, Any], pa.Array]
    #: Empty if the function has no second argument.
    example_parameter: str = ""


def _finalize_sum(state: SumState, value_counts: Counts, _: None) -> pa.Array:
    sums = state.to_arrow()
    if value_counts.all():
        return sums
    return sums.take(to_nullable_arrow(np.arange(len(sums)), value_counts > 0))


def _finalize_mean(state: SumState, value_counts: Counts, _: None) -> pa.Array:
    means = to_zero_filled_floats(state.to_arrow()) / np.maximum(value_counts, 1)
    return to_nullable_arrow(means, value_counts > 0)


def _finalize_quantile(
    state: ValueCountState, value_counts: Counts, fraction: float | None
) -> pa.Array:
    quantiles = state.compute_quantiles(0.5 if fraction is None else fraction, value_counts)
    return to_nullable_arrow(quantiles, value_counts > 0)


def _define_dispersion(ddof: int, exponent: float) -> AggregateFunction:
    def finalize_dispersion(state: MomentState, value_counts: Counts, _: None) -> pa.Array:
        variances = state.moments[:, 2] / np.maximum(value_counts - ddof, 1)
        return to_nullable_arrow(variances**exponent, value_counts > ddof)

    return AggregateFunction("moments", "number", finalize_dispersion)


AGGREGATE_FUNCTIONS = {
    "count": AggregateFunction("nulls", "label", lambda _, counts, __: to_arrow(counts)),
    "sum": AggregateFunction("sum", "number", _finalize_sum),
    "min": AggregateFunction("min", None, lambda state, *_: state.values),
    "max": AggregateFunction("max", None, lambda state, *_: state.values),
    "mean": AggregateFunction("sum", "number", _finalize_mean),
    "variance": _define_dispersion(ddof=1, exponent=1),
    "stddev": _define_dispersion(ddof=1, exponent=0.5),
    "var_pop": _define_dispersion(ddof=0, exponent=1),
    "stddev_pop": _define_dispersion(ddof=0, exponent=0.5),
    "top": AggregateFunction("top", None, lambda state, *_: state.to_lists(), "3"),
    "bottom": AggregateFunction("bottom", None, lambda state, *_: state.to_lists(), "3"),
    "median": AggregateFunction("values", "number", _finalize_quantile),
    "quantile": AggregateFunction("values", "number", _finalize_quantile, "0.9"),
    "mode": AggregateFunction("values", None, lambda state, *_: state.compute_modes()),
    "count_distinct": AggregateFunction(
        "values", "label", lambda state, *_: to_arrow(state.count_distinct())
    ),
}
FUNCTION_SYNONYMS = {
    "avg": "mean",
    "average": "mean",
    "var": "variance",
    "var_samp": "variance",
    "std": "stddev",
    "stdev": "stddev",
    "stddev_samp": "stddev",
    "top_n": "top",
    "bottom_n": "bottom",
}
