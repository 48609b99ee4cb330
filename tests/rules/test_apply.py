import csv
import io

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dmspark as dm
from tests.naive import itemsets as naive
from tests.naive import rules as naive_rules
from tests.naive import sequences, subtrees
from tests.result_views import get_rule_measures

BASKETS = st.lists(st.lists(st.integers(0, 12), max_size=6), min_size=1, max_size=15)
EVENTS = st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=2), min_size=1, max_size=4)
SEQUENCES = st.lists(EVENTS, min_size=1, max_size=5)
ORDERS_CSV = "order,sku,name\n1,S1,tea\n1,S2,milk\n2,S1,tea\n2,S2,milk\n3,S3,jam\n4,S1,tea\n"


@pytest.fixture
def orders_path(tmp_path):
    (tmp_path / "orders.csv").write_text(ORDERS_CSV)
    return tmp_path / "orders.csv"


def select_tuples(result, *columns):
    return [tuple(row[name] for name in columns) for row in result.head(len(result)).to_pylist()]


def assert_matches(result, data, contains_pattern, records):
    """Compare `result.match(data)` with the oracle `contains_pattern(record, row)`."""
    patterns = result.to_arrow().to_pylist()
    pairs = [
        (record_number, index)
        for record_number, record in enumerate(records, 1)
        for index, row in enumerate(patterns)
        if contains_pattern(record, row)
    ]
    assert select_tuples(result.match(data, records=True), "record", "pattern") == pairs
    counts = [
        sum(index == pattern_index for _, pattern_index in pairs) for index in range(len(patterns))
    ]
    assert result.match(data).to_arrow()["count"].to_pylist() == counts


@given(BASKETS, BASKETS, st.integers(1, 2), st.integers(1, 4))
def test_recommendations_are_the_best_items_that_a_basket_lacks(
    training_records, new_records, max_consequent, top
):
    rules = naive.derive_rules(
        training_records, naive.mine_itemsets(training_records), 0.25, max_consequent
    )
    mined_rules = dm.mine_rules(
        training_records, min_count=1, min_confidence=0.25, max_consequent=max_consequent
    )
    result = mined_rules.recommend(new_records, top=top).to_arrow().to_pylist()
    for record_number, basket in enumerate(new_records, 1):
        expected_scores = naive_rules.compute_recommendations(basket, rules)
        basket_rows = [row for row in result if row["record"] == record_number]
        scores = [(row["confidence"], row["count"], row["lift"]) for row in basket_rows]
        assert scores == sorted(expected_scores.values(), reverse=True)[:top]
        assert scores == [expected_scores.pop(row["item"]) for row in basket_rows]
        assert [row["rank"] for row in basket_rows] == list(range(1, len(basket_rows) + 1))
        assert all(set(row["antecedent"]) <= set(basket) for row in basket_rows)
        assert all(row["item"] in row["consequent"] for row in basket_rows)


@given(BASKETS, BASKETS, st.sampled_from(["all", "maximal"]))
def test_itemsets_match_the_baskets_that_contain_them(training_records, new_records, kind):
    result = dm.mine_itemsets(training_records, min_count=1, kind=kind)
    assert_matches(
        result, new_records, lambda basket, row: set(row["items"]) <= set(basket), new_records
    )


@given(SEQUENCES, SEQUENCES, st.integers(1, 3))
def test_sequences_match_under_their_stored_time_constraints(training_records, new_records, gap):
    result = dm.mine_sequences(training_records, min_count=1, max_gap=gap, max_length=3)

    def contains_pattern(record, row):
        return sequences.contains_pattern(record, tuple(map(tuple, row["sequence"])), max_gap=gap)

    assert_matches(
        result, new_records, contains_pattern, list(map(sequences.time_by_position, new_records))
    )


@given(subtrees.forest_strategy(3), subtrees.forest_strategy(3), st.booleans())
def test_subtrees_match_under_their_stored_inclusion_mode(training_records, new_records, induced):
    def build_tree_table(trees):
        labels, depths = ([[node[index] for node in tree] for tree in trees] for index in (0, 1))
        return pa.table({"labels": labels, "depths": depths})

    def contains_pattern(tree, row):
        pattern = tuple(zip(row["labels"], row["depths"], strict=True))
        return pattern in subtrees.list_subtrees(tree, induced)

    result = dm.mine_subtrees(
        build_tree_table(training_records), min_count=1, induced=induced, max_length=3
    )
    assert_matches(result, build_tree_table(new_records), contains_pattern, new_records)


