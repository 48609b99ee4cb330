import pyarrow as pa
import pytest

from dmspark import InputError
from dmspark.engine import ExecutionOptions
from dmspark.sources.hierarchy import read_hierarchy


def build_hierarchy(source):
    with ExecutionOptions().create_engine() as engine:
        return read_hierarchy(engine, source)


def test_a_member_is_its_full_path():
    levels = {
        "item": ["milk", "cheese", "butter", "milk"],
        "department": ["Dairy"] * 4,
        "family": ["Drink", "Food", "Food", "Drink"],
    }
    hierarchy = build_hierarchy(levels)
    assert hierarchy.get_member_codes(1).tolist() == [0, 1, 1]
    assert hierarchy.find_rows(pa.array(["butter", "tea", None])).tolist() == [2, -1, -1]


def test_values_match_by_type():
    hierarchy = build_hierarchy({"x": ["2.50", "4006381333931"], "group": ["a", "b"]})
    assert hierarchy.find_rows(pa.array([4006381333931.0, 2.5])).tolist() == [1, 0]


def test_a_range_includes_only_its_low_bound():
    hierarchy = build_hierarchy({"x": ["3.5..", "..-2", "-2..3"], "band": ["high", "low", "mid"]})
    assert hierarchy.find_rows(pa.array([-9, -2, 3, 3.5, None])).tolist() == [1, 2, -1, 0, -1]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["a", "a"], "two different paths"),
        (["0..2", "1..3"], "overlaps"),
        (["2..1", "3.."], "low to high"),
    ],
)
def test_a_contradictory_hierarchy_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        build_hierarchy({"x": values, "group": ["one", "other"]})
