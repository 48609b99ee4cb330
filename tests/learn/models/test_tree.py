from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from tests.naive import learn as naive

SCHEMA = pa.schema({"n": pa.int64(), "m": pa.float64(), "c": pa.string(), "y": pa.string()})
SPLITS = st.sampled_from(["binary", "multiway"])


def generate_rows(classes):
    row = {
        "n": st.none() | st.integers(0, 5),
        "m": st.sampled_from([-1.5, 0.0, 0.1, 7.0]),
        "c": st.none() | st.sampled_from("abcd"),
        "y": st.sampled_from(classes),
    }
    return st.lists(st.fixed_dictionaries(row), min_size=1, max_size=40)


def train_tree(rows, **options):
    return dm.train(pa.Table.from_pylist(rows, SCHEMA), target="y", **options)


def expand_counts(*triples):
    """Build a table from (x, y, count) triples."""
    return pa.Table.from_pylist([{"x": x, "y": y} for x, y, count in triples for _ in range(count)])


@settings(max_examples=80)
@given(generate_rows("pq"), st.sampled_from(["gini", "entropy", "error"]), SPLITS, st.booleans())
def test_every_split_is_optimal(rows, criterion, splits, has_costs):
    has_costs &= len({row["y"] for row in rows}) == 2
    class_weights, cost = ({"p": 3}, {("p", "q"): 3}) if has_costs else (None, None)
    tree = train_tree(rows, criterion=criterion, splits=splits, prune="none", cost=cost)
    for node, node_rows in naive.walk_tree(naive.nest_nodes(tree.to_arrow()), rows):
        best = naive.compute_min_impurity(node_rows, criterion, splits == "multiway", class_weights)
        branches = naive.route_rows(node, node_rows) or [node_rows]
        actual = sum(
            naive.compute_impurity(branch, criterion, class_weights) for branch in branches
        )
        assert best is None or actual == pytest.approx(best)


@settings(max_examples=80)
@given(generate_rows("pqr"), st.sampled_from(["none", "pessimistic", "mdl"]), st.booleans(), SPLITS)
def test_counts_and_predictions_follow_the_stored_tests(rows, prune, raising, splits):
    options = {"prune": prune, "leaf_penalty": 0.2, "raising": raising, "splits": splits}
    tree = train_tree(rows, criterion="gini", **options)
    predictions = tree.predict(pa.Table.from_pylist(rows, SCHEMA)).to_arrow()["prediction"]
    rows = [row | {"prediction": p} for row, p in zip(rows, predictions.to_pylist(), strict=True)]
    for node, node_rows in naive.walk_tree(naive.nest_nodes(tree.to_arrow()), rows):
        counts = Counter(row["y"] for row in node_rows)
        assert node["counts"] == [counts[name] for name in tree.classes]
        assert counts[node["prediction"]] == max(counts.values())
        if not node["children"]:
            assert {row["prediction"] for row in node_rows} == {node["prediction"]}


@settings(max_examples=40)
@given(generate_rows("pqr"))
def test_pessimistic_pruning_minimises_the_penalised_error(rows):
    unpruned = naive.nest_nodes(train_tree(rows, criterion="gini", prune="none").to_arrow())
    pruned = train_tree(rows, criterion="gini", leaf_penalty=0.5)
    min_loss = naive.compute_min_pruned_loss(unpruned, rows, "error", leaf_penalty=0.5)
    assert pruned.pessimistic_error(0.5) == pytest.approx(min_loss / len(rows))


@pytest.mark.parametrize("seed", range(5))
def test_mdl_pruning_minimises_the_description_length(seed):
    # A split on one of four binary columns takes 3 bits: a flag, and 2 for the column.
    generator = np.random.default_rng(seed)
    bits = generator.integers(0, 2, (4, 300))
    labels = generator.random(300) < 0.1 + 0.5 * bits[0] * bits[1] + 0.2 * bits[2]
    table = pa.table(dict(zip("abcd", bits, strict=True)) | {"y": labels})
    rows, pruned = table.to_pylist(), dm.train(table, target="y")
    unpruned = naive.nest_nodes(dm.train(table, target="y", prune="none").to_arrow())
    description_length = sum(
        3 if node["children"] else naive.compute_impurity(node_rows, "entropy")
        for node, node_rows in naive.walk_tree(naive.nest_nodes(pruned.to_arrow()), rows)
    )
    expected = naive.compute_min_pruned_loss(unpruned, rows, "entropy", 0, split_penalty=3)
    assert description_length == pytest.approx(expected)


def test_raising_lowers_the_estimate_that_replacement_reaches(mixed_table):
    replaced, raised = (
        dm.train(mixed_table, target="y", criterion="gini", leaf_penalty=0.5, raising=raising)
        for raising in (False, True)
    )
    assert raised.pessimistic_error() < replaced.pessimistic_error()
    assert raised.rules().to_arrow()["count"].to_numpy().sum() == len(mixed_table)