def test_patterns_that_exceed_the_memory_budget_are_matched_in_chunks():
    result = dm.mine_itemsets([list(range(13))], min_count=1)
    matches = result.match([[1, 12], [0, 5, 12]], records=True, memory="1MB")
    assert sorted(select_tuples(matches, "record", "items")) == sorted(
        (record_number, list(items))
        for record_number, basket in ((1, [1, 12]), (2, [0, 5, 12]))
        for items in naive.list_subsets(basket)
    )
    with pytest.raises(dm.LimitError, match="max_matches"):
        result.match([[0, 5, 12]], records=True, max_matches=6)


def test_a_saved_result_reuses_its_read_options(orders_path, tmp_path, engine_options):
    options = {"by": "order", "item": "sku", "label": "name", "min_count": 2}
    dm.mine_rules(orders_path, **options).write(tmp_path / "rules.parquet")
    dm.mine_itemsets(orders_path, **options, kind="maximal").write(tmp_path / "sets.parquet")
    result = dm.recommend(tmp_path / "rules.parquet", orders_path, **engine_options)
    assert select_tuples(result, "order", "item", "antecedent") == [("4", "milk", ["tea"])]
    assert select_tuples(dm.recommend(tmp_path / "rules.parquet", [["S2"]]), "item") == [("tea",)]
    result = dm.match(tmp_path / "sets.parquet", orders_path, records=True, **engine_options)
    assert select_tuples(result, "order", "items") == [
        ("1", ["milk", "tea"]),
        ("2", ["milk", "tea"]),
    ]
    rules = dm.load(tmp_path / "sets.parquet").rules(orders_path, consequent="milk")
    assert get_rule_measures(rules) == {(("tea",), ("milk",)): (2, 2 / 3, 4 / 3)}


def test_new_data_uses_the_stored_bin_edges_and_taxonomy(tmp_path):
    ages = pa.table({"age": [10, 20, 30, 40]})
    result = dm.mine_itemsets(ages, columns="all", bins={"age": "median"}, min_count=1)
    assert sorted(select_tuples(result.match(pa.table({"age": [50, 60]})), "count")) == [(0,), (2,)]
    taxonomy = pa.table({"item": ["rye", "oat"], "kind": ["bread", "bread"]})
    dm.mine_rules([["rye", "jam"]], min_count=1, taxonomy=taxonomy).write(tmp_path / "r.parquet")
    result = dm.recommend(tmp_path / "r.parquet", [["oat"]], top=1)
    assert select_tuples(result, "item", "antecedent") == [("jam", ["kind=bread"])]


def test_a_key_column_is_renamed_on_a_name_collision():
    rules = dm.mine_rules([["a", "b"]], min_count=1)
    result = rules.recommend(pa.table({"count": [7], "x": ["a"]}), by="count", item="x")
    assert select_tuples(result, "key_count", "item", "count") == [(7, "b", 1)]


def test_commands_apply_saved_results(orders_path, tmp_path, run_command):
    def run_to_rows(*arguments):
        exit_code, stdout, stderr = run_command(*arguments)
        assert exit_code == 0, stderr
        return list(csv.DictReader(io.StringIO(stdout)))

    rules_path, itemsets_path, output_path = (tmp_path / f"{name}.parquet" for name in "rio")
    mining_arguments = orders_path, "--by", "order", "--item", "sku", "--min-count", 2
    run_to_rows("rules", *mining_arguments, "--having", "lift>1,phi>0", "-o", rules_path)
    run_to_rows("itemsets", *mining_arguments, "--contains", "S2", "-o", itemsets_path)
    run_to_rows("recommend", rules_path, orders_path, "--top", 1, "-o", output_path)
    (row,) = run_to_rows("show", output_path)
    assert (row["order"], row["item"]) == ("4", "S2")
    matched_rows = run_to_rows("match", itemsets_path, orders_path, "--where", "order>1")
    assert [row["count"] for row in matched_rows] == ["1", "1"]
    exit_code, _, stderr = run_command("recommend", itemsets_path, orders_path)
    assert (exit_code, "association rules" in stderr) == (2, True)
    exit_code, _, stderr = run_command("match", itemsets_path, orders_path, "--parent", "up")
    assert (exit_code, "parent" in stderr) == (2, True)


def test_a_list_in_having_is_one_condition_on_the_command_line(orders_path, run_command):
    arguments = orders_path, "--by", "order", "--item", "sku", "--min-count", 1
    exit_code, stdout, stderr = run_command(
        "rules", *arguments, "--having", "count in (2, 5),lift>1"
    )
    assert (exit_code, len(stdout.splitlines())) == (0, 3), stderr


def test_a_negated_item_may_be_an_antecedent_but_is_never_recommended():
    rules = dm.mine_rules([["tea"], ["tea"], ["coffee"]], min_count=2, negate="coffee")
    result = rules.recommend([["jam"], ["tea", "coffee"]])
    assert select_tuples(result, "record", "item", "antecedent") == [(1, "tea", ["not coffee"])]
