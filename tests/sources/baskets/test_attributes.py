"""Baskets from the columns of a table: attribute values, bins, hierarchies and matrices."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dmspark import InputError
from dmspark.sources.baskets import resolve_bins
from tests.sources.record_views import build_option_groups, count_baskets, to_multiset


def test_columns_give_values_and_the_names_of_true_indicators(write_input, engine_options):
    path = write_input("a.csv", "sex,pet,car,kids\nf,TRUE,1,0\nm,false,0.0,1\n?,true,,2\n")
    expected = [{"sex=f", "pet", "car", "kids=0"}, {"sex=m", "kids=1"}, {"pet", "kids=2"}]
    options = {"columns": "all", **engine_options}
    assert count_baskets(path, missing="?", **options) == to_multiset(expected)
    assert count_baskets(path, complete=True, **options) == to_multiset(expected[:2])


def test_a_column_is_an_indicator_only_if_all_rows_are_binary():
    actual = count_baskets({"n": [0, 1] * 2000 + [2]}, columns="all")
    assert set(actual) == {frozenset([f"n={value}"]) for value in range(3)}


def test_a_blank_value_gives_no_item():
    assert count_baskets({"k": ["a", ""]}, columns="all") == to_multiset([{"k=a"}, set()])


def test_pandas_intervals_are_values():
    frame = pd.DataFrame({"age": pd.cut([10, 50, np.nan], [0, 18, 99])})
    expected = [{"age=(0, 18]"}, {"age=(18, 99]"}, set()]
    assert count_baskets(frame, columns="all") == to_multiset(expected)


@pytest.mark.parametrize("options", [{"columns": "all"}, {"matrix": True}])
def test_one_hot_frames_may_be_sparse_and_their_index_is_not_an_item(options):
    frame = pd.DataFrame({"a": [True, False], "b": [True, True]}, pd.Index([7, 8], name="order"))
    sparse_frame = frame.astype(pd.SparseDtype(bool))
    assert count_baskets(sparse_frame, **options) == to_multiset(["ab", "b"])


@pytest.mark.parametrize(
    ("rule", "edges", "bin_counts"),
    [
        ("median", [4], {"..4": 3, "4..": 3}),
        ("frequency:3", [3, 5], {"..3": 2, "3..5": 2, "5..": 2}),
        ("width:2", [5.5], {"..5.5": 5, "5.5..": 1}),
        ("2,10", [2, 10], {"..2": 1, "2..10": 4, "10..": 1}),
    ],
)
def test_bins_split_at_their_edges(rule, edges, bin_counts):
    table, options = {"x": [10, 1, 2, 3, 4, 5]}, {"columns": "x", "bins": {"X": rule}}
    expected = {frozenset([f"x={name}"]): count for name, count in bin_counts.items()}
    assert count_baskets(table, **options) == expected
    execution_options, read_options, basket_options = build_option_groups("baskets", options)
    with execution_options.create_engine() as engine:
        assert resolve_bins(engine, table, read_options, basket_options).bins == {"x": edges}


@pytest.mark.parametrize("rule", ["4", 4, "3,2", "quartiles", "width:0"])
def test_an_invalid_bin_rule_is_rejected(rule):
    with pytest.raises(InputError, match="bins for x must be"):
        count_baskets({"x": [1]}, columns="x", bins={"x": rule})


def test_a_hierarchy_generalizes_values_and_distinguishes_equal_names():
    levels = {"x": ["milk", "brie"], "group": ["Dairy"] * 2, "family": ["Drink", "Food"]}
    actual = count_baskets({"x": ["milk", "brie", None]}, columns="x", hierarchy={"x": levels})
    assert actual == to_multiset([{"x=Dairy (Drink)"}, {"x=Dairy (Food)"}, set()])
    with pytest.raises(InputError, match='row 1: "tea" in column x is not in the hierarchy'):
        count_baskets({"x": ["tea"]}, columns="x", hierarchy={"x": levels})


@settings(max_examples=30)
@given(st.lists(st.sets(st.sampled_from("abc"))))
def test_negate_adds_an_item_to_each_basket_that_lacks_it(baskets):
    baskets = [*baskets, set("ab")]
    expected = [basket | {f"not {item}" for item in set("ab") - basket} for basket in baskets]
    assert count_baskets(baskets, negate=["a", "b"]) == to_multiset(expected)


def test_negating_an_unknown_item_is_rejected_with_the_nearest_label():
    with pytest.raises(InputError, match=r'no basket has the item "tae".*tea'):
        count_baskets([["tea"]], negate="tae")


@settings(max_examples=30)
@given(
    st.lists(st.tuples(*[st.sampled_from([0, 0.5, -2, None, np.nan])] * 3), min_size=1, max_size=9)
)
def test_matrix_rows_are_the_names_of_their_nonzero_columns(rows):
    expected = [[n for n, x in zip("abc", row, strict=True) if x in (0.5, -2)] for row in rows]
    frame = pd.DataFrame(rows, columns=list("abc"), dtype=float)
    assert count_baskets(frame, matrix=True) == to_multiset(expected)


def test_a_text_matrix_with_a_key_is_rejected_and_both_suggestions_work(
    write_input, engine_options
):
    path = write_input("a.csv", "order,a,b\nT1,2,no\nT2,0.0,yes\nT1,,x\n")
    options = {"matrix": True, **engine_options}
    with pytest.raises(InputError, match=r'line 2: "T1" in column order .* by, .* columns'):
        count_baskets(path, **options)
    assert count_baskets(path, by="order", **options) == to_multiset(["ab", "b"])
    assert count_baskets(path, columns=["a", "b"], **options) == to_multiset("abb")


def test_a_numeric_key_of_a_matrix_is_not_an_item():
    table = {"order": list(range(1, 21)), "a": [1, 0] * 10}
    with pytest.raises(InputError, match='set by="order"'):
        count_baskets(table, matrix=True)
    assert count_baskets(table, matrix=True, by="order") == to_multiset(["a", ""] * 10)


@pytest.mark.parametrize("dtype", [bool, int])
def test_a_numpy_indicator_matrix_needs_the_matrix_option(dtype):
    array = np.array([[1, 0, 1], [1, 0, 0]], dtype)
    with pytest.raises(InputError, match="set matrix"):
        count_baskets(array)
    assert count_baskets(array, matrix=True) == to_multiset(["02", "0"])
    assert count_baskets(array.tolist(), matrix=True) == to_multiset(["02", "0"])


def test_boolean_lists_are_items_only_if_they_can_be_sets():
    assert count_baskets([[False, True], [True]]) == to_multiset([{False, True}, {True}])
    with pytest.raises(InputError, match="set matrix"):
        count_baskets([[True, False, True]])
