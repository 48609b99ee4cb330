"""Baskets from list columns, lists as text, and one row per item."""

import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dmspark import InputError
from tests.sources.record_views import (
    count_baskets,
    count_dropped,
    list_records,
    read_batches,
    to_multiset,
)

ORDER_ROWS = {"by": "order", "item": "item"}


@settings(max_examples=50)
@given(st.lists(st.none() | st.lists(st.none() | st.integers(0, 5)), min_size=1), st.integers(0, 3))
def test_list_columns_drop_null_baskets_and_retain_empty_ones(baskets, start):
    column = pa.array([[9]] * start + baskets, pa.large_list(pa.int16()))[start:]
    expected = [set(basket) - {None, 3} for basket in baskets if basket is not None]
    assert count_baskets(pa.table({"items": column}), missing=[3, "NA"]) == to_multiset(expected)


def test_integer_lists_are_batched_without_copying():
    items = pa.array(np.arange(1_000_000))
    table = pa.table({"items": pa.ListArray.from_arrays(np.arange(0, 1_000_001, 10), items)})
    batches = read_batches("baskets", table, workers=2)
    addresses = sorted(batch.labels.buffers()[1].address for batch in batches)
    assert addresses == [items.buffers()[1].address + offset for offset in (0, 4_000_000)]


def test_python_collections_are_baskets(engine_options):
    baskets = [{"a"}, frozenset("ab"), ("c",)]
    assert count_baskets(baskets, **engine_options) == to_multiset(baskets)
    with pytest.raises(InputError, match="one type"):
        count_baskets([["a", 1]], **engine_options)


def test_a_series_of_arrays_is_a_list_column():
    frame = pd.DataFrame({"order": [1, 1, 2], "item": ["a", "b", "a"]})
    assert count_baskets(frame.groupby("order")["item"].unique()) == to_multiset(["ab", "a"])


def test_blank_strings_are_not_items_unless_missing_is_empty():
    assert count_baskets([["a", ""], [" "]]) == to_multiset(["a", ""])
    assert count_baskets({"order": [1, 1], "item": ["a", ""]}, **ORDER_ROWS) == to_multiset("a")
    assert count_baskets([["a", ""]], missing=[]) == to_multiset([{"a", ""}])


@pytest.mark.parametrize("by", [None, "order"])
@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ('["a b", "c,d", null]', {"a b", "c,d"}),
        ("['a b', \"it's\", None]", {"a b", "it's"}),
        ("['a b' 'c'\n 'd']", {"a b", "c", "d"}),
        ("[np.str_('a'), np.str_('b (c)')]", {"a", "b (c)"}),
        ("[ 1 20  3]", {"1", "20", "3"}),
        ("[a b, it's]", {"a b", "it's"}),
        ('{a,"b \\"c\\"",NULL}', {"a", 'b "c"'}),
        ("frozenset({'a', 'b'})", {"a", "b"}),
        ("('a',)", {"a"}),
        ('c("a", "b")', {"a", "b"}),
        ("[]", set()),
    ],
)
def test_list_literals_are_parsed(field, expected, by):
    table = {"order": [1], "item": [field]}
    assert count_baskets(table, by=by, item="item") == to_multiset([expected])


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("[1 2 ... 8 9]", "abbreviated"),
        ("['a' ... 'z']", "abbreviated"),
        ('[["a"], ["b"]]', "nested"),
    ],
)
def test_list_literals_that_are_not_baskets_are_rejected(field, message):
    with pytest.raises(InputError, match=message):
        count_baskets({"item": [field]}, item="item")


@pytest.mark.parametrize("separator", [", ", "|", ";"])
def test_the_separator_is_inferred_without_by(separator):
    table = {"item": [f"a{separator}b", "b", f"c{separator}b"]}
    assert count_baskets(table, item="item") == to_multiset(["ab", "b", "cb"])


@pytest.mark.parametrize("separator", [",", "|", ";"])
def test_separated_fields_with_by_are_rejected_and_both_suggestions_work(separator, engine_options):
    fields = [f"a{separator}b", "a", f"b{separator}c", "c"]
    table, options = {"order": [1, 2, 3, 3], "item": fields}, ORDER_ROWS | engine_options
    with pytest.raises(InputError, match="item_separator"):
        count_baskets(table, **options)
    assert count_baskets(table, **options, item_separator=separator) == to_multiset(
        ["ab", "a", "bc"]
    )
    unsplit = to_multiset([fields[:1], fields[1:2], fields[2:]])
    assert count_baskets(table, **options, item_separator="") == unsplit


@pytest.mark.parametrize(
    "items",
    [
        ["Shirt, red", "Shirt, blue", "Hat, red", "Hat, blue"],
        ["Tea", "Tea, large", "Coffee", "Coffee, large"],
        ["[deleted]", "[removed]"],
        ["(0, 18]", "(18, 99]"],
    ],
)
def test_punctuation_in_item_names_is_not_a_list(items):
    table = {"order": [1] * len(items), "item": items}
    assert count_baskets(table, **ORDER_ROWS) == to_multiset([items])


