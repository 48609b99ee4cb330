"""Taxonomies and hierarchies: the matching of their keys, and their stored form."""

import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dmspark as dm
from tests.result_views import get_itemset_counts


@pytest.mark.parametrize("plan", ["grow", "count"])
@pytest.mark.parametrize(
    ("item", "key", "label"),
    [
        (4006381333931.0, "4006381333931", "4006381333931"),
        ("17850", 17850.0, "17850"),
        ("17850.0", 17850, "17850.0"),
        (2.5, "2.50", "2.50"),
        (True, "TRUE", "TRUE"),
        (dt.datetime(2026, 1, 31), "2026-01-31", "2026-01-31"),
    ],
)
def test_taxonomy_keys_match_by_typed_value(item, key, label, plan):
    rows, taxonomy = pa.table({"order": [1], "item": [item]}), {"item": [key], "group": ["x"]}
    result = dm.mine_itemsets(
        rows, by="order", item="item", taxonomy=taxonomy, min_count=1, plan=plan
    )
    assert get_itemset_counts(result) == {(label,): 1, ("group=x",): 1}


def test_zero_padded_text_keys_stay_distinct():
    taxonomy = {"item": ["007"], "group": ["x"]}
    result = dm.mine_itemsets([["7"], ["007"]], taxonomy=taxonomy, min_count=1)
    assert get_itemset_counts(result) == {("7",): 1, ("007",): 1, ("group=x",): 1}


@pytest.mark.parametrize("keys", [("0..18", "18.."), ("/home", "/cart")])
def test_a_saved_result_contains_its_hierarchy_and_no_local_path(keys, tmp_path):
    values = [9, 40] if ".." in keys[0] else keys
    (tmp_path / "rows.csv").write_text(f"key,other\n{values[0]},x\n{values[1]},x\n")
    (tmp_path / "groups.csv").write_text(f"key,group\n{keys[0]},first\n{keys[1]},second\n")
    (tmp_path / "taxonomy.csv").write_text("item,level\nother=x,top\n")
    result = dm.mine_itemsets(
        tmp_path / "rows.csv",
        columns="all",
        hierarchy={"key": tmp_path / "groups.csv"},
        taxonomy=tmp_path / "taxonomy.csv",
        checkpoint=str(tmp_path / "checkpoint"),
        min_count=1,
    )
    result.write(tmp_path / "itemsets.parquet")
    assert tmp_path.name not in str(pq.read_metadata(tmp_path / "itemsets.parquet").metadata)
    (tmp_path / "groups.csv").unlink()
    matches = dm.load(tmp_path / "itemsets.parquet").match(tmp_path / "rows.csv")
    assert get_itemset_counts(matches) == get_itemset_counts(result)
    assert get_itemset_counts(result)["key=first",] == 1
