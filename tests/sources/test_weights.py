"""A record of weight n is equivalent to n copies of it, in every table layout."""

import pytest

from dmspark import InputError
from tests.sources.record_views import count_baskets, count_dropped, list_records, to_multiset

NODE_COLUMNS = {"node": [1, 2, 1, 1], "parent": [None, 1, None, None]}
ITEM_ROWS = {"key": [1, 1, 2, 3], "item": list("abcd"), "n": [3, 3, 0, 2], **NODE_COLUMNS}
LISTS = {"labels": [["a", "b"], ["c"], ["d"]], "depths": [[0, 1], [0], [0]], "n": ["3", "0", "2"]}


@pytest.mark.parametrize(
    ("record_type", "table", "options"),
    [
        ("baskets", ITEM_ROWS, {"by": "key", "item": "item"}),
        ("baskets", LISTS, {"item": "labels"}),
        (
            "baskets",
            {"a": [1, 0, 0], "b": [1, 1, 0], "d": [0, 0, 1], "n": [3, 0, 2]},
            {"matrix": True},
        ),
        ("sequences", ITEM_ROWS, {"by": "key", "item": "item"}),
        ("sequences", ITEM_ROWS, {"by": "key", "item": "item", "time": "node"}),
        ("sequences", LISTS, {"item": "labels"}),
        ("trees", ITEM_ROWS, {"by": "key", "item": "item", "node": "node", "parent": "parent"}),
        ("trees", LISTS, {}),
        ("trees", {"tree": [" ", "a(b)", "c", "d"], "n": [7, 3, 0, 2]}, {"item": "tree"}),
    ],
)
def test_each_record_has_its_weight_and_weight_zero_is_dropped(record_type, table, options):
    records = list_records(record_type, table, weight="n", **options)
    assert [(labels, weight) for _, labels, _, weight in records] == [(["a", "b"], 3), (["d"], 2)]
    assert count_dropped(record_type, table, weight="n", **options) == {"rows whose n is 0": 1}


def test_each_session_has_the_weight_of_its_key(engine_options):
    table = {"key": [1, 1, 2], "time": [0, 9, 0], "item": list("abc"), "n": [4, 4, 5]}
    options = {"by": "key", "time": "time", "item": "item", "session_gap": 5, **engine_options}
    records = list_records("sequences", table, weight="n", **options)
    assert [(key, weight) for key, _, _, weight in records] == [
        ((1, 1), 4),
        ((1, 2), 4),
        ((2, 1), 5),
    ]


def test_quantile_bins_use_the_weights_and_the_weight_is_not_an_item():
    options = {"columns": "all", "bins": {"x": "median"}}
    weighted = count_baskets({"x": [1, 2, 3, 4], "n": [1, 1, 1, 5]}, weight="n", **options)
    assert weighted == count_baskets({"x": [1, 2, 3, 4, 4, 4, 4, 4]}, **options)
    assert weighted == to_multiset([{"x=..4"}] * 3 + [{"x=4.."}] * 5)


def test_different_weights_in_one_record_are_rejected():
    with pytest.raises(InputError, match="equal in all its rows"):
        count_baskets(
            {"key": [1, 1], "item": ["a", "b"], "n": [1, 2]}, by="key", item="item", weight="n"
        )
