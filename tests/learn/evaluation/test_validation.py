from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dmspark as dm
from dmspark.learn.data import folds


def test_leave_one_out_fits_the_scales_without_the_test_row():
    generator = np.random.default_rng(3)
    matrix, labels = generator.standard_cauchy((40, 2)), generator.integers(0, 2, 40)
    table = {"a": matrix[:, 0], "b": matrix[:, 1], "y": labels}
    evaluation = dm.evaluate(table, target="y", model="knn", k=3, method="leave_one_out")
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(3))
    expected = cross_val_score(peer, matrix, labels, cv=LeaveOneOut()).mean()
    assert evaluation.accuracy == pytest.approx(expected)


@pytest.mark.parametrize(
    "weights",
    [np.ones(90, np.int64), np.array([2, 2, 46, 7, 7, 16, 10])],
    ids=["plain", "weighted"],
)
def test_folds_and_holdouts_are_stratified(weights):
    strata = np.searchsorted([50, 80], np.cumsum(weights))
    partition = folds.RowPartition(0, None, strata, weights)
    test_counts = [folds.split_fold(10, 0, index, partition).test for index in range(10)]
    assert np.array_equal(sum(test_counts), weights)
    assert all(np.bincount(strata, counts).tolist() == [5, 3, 1] for counts in test_counts)
    holdouts = [folds.split_holdout(Fraction(1, 5), 0, index, partition) for index in range(9)]
    assert np.bincount(strata, holdouts[0].test).tolist() == [10, 6, 2]
    assert np.array_equal(sum(holdouts[0]), weights)
    assert len({tuple(holdout.test) for holdout in holdouts}) > 1


def test_duplicate_rows_are_spread_over_the_folds():
    assert dm.evaluate({"x": list("ab" * 20), "y": [0, 1] * 20}, target="y").accuracy == 1


def test_duplicate_rows_are_noted_even_if_an_excluded_identifier_differs(monkeypatch):
    monkeypatch.setattr("dmspark.learn.evaluation.duplicates.ROWS_PER_BUCKET", 16)
    x = np.append(np.arange(60), np.arange(7))
    table = {"id": [f"r{index}" for index in range(67)], "x": x, "y": x % 2}
    notes = dm.evaluate(table, target="y", folds=3).stats.notes
    assert notes[-1].startswith("7 of 67 rows duplicate another row")
    assert dm.evaluate({"x": x[:60], "y": x[:60] % 2}, target="y", folds=3).stats.notes == []


def test_the_bootstrap_blends_out_of_sample_and_training_accuracy():
    generator = np.random.default_rng(4)
    noise = {"x": generator.random(2000), "y": generator.integers(0, 2, 2000)}
    evaluation = dm.evaluate(noise, target="y", model="knn", k=1, method="bootstrap", repeats=5)
    assert evaluation.accuracy == pytest.approx(0.632 * 0.5 + 0.368, abs=0.02)
    assert evaluation.confusion.sum() == pytest.approx(2000)


@pytest.mark.parametrize("method", ["kfold", "holdout", "subsampling", "bootstrap"])
def test_only_the_seed_changes_an_evaluation(mixed_table, method):
    evaluate = partial(dm.evaluate, target="y", model="bayes", method=method, folds=3, repeats=2)
    expected = evaluate(mixed_table).to_arrow()
    assert evaluate(mixed_table[::-1], workers=3, memory="1MB").to_arrow() == expected
    assert evaluate(mixed_table, seed=1).to_arrow() != expected


def test_spark_gives_the_same_evaluation(mixed_table, spark):
    evaluate = partial(dm.evaluate, mixed_table, target="y", model="bayes", method="holdout")
    actual, expected = evaluate(spark=spark, plan="count"), evaluate()
    assert actual.to_arrow() == expected.to_arrow()
    assert actual.stats.notes == expected.stats.notes


def test_leave_one_out_on_many_rows_is_refused():
    with pytest.raises(dm.LimitError, match="use kfold"):
        dm.evaluate({"x": range(6000), "y": [0, 1] * 3000}, target="y", method="leave_one_out")
