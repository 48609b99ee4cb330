import numpy as np
import pyarrow as pa
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import adjusted_rand_score, r2_score
from sklearn.preprocessing import StandardScaler

import dmspark as dm


@pytest.fixture(scope="module")
def blobs():
    """Three groups, in columns of very different scales."""
    generator, groups = np.random.default_rng(7), np.arange(90) % 3
    a, b = (np.array([[0, 0], [8, 0], [0, 8]])[groups] + generator.normal(size=(90, 2))).T
    return pa.table({"a": a * 1000 + 5e4, "b": b / 100, "y": groups})


def reload_model(model, directory):
    model.write(directory / "model.parquet")
    loaded = dm.load(directory / "model.parquet")
    assert repr(loaded) == repr(model)
    return loaded


@pytest.mark.parametrize(("model_name", "class_count"), [("svm", 2), ("svm", 3), ("mlp", 3)])
def test_classifiers_separate_groups_after_a_reload(
    blobs, spark, tmp_path, model_name, class_count
):
    where = f"y<{class_count}"
    model = dm.train(
        blobs, target="y", model=model_name, max_iterations=6, spark=spark, where=where
    )
    assert reload_model(model, tmp_path).evaluate(blobs, where=where).accuracy == 1


def test_logistic_probabilities_agree_with_scikit_learn(blobs, spark):
    table = blobs.set_column(2, "y", pa.array(np.arange(90) % 3 + np.arange(90) % 2 > 1))
    model = dm.train(table, target="y", model="logistic", regularization=0.1, spark=spark)
    matrix = StandardScaler().fit_transform(table.to_pandas()[["a", "b"]])
    expected = LogisticRegression(alpha=0.1 * 90).fit(matrix, table["y"]).predict_proba(matrix)
    actual = model.predict(table, probabilities=True).to_arrow()["probability_true"]
    assert np.allclose(actual, expected[:, 1], atol=1e-3)


def test_regression_imputes_encodes_and_reports_in_the_units_of_the_columns(spark):
    x, kind = np.arange(20.0), np.array(["u", "v"] * 10)
    table = {
        "x": [*x, None],
        "kind": [*kind, "u"],
        "y": [*(3 * x + 5 * (kind == "v")), 3 * x.mean()],
    }
    model = dm.train(table, target="y", model="linear", spark=spark, plan="count")
    assert model.to_arrow()["weights"][0][0].as_py() == pytest.approx(3, abs=1e-3)
    predicted = model.predict(table).to_arrow()["prediction"]
    assert np.allclose(predicted, table["y"], atol=1e-2)
    noisy_target = np.add(table["y"], np.arange(21) % 3)
    r_squared = model.evaluate(table | {"y": noisy_target}).measure("r_squared")
    assert r_squared == pytest.approx(r2_score(noisy_target, predicted))


@pytest.mark.parametrize("model_name", ["kmeans", "bisecting_kmeans", "gaussian_mixture"])
def test_clusterings_recover_the_groups(blobs, spark, tmp_path, model_name):
    options = {"model": model_name, "k": 3, "exclude": "y", "max_iterations": 8, "spark": spark}
    rows = dm.cluster(blobs, save_model=tmp_path / "saved.parquet", **options).to_arrow()
    assert adjusted_rand_score(rows["y"], rows["cluster"]) > 0.9
    assert dm.load(tmp_path / "saved.parquet").predict(blobs).to_arrow() == rows


def test_components_agree_with_scikit_learn(blobs, spark, tmp_path):
    rows, peer = dm.cluster(blobs, model="pca", k=2, spark=spark), PCA(2)
    expected = peer.fit_transform(StandardScaler().fit_transform(blobs.to_pandas()))
    assert np.allclose(abs(rows.to_pandas().filter(like="component")), abs(expected))
    explained_variance = reload_model(rows.model, tmp_path).to_arrow()["share"]
    assert np.allclose(explained_variance, peer.explained_variance_ratio_)


def test_an_mllib_model_is_cross_validated(blobs, spark):
    options = {"model": "logistic", "folds": 2, "max_iterations": 3, "spark": spark}
    evaluation = dm.evaluate(blobs, target="y", **options)
    assert (evaluation.accuracy, evaluation.measure("roc_area", 1)) == (1, 1)


def test_an_svm_of_one_class_predicts_it_and_has_no_probabilities(blobs, spark):
    model = dm.train(blobs, target="y", model="svm", where="y=1", spark=spark)
    assert set(model.predict(blobs).to_arrow()["prediction"].to_pylist()) == {1}
    with pytest.raises(dm.InputError, match="no probabilities"):
        model.predict(blobs, probabilities=True)


@pytest.mark.parametrize("factor", [1, 10**7], ids=["expanded", "weight column"])
def test_a_weighted_regression_agrees_with_scikit_learn(blobs, spark, factor):
    weights, matrix = (np.arange(90) % 7 + 1) * factor, blobs.to_pandas()[["a", "b"]]
    table = blobs.append_column("n", pa.array(weights))
    model = dm.train(table, target="y", model="linear", weight="n", spark=spark)
    peer = LinearRegression().fit(matrix, blobs["y"], weights)
    assert np.allclose(model.predict(blobs).to_arrow()["prediction"], peer.predict(matrix))
    r_squared = model.evaluate(table, weight="n").measure("r_squared")
    assert r_squared == pytest.approx(peer.score(matrix, blobs["y"], weights))


def test_large_weights_determine_centres_and_cluster_sizes(spark):
    table = {"x": [0, 1, 100, 104], "n": np.array([1, 1, 6, 2]) * 10**7}
    model = dm.cluster(table, k=2, weight="n", max_iterations=3, spark=spark).model.to_arrow()
    assert np.allclose(model["centre"].to_pylist(), [[101], [0.5]])
    assert np.allclose(model["share"], [0.8, 0.2])
    with pytest.raises(dm.LimitError, match="scale the weights down"):
        dm.cluster(table, model="pca", k=1, weight="n", spark=spark)


def test_components_of_weighted_rows_equal_those_of_repeated_rows(blobs, spark, monkeypatch):
    monkeypatch.setattr("dmspark.learn.data.training_data.MAX_EXPANDED_VALUES", 0)
    weights = np.arange(90) % 7 + 1
    model = dm.train(
        blobs.append_column("n", pa.array(weights)), model="pca", weight="n", spark=spark
    )
    peer = PCA(2).fit(StandardScaler().fit_transform(np.repeat(blobs.to_pandas(), weights, axis=0)))
    assert np.allclose(model.to_arrow()["share"], peer.explained_variance_ratio_)
