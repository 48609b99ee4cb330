"""Unification of file schemas."""

import pyarrow as pa
import pytest

import dmspark as dm
from dmspark.engine.schemas import conform_batch, unify_schemas


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (pa.int32(), pa.int64(), pa.int64()),
        (pa.int32(), pa.float64(), pa.float64()),
        (pa.null(), pa.string(), pa.string()),
        (pa.dictionary(pa.int8(), pa.string()), pa.string(), pa.string()),
        (pa.list_(pa.int8()), pa.large_list(pa.int64()), pa.list_(pa.int64())),
    ],
)
def test_differing_types_are_promoted_in_either_order(first, second, expected):
    for a, b in [(first, second), (second, first)]:
        schemas = {"a": pa.schema({"x": a}), "b": pa.schema({"y": pa.bool_(), "x": b})}
        assert unify_schemas(schemas) == pa.schema({"x": expected, "y": pa.bool_()})


def test_conflicting_types_are_reported_with_both_files():
    schemas = {"a": pa.schema({"x": pa.date32()}), "b": pa.schema({"x": pa.float64()})}
    with pytest.raises(dm.InputError, match=r"column x has type date32.* in a and double in b"):
        unify_schemas(schemas)


def test_a_lossy_cast_is_refused():
    with pytest.raises(dm.InputError, match="a: column x cannot be converted from int64"):
        conform_batch(pa.record_batch({"x": [2**53 + 1]}), pa.schema({"x": pa.float64()}), "a")
