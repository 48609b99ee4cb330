from pathlib import Path

import pyarrow as pa
import pytest

from dmspark import InputError
from dmspark.sources.options import ReadOptions
from dmspark.sources.saved_options import (
    CUBE_POLICY,
    MODEL_POLICY,
    PATTERN_POLICY,
    describe_inferences,
    merge_read_options,
    serialize_read_options,
    strip_local_paths,
)

SAVED = serialize_read_options("a.csv.gz", ReadOptions(where=["x>0"], delimiter=";", weight="n"))


def test_the_stored_form_has_only_explicit_options():
    assert SAVED == {"kind": ".csv", "options": {"where": ["x>0"], "delimiter": ";", "weight": "n"}}


@pytest.mark.parametrize(
    ("policy", "without_new", "with_new"),
    [
        (PATTERN_POLICY, ["x>0"], ["y>0"]),
        (CUBE_POLICY, ["x>0"], ["x>0", "y>0"]),
        (MODEL_POLICY, None, ["y>0"]),
    ],
)
def test_the_policy_decides_how_where_combines(policy, without_new, with_new):
    assert merge_read_options(SAVED, "b.csv", {}, policy).get("where") == without_new
    assert merge_read_options(SAVED, "b.csv", {"where": ["y>0"]}, policy)["where"] == with_new


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ([Path("b.csv"), Path("c.csv")], {"where", "delimiter", "weight"}),
        ("b.parquet", {"where", "weight"}),
        ([["a", "b"]], set()),
    ],
)
def test_only_options_that_apply_to_the_new_input_are_reused(data, expected):
    assert merge_read_options(SAVED, data, {}, PATTERN_POLICY).keys() == expected


@pytest.mark.parametrize(
    "join",
    [{"/home/me/p.csv": "id"}, {"s3://key:secret@b/p.csv": "id"}, [(pa.table({"id": [1]}), "id")]],
)
def test_an_option_that_cannot_be_stored_must_be_passed_again(join):
    saved = strip_local_paths(serialize_read_options("a.csv", ReadOptions(join=join)))
    assert saved["options"] == {"join": None}
    with pytest.raises(InputError, match="join was not saved"):
        merge_read_options(saved, "b.csv", {}, PATTERN_POLICY)
    assert merge_read_options(saved, "b.csv", {"join": join}, PATTERN_POLICY) == {"join": join}


def test_values_of_a_stored_table_are_not_paths():
    saved = {"kind": ".csv", "options": {"hierarchy": {"page": {"page": ["/home"], "g": ["a"]}}}}
    assert strip_local_paths(saved) == saved


def test_inferences_that_change_values_get_a_note():
    types = {"d": {"day_first": False}, "x": {"decimal_mark": ","}, "y": {"decimal_mark": "."}}
    first, second = describe_inferences(ReadOptions(inferred_types=types))
    assert "column d was read with the month first" in first
    assert "column x was read with a decimal comma" in second
