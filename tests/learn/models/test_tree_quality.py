"""The accuracy, ranking and cost of the tree under default options."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import dmspark as dm


def generate_table(row_count, category_count, category_effect=0.0, threshold=0.0, seed=0):
    """Return a table with columns `x`, `code` and `y`, and the optimal score of each row."""
    generator = np.random.default_rng(seed)
    effects = category_effect * generator.normal(size=category_count)
    x, codes = generator.normal(size=row_count), generator.integers(0, category_count, row_count)
    scores = x + effects[codes]
    labels = scores + generator.normal(size=row_count) > threshold
    return {"x": x, "code": np.char.add("c", codes.astype(str)), "y": labels}, scores


def test_the_default_tree_is_accurate_and_ranks_well_on_adult(data_directory):
    tree = dm.train(data_directory / "tables" / "adult_train.csv.gz", target="income", missing="?")
    evaluation = tree.evaluate(data_directory / "tables" / "adult_test.csv.gz")
    assert evaluation.measure("error") <= 0.15
    assert evaluation.measure("roc_area", evaluation.classes[0]) >= 0.89


def test_the_default_tree_ranks_a_rare_class_well(data_directory):
    evaluation = dm.evaluate(data_directory / "files" / "bank.csv", target="y", folds=5)
    assert evaluation.measure("roc_area", "yes") >= 0.84


def test_a_split_that_changes_only_probabilities_is_retained_and_shrunk():
    table = {"x": ["a"] * 100 + ["b"] * 100, "y": [1] * 20 + [0] * 180}
    rows = dm.train(table, target="y").predict({"x": ["a", "b"]}, probabilities=True).to_arrow()
    assert rows["probability_1"].to_pylist() == pytest.approx([20.1 / 101, 0.1 / 101])


@pytest.mark.parametrize("splits", ["binary", "multiway"])
@pytest.mark.parametrize("threshold", [0, 1.8], ids=["balanced", "imbalanced"])
@pytest.mark.parametrize("category_count", [30, 300, 1500])
def test_an_irrelevant_column_of_codes_does_not_degrade_the_tree(category_count, threshold, splits):
    table, _ = generate_table(3000, category_count, threshold=threshold)
    options = {"target": "y", "folds": 3, "splits": splits}
    actual = dm.evaluate(table, **options).measure("roc_area", True)
    assert actual >= dm.evaluate(table, exclude="code", **options).measure("roc_area", True) - 0.02


def test_a_relevant_column_of_codes_is_used():
    table, optimal_scores = generate_table(6000, 200, category_effect=1.5)
    actual = dm.evaluate(table, target="y", folds=3).measure("roc_area", True)
    assert actual >= roc_auc_score(table["y"], optimal_scores) - 0.05


def test_an_interaction_of_categories_without_marginal_effects_is_learned():
    first, second = np.divmod(np.arange(270) % 9, 3)
    table = {"first": first, "second": second, "y": first == second}
    tree = dm.train(table, target="y", categorical=["first", "second"])
    assert tree.evaluate(table).accuracy == 1


def test_the_work_is_linear_in_the_categories_of_an_irrelevant_column():
    def count_histogram_bytes(category_count):
        tree = dm.train(generate_table(20_000, category_count)[0], target="y", workers=1)
        return sum(round_stats.bytes_returned for round_stats in tree.stats.per_round)

    assert count_histogram_bytes(5000) <= 10 * count_histogram_bytes(500)
