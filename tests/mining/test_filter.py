"""`filter` selects the rows that a Python comprehension selects, in memory and in a directory."""

import numpy as np
import pyarrow as pa
import pytest

import dmspark as dm
from tests.result_views import get_rule_measures, get_sorted_rows

RANDOM = np.random.default_rng(3)
RECORDS = [list(map(str, RANDOM.choice(list("abcdef"), 5))) for _ in range(30)]


def flatten_labels(value):
    return [x for item in value for x in flatten_labels(item)] if type(value) is list else [value]


def select_rows(result, predicate):
    rows = list(filter(predicate, get_sorted_rows(result.to_arrow())))
    assert 0 < len(rows) < len(result)
    return rows


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("mine", [dm.mine_itemsets, dm.mine_sequences, dm.mine_subtrees])
def test_patterns_are_filtered(mine, is_lazy, tmp_path):
    trees = ["{}({}({}), {}, {})".format(*record) for record in RECORDS]
    options = {"output": f"{tmp_path}/out/"} if is_lazy else {}
    result = mine(trees if mine is dm.mine_subtrees else RECORDS, min_count=2, **options)

    def is_selected(row):
        labels = flatten_labels(row[result.schema.names[0]])
        return {"a", "b"} <= set(labels) and 2 <= len(labels) <= 3 and row["count"] != 3

    filtered = result.filter(contains=["a", "b"], min_length=2)
    filtered = filtered.filter(max_length=3, having="count<3 or count>3")
    expected = select_rows(result, is_selected)
    assert len(filtered) == len(expected)
    assert filtered.head(1)["count"][0].as_py() == max(row["count"] for row in expected)
    assert get_sorted_rows(filtered.to_arrow()) == expected
    filtered.write(tmp_path / "filtered.parquet")
    assert "contains a, b; length>=2" in dm.load(tmp_path / "filtered.parquet").format_heading()
    assert "contains" not in result.format_heading()


@pytest.mark.parametrize("mine", [dm.mine_rules, dm.mine_sequences])
def test_rules_are_filtered(mine):
    rules = mine(RECORDS, min_count=2, min_confidence=0.1)
    filtered = rules.filter(antecedent=["a", "b", "c"], consequent="d", having="confidence>=25%")
    assert get_sorted_rows(filtered.to_arrow()) == select_rows(
        rules,
        lambda row: (
            set(flatten_labels(row["antecedent"])) <= {"a", "b", "c"}
            and row["consequent"] == ["d"]
            and row["confidence"] >= 0.25
        ),
    )
    assert "consequent in (d)" in filtered.format_heading()


def test_filtered_itemsets_recount_the_subsets_of_their_rules():
    rules = dm.mine_itemsets(RECORDS, min_count=3).filter(contains="a").rules(min_confidence=0.5)
    expected = dm.mine_rules(RECORDS, min_count=3, min_confidence=0.5, contains="a")
    assert get_rule_measures(rules) == get_rule_measures(expected) != {}


def test_a_label_is_a_name_a_code_or_a_column():
    rows = pa.table({"order": [1, 1], "sku": [7, 8], "name": ["tea", "jam"]})
    named = dm.mine_itemsets(rows, by="order", item="sku", label="name", min_count=1, max_length=1)
    for label in ("tea", 7):
        assert named.filter(contains=label).to_arrow()["items"].to_pylist() == [["tea"]]
    itemsets = dm.mine_itemsets([["size=S", "size=L", "sizes"]], min_count=1, max_length=1)
    assert len(itemsets.filter(contains="size")) == 2
    assert len(dm.mine_itemsets([[1, 10]], min_count=1).filter(contains="1")) == 2


def test_the_length_of_a_subgraph_is_its_edge_count(tmp_path):
    (tmp_path / "path.txt").write_text("t # 0\nv 0 A\nv 1 B\nv 2 C\ne 0 1 1\ne 1 2 1\n")
    subgraphs = dm.mine_subgraphs(tmp_path / "path.txt", min_count=1)
    assert (len(subgraphs), len(subgraphs.filter(max_length=1))) == (3, 2)


def test_an_inapplicable_condition_is_refused():
    itemsets = dm.mine_itemsets(RECORDS, min_count=3)
    with pytest.raises(dm.InputError, match="no column lift"):
        itemsets.filter(having="lift>1")
    with pytest.raises(dm.InputError, match="use contains"):
        itemsets.filter(consequent="a")


def test_show_filters(run_command, tmp_path):
    dm.mine_itemsets([["a", "b"], ["a"]], min_count=1).write(tmp_path / "itemsets.parquet")
    arguments = ["show", tmp_path / "itemsets.parquet", "--contains", "a", "--having", "count>1"]
    assert len(run_command(*arguments)[1].splitlines()) == 2