def test_one_row_per_key_suggests_lists_only_if_their_parts_recur():
    names = ["a, b", "c"]
    assert count_baskets({"order": [1, 2], "item": names}, **ORDER_ROWS) == to_multiset(zip(names))
    with pytest.raises(InputError, match="item_separator"):
        count_baskets({"order": [1, 2], "item": ["a,b", "a,b,c"]}, **ORDER_ROWS)


def test_single_values_without_by_are_rejected_and_item_separator_works():
    table = {"item": ["a", "b > c", "d"]}
    with pytest.raises(InputError, match=r"set by.*item_separator"):
        count_baskets(table, item="item")
    assert count_baskets(table, item_separator=">") == to_multiset(["a", "bc", "d"])
    assert count_baskets(table, item_separator="") == to_multiset(["a", {"b > c"}, "d"])


def test_duplicate_rows_of_a_hot_key_are_removed_before_the_shuffle():
    numbers = np.arange(400_000)
    items = pa.array(numbers % 7, mask=numbers % 7 == 6)
    table = {"order": np.where(numbers % 100, -1, numbers), "item": items}
    options = ORDER_ROWS | {"memory": "8MB"}
    assert sum(len(batch.labels) for batch in read_batches("baskets", table, **options)) < 5000
    other_baskets = [{number % 7} - {6} for number in range(0, 400_000, 100)]
    assert count_baskets(table, **options) == to_multiset([range(6), *other_baskets])


def test_keys_are_the_by_values():
    table = {"order": ["u", "v", "u"], "item": [1, None, 2]}
    records = list_records("baskets", table, **ORDER_ROWS)
    assert [(key, set(items)) for key, items, *_ in records] == [(("u",), {1, 2}), (("v",), {None})]


def test_uuid_keys_identify_baskets():
    keys = pa.array([uuid.UUID(int=number).bytes for number in (5, 6, 5)], pa.uuid())
    table = pa.table({"order": keys, "item": list("abc")})
    assert count_baskets(table, **ORDER_ROWS) == to_multiset(["ac", "b"])


@pytest.mark.parametrize("marker", ["NaN", "#N/A", "NULL", "\\N", "NA", "None"])
def test_a_null_marker_in_a_key_does_not_form_a_basket(write_input, marker):
    path = write_input("a.csv", f"order,item\n1,a\n{marker},b\n1,c\n{marker},d\n")
    assert count_baskets(path, **ORDER_ROWS) == to_multiset(["ac"])
    assert count_dropped("baskets", path, **ORDER_ROWS).total() == 2
    assert count_baskets(path, **ORDER_ROWS, missing=[]) == to_multiset(["ac", "bd"])


def test_every_row_with_a_frequent_null_marker_is_counted():
    table = {"order": ["1"] + ["NaN"] * 5000, "item": ["a"] * 5001}
    assert count_dropped("baskets", table, **ORDER_ROWS).total() == 5000


def test_na_among_country_codes_is_a_key_with_a_note():
    table = {"order": ["DE", "NA", "NA", ""], "item": list("abcd")}
    assert count_baskets(table, **ORDER_ROWS) == to_multiset(["a", "bc"])
    assert any(
        'share the order "NA"' in note for note in count_dropped("baskets", table, **ORDER_ROWS)
    )


@pytest.mark.parametrize(
    ("name", "options", "basket_count"),
    [
        ("files/groceries.csv", {}, 9835),
        (
            "files/Groceries_dataset.csv",
            {"by": ["Member_number", "Date"], "item": "itemDescription"},
            14963,
        ),
        (
            "files/online_retail",
            {"by": "InvoiceNo", "item": "StockCode", "where": "Quantity>0"},
            20728,
        ),
        ("tables/IncomeESL.csv", {"columns": "all", "complete": True}, 6876),
        ("files/supermarket.arff", {"columns": "all"}, 4627),
    ],
)
def test_public_files_have_their_published_basket_count(
    data_directory, name, options, basket_count
):
    assert count_baskets(data_directory / name, **options).total() == basket_count


def test_reading_files_does_not_import_pandas(write_input, pytestconfig):
    path = write_input("a.csv", "order,product,units,day\n1,tea,2,13/01/2024\n")
    script = f"""
import sys
from record_views import count_baskets
read_options = dict(where=["units>0", "day>2024-01-01", "product=tea"], missing="NA")
count_baskets({str(path)!r}, by="order", item="product", weight="units", **read_options)
count_baskets({str(path)!r}, columns="all", bins=dict(units="median"), **read_options)
sys.exit("pandas" in sys.modules)
"""
    directory = pytestconfig.rootpath / "tests/sources"
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=directory, check=False).returncode == 0
    )