@pytest.mark.parametrize("raising", [False, True])
def test_reduced_error_pruning_removes_splits_that_fit_noise(mixed_table, raising):
    options = {"target": "y", "criterion": "gini"}
    training_set, test_set = mixed_table[:2000], mixed_table[2000:]
    unpruned = dm.train(training_set, prune="none", **options)
    pruned = dm.train(training_set, prune="reduced_error", raising=raising, **options)
    assert pruned.leaves < unpruned.leaves / 3
    assert pruned.evaluate(test_set).accuracy > unpruned.evaluate(test_set).accuracy


@pytest.mark.parametrize(
    "options", [{"criterion": "entropy", "prune": "none"}, {}], ids=["ID3", "default"]
)
def test_the_weather_tree_is_the_textbook_one(weather_path, options):
    tree = dm.train(weather_path, target="play", splits="multiway", **options)
    rows = tree.rules().to_arrow().to_pylist()
    rules = {(*row["antecedent"], row["prediction"]): row for row in rows}
    assert rules.keys() == {
        ("outlook = overcast", "yes"),
        ("outlook = sunny", "humidity = high", "no"),
        ("outlook = sunny", "humidity = normal", "yes"),
        ("outlook = rainy", "windy = TRUE", "no"),
        ("outlook = rainy", "windy = FALSE", "yes"),
    }
    overcast = rules["outlook = overcast", "yes"]
    assert (overcast["coverage"], overcast["accuracy"]) == (4 / 14, 1)
    assert "│ humidity = high: no (3 rows, 0 wrong)" in str(tree)


@pytest.mark.parametrize(("minority_count", "error"), [(0, 0), (1, 1 / 6), (2, 1 / 3)])
def test_the_error_of_a_node_is_its_minority_fraction(minority_count, error):
    table = expand_counts(("a", "p", minority_count), ("a", "q", 6 - minority_count))
    assert dm.train(table, target="y").pessimistic_error(0) == pytest.approx(error)


def test_the_pessimistic_error_adds_half_an_error_per_leaf():
    triples = [(f"v{index}", "pq"[index % 2], 33) for index in range(30)] + [("v0", "q", 10)]
    tree = dm.train(expand_counts(*triples), target="y", splits="multiway", prune="none")
    assert (tree.leaves, tree.pessimistic_error(0.5)) == (30, pytest.approx(0.025))


def test_costs_affect_labels_and_pruning():
    table = expand_counts(("a", "ill", 20), ("a", "well", 80), ("b", "well", 100))
    assert dm.train(table, target="y", leaf_penalty=0.5).leaves == 1
    tree = dm.train(table, target="y", leaf_penalty=0.5, cost=["ill,well,10"])
    assert tree.predict({"x": ["a", "b"]}).to_arrow()["prediction"].to_pylist() == ["ill", "well"]


def test_gain_ratio_penalises_a_column_of_many_values():
    table = {
        "many": list("aabbccddeeffgghh"),
        "two": list("u" * 8 + "v" * 8),
        "y": [0] * 8 + [1] * 8,
    }
    root_attributes = [
        dm.train(table, target="y", splits="multiway", criterion=criterion).attributes[0].name
        for criterion in ("entropy", "gain_ratio")
    ]
    assert root_attributes == ["many", "two"]


def test_growth_limits_stop_the_tree_early(mixed_table):
    options = {"target": "y", "prune": "none", "criterion": "gini"}
    assert dm.train(mixed_table, max_depth=3, **options).depth == 3
    assert dm.train(mixed_table, min_leaf=100, **options).counts.sum(axis=1).min() >= 100
    assert dm.train(mixed_table, min_gain=0.9, **options).leaves == 1


@pytest.mark.parametrize("prune", ["mdl", "pessimistic", "reduced_error"])
def test_no_order_or_partitioning_changes_the_tree(mixed_table, prune):
    options = {"target": "y", "prune": prune, "raising": True}
    shuffled = mixed_table.take(np.random.default_rng(0).permutation(len(mixed_table)))
    actual = dm.train(shuffled, workers=3, memory="1MB", **options)
    assert actual.to_arrow() == dm.train(mixed_table, workers=1, **options).to_arrow()


@pytest.mark.parametrize(("plan", "expected_plan"), [("count", "count"), ("auto", "driver")])
def test_spark_grows_the_same_tree(mixed_table, spark, plan, expected_plan):
    options = {"target": "y", "max_depth": 3, "prune": "reduced_error", "raising": True}
    tree = dm.train(spark.createDataFrame(mixed_table).repartition(3), plan=plan, **options)
    assert (tree.stats.engine, tree.stats.plan) == ("spark", expected_plan)
    assert tree.to_arrow() == dm.train(mixed_table, **options).to_arrow()


def test_blocks_collected_from_spark_grow_the_same_tree(mixed_table, spark, monkeypatch):
    monkeypatch.setattr("dmspark.learn.data.training_data.MAX_DRIVER_VALUES", 0)
    tree = dm.train(mixed_table, target="y", bins=300, spark=spark)
    assert tree.stats.plan == "driver"
    assert tree.to_arrow() == dm.train(mixed_table, target="y", bins=300).to_arrow()
