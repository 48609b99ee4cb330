"""A row of weight n is equivalent to n copies of it, in every job."""

import numpy as np
import pyarrow as pa
import pytest

import dmspark as dm

MODEL_OPTIONS = [
    {"model": "tree"},
    {"model": "tree", "prune": "pessimistic", "raising": True},
    {"model": "tree", "prune": "reduced_error"},
    {"model": "bayes"},
    {"model": "rules"},
    {"model": "knn"},
]


@pytest.fixture(scope="module")
def weighted(mixed_table):
    return mixed_table[:400].append_column("n", pa.array(np.arange(400) % 5))


@pytest.fixture(scope="module")
def repeated(weighted):
    return repeat_rows(weighted)


@pytest.fixture
def no_expansion(monkeypatch):
    monkeypatch.setattr("dmspark.learn.data.training_data.MAX_EXPANDED_VALUES", 0)


def repeat_rows(table):
    return table.take(np.repeat(np.arange(len(table)), table["n"])).drop_columns("n")


def compute_probabilities(model, table):
    return model.predict(table, probabilities=True).to_pandas().filter(like="probability")


@pytest.mark.parametrize("options", MODEL_OPTIONS, ids=str)
def test_models_equal_those_of_repeated_rows(weighted, repeated, mixed_table, options):
    actual = dm.train(weighted, target="y", weight="n", **options)
    expected = dm.train(repeated, target="y", **options)
    assert actual.stats.rows == len(repeated)
    assert np.allclose(*(compute_probabilities(m, mixed_table) for m in (actual, expected)))
    assert actual.evaluate(weighted, weight="n").to_arrow() == actual.evaluate(repeated).to_arrow()


@pytest.mark.parametrize("method", ["kfold", "holdout", "bootstrap"])
def test_evaluations_equal_those_of_repeated_rows(weighted, repeated, method):
    options = {"target": "y", "method": method, "folds": 3, "repeats": 2}
    actual, expected = (
        dm.evaluate(weighted, weight="n", **options),
        dm.evaluate(repeated, **options),
    )
    assert actual.to_arrow() == expected.to_arrow()
    assert actual.stats.notes == ["dropped 80 rows whose n is 0", *expected.stats.notes]


@pytest.mark.parametrize("job", [dm.rank_attributes, dm.dense_regions])
def test_rankings_and_regions_equal_those_of_repeated_rows(weighted, repeated, job):
    options = {"target": "y"} if job is dm.rank_attributes else {}
    assert job(weighted, weight="n", **options).to_arrow() == job(repeated, **options).to_arrow()


@pytest.mark.parametrize(
    ("job", "options"),
    [
        (dm.find_similar, {"target": {"x": 0.2, "z": 3}, "k": 9, "scale": "standard"}),
        (dm.find_outliers, {"k": 4, "top": 9}),
        (dm.find_outliers, {"k": 6, "radius": 1.2}),
    ],
)
def test_searches_return_each_of_the_repeated_rows_once(weighted, repeated, job, options):
    actual = repeat_rows(job(weighted, weight="n", memory="1MB", **options).to_arrow())
    expected = job(repeated, **options).to_arrow()
    assert len(expected)
    assert np.allclose(actual["distance"], expected["distance"])
    assert actual.drop_columns("distance") == expected.drop_columns("distance")


@pytest.mark.parametrize("method", ["kfold", "bootstrap"])
@pytest.mark.parametrize("prune", ["auto", "reduced_error"])
def test_billions_of_copies_are_not_materialized(method, prune):
    table = {"x": list("aabb"), "y": list("pqpq"), "n": np.array([3, 1, 2, 4]) * 10**9}
    evaluation = dm.evaluate(table, target="y", weight="n", method=method, prune=prune)
    assert evaluation.stats.rows == 10**10
    assert np.allclose(evaluation.confusion / 10**9, [[3, 2], [1, 4]], rtol=1e-3)


def test_regions_of_unexpanded_rows_have_exact_counts(no_expansion):
    table = {"a": list("xxyy"), "b": list("uvuv"), "n": [400, 100, 100, 400]}
    regions = dm.dense_regions(table, weight="n").to_arrow()
    assert regions["count"].to_pylist() == [400, 400]
    assert np.allclose(regions["lift"], 1.6)


def test_an_excessive_total_weight_is_refused():
    with pytest.raises(dm.LimitError, match="scale the weights down"):
        dm.train({"x": [1, 2], "y": [0, 1], "n": [10**12, 10**12]}, target="y", weight="n")


def test_spark_applies_the_same_weights(weighted, spark, no_expansion):
    options = {"target": "y", "weight": "n", "prune": "reduced_error", "max_depth": 2}
    actual = dm.train(weighted, spark=spark, plan="count", **options)
    assert actual.to_arrow() == dm.train(weighted, **options).to_arrow()
