"""The fingerprints and JSON keys that saved cubes contain, as commit 32ccad5 wrote them."""

import datetime
from decimal import Decimal

import pytest

import dmspark as dm
from dmspark.results.storage import read_stored_result

FACTS = {
    "k": ["a long member's name", None, "b"],
    "i": [7, -1, 2**40],
    "b": [True, False, None],
    "x": [1.5, 2.0, None],
    "d": [Decimal("1.25"), None, Decimal("-3.00")],
    "t": [datetime.date(2026, 1, 31), datetime.date(1969, 12, 31), None],
}


def read_stored_state(cube, directory):
    cube.write(directory / "cube.parquet")
    return read_stored_result(max(directory.glob("cube.parquet*")))


@pytest.mark.parametrize(
    ("dimensions", "measures", "expected"),
    [
        (["k"], ["count(*)"], "353bc3d23bd2d030"),
        (["i", "b"], ["sum(i)", "count(x)"], "8cc777bc805d6c93"),
        (["x", "d"], ["sum(d)", "min(k)", "max(t)"], "e55385c150acb565"),
        (["month(t)"], ["variance(x)", "mean(x)"], "2711bf8634eabc20"),
        (["t"], ["median(d)", "top(i, 2)", "count_distinct(k)"], "37e4967bae70c0c7"),
        ([], ["bottom(k, 1)"], "27e0b19975dcd59c"),
    ],
)
def test_load_fingerprints_are_stable(dimensions, measures, expected, tmp_path):
    cube = dm.build_cube(FACTS, dimensions=dimensions, measures=measures)
    assert read_stored_state(cube, tmp_path).settings["base"]["loads"] == [expected]


def test_file_digests_are_stable(tmp_path):
    (tmp_path / "facts.csv").write_text("k,x\na long member's name,1\n")
    state = read_stored_state(dm.build_cube(tmp_path / "facts.csv", dimensions=["k"]), tmp_path)
    assert state.settings["base"]["files"] == [[[17473720241718046734, 2, 27]]]


def test_measures_dimensions_and_states_have_stable_keys(tmp_path):
    cube = dm.build_cube(FACTS, dimensions=["k", "year(t)"], measures=["top(i, 2)", "count(*)"])
    state = read_stored_state(cube.dice(year_t=2026), tmp_path)
    description = state.settings["base"]
    assert description["measures"] == [
        {"name": "top_i_2", "function": "top", "column": "i", "form": "number", "parameter": 2},
        {"name": "count", "function": "count", "column": None, "form": "label", "parameter": None},
    ]
    assert description["keys"] == description["kept"] == [["k", "value"], ["t", "day"]]
    assert description["choices"][0][:2] == [
        {
            "name": "year_t",
            "kind": "calendar",
            "keys": [["t", "day"]],
            "levels": ["day", "month", "quarter", "year"],
            "level": 3,
        },
        ["2026"],
    ]
    assert {name: table.column_names for name, table in state.parts.items()} == {
        "key value of k": ["value"],
        "key day of t": ["value"],
        "rows": ["count"],
        "nulls of number i": ["count"],
        "top2 of number i": ["cell", "value", "count"],
    }
