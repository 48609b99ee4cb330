import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from scipy.stats import chi2_contingency
from sklearn.metrics import mutual_info_score
from sklearn.naive_bayes import CategoricalNB

import dmspark as dm

MODEL_NAMES = ["tree", "bayes", "rules", "knn"]


@pytest.fixture(scope="module")
def categorical_problem():
    """Return a matrix of category codes, its labels, and the arguments of a job on them."""
    generator = np.random.default_rng(2)
    matrix = generator.integers(0, 3, (400, 3))
    labels = (matrix[:, 0] + (matrix[:, 1] == 2) + generator.integers(0, 2, 400)) % 3
    table = pa.table(dict(zip("abc", matrix.T.astype(str), strict=True)) | {"y": labels})
    return matrix, labels, {"data": table, "target": "y", "categorical": list("abc")}


def test_unsmoothed_bayes_gives_the_textbook_scores(weather_path):
    model = dm.train(weather_path, target="play", model="bayes", smoothing=0)
    day = {"outlook": ["sunny"], "temperature": ["cool"], "humidity": ["high"], "windy": ["TRUE"]}
    [joint] = np.exp(model.compute_log_joint(pa.record_batch(day)))
    assert joint.round(4).tolist() == [0.0206, 0.0053]
    [row] = model.predict(day | {"windy": [True]}, probabilities=True).to_arrow().to_pylist()
    assert (row["prediction"], round(row["probability_no"], 3)) == ("no", 0.795)


def test_smoothed_bayes_agrees_with_scikit_learn(categorical_problem):
    matrix, labels, arguments = categorical_problem
    model = dm.train(model="bayes", smoothing=2, **arguments)
    rows = model.predict(arguments["data"], probabilities=True)
    peer = CategoricalNB(alpha=2).fit(matrix, labels)
    assert np.allclose(rows.to_pandas().filter(like="probability"), peer.predict_proba(matrix))
    assert rows.to_arrow()["prediction"].to_pylist() == peer.predict(matrix).tolist()


def test_attributes_rank_by_gain_and_chi_square(categorical_problem, weather_path):
    matrix, labels, arguments = categorical_problem
    rows = dm.rank_attributes(**arguments).to_arrow().to_pylist()
    for row, column in zip(rows, matrix.T, strict=True):
        assert row["gain"] == pytest.approx(mutual_info_score(column, labels) / np.log(2))
        expected = chi2_contingency(np.histogram2d(column, labels, 3)[0])
        assert (row["chi_square"], row["degrees"]) == (pytest.approx(expected[0]), expected[2])
    [best] = dm.rank_attributes(weather_path, target="play").head(1).to_pylist()
    assert (best["attribute"], round(best["gain"], 3)) == ("outlook", 0.247)


def test_rules_are_ordered_by_confidence_and_the_first_match_decides(categorical_problem):
    arguments = categorical_problem[2]
    model = dm.train(model="rules", min_support="2%", min_confidence=0.55, **arguments)
    rules = model.to_arrow().to_pylist()
    rows = model.predict(arguments["data"]).to_arrow().to_pylist()

    def is_match(row, rule):
        return {f"{name} = {row[name]}" for name in "abc"} >= set(rule["antecedent"])

    first_matches = [next(i for i, rule in enumerate(rules) if is_match(row, rule)) for row in rows]
    assert Counter(first_matches) == dict(enumerate(rule["count"] for rule in rules))
    expected_predictions = [rules[index]["prediction"] for index in first_matches]
    assert [str(row["prediction"]) for row in rows] == expected_predictions
    outcomes = [
        [str(row["y"]) == rule["prediction"] for row in rows if is_match(row, rule)]
        for rule in rules[:-1]
    ]
    confidences = list(map(np.mean, outcomes))
    assert confidences == sorted(confidences, reverse=True)
    assert min(confidences) >= 0.55
    assert min(map(sum, outcomes)) >= 8
    assert rules[-1]["antecedent"] == []


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_a_saved_model_gives_the_same_predictions(mixed_table, tmp_path, model_name):
    model = dm.train(mixed_table, target="y", model=model_name, cost={"high": {"low": 4}})
    for extension in (".parquet", ".csv", ".html"):
        model.write(tmp_path / f"model{extension}")
    metadata = pq.read_metadata(tmp_path / "model.parquet").metadata
    assert json.loads(metadata[b"dmspark"])["format_version"]
    loaded = dm.load(tmp_path / "model.parquet")
    actual = loaded.predict(mixed_table, probabilities=True).to_arrow()
    assert actual == model.predict(mixed_table, probabilities=True).to_arrow()
    assert actual.select(mixed_table.column_names) == mixed_table
    assert repr(loaded) == repr(model)


@pytest.mark.parametrize("model_name", MODEL_NAMES[1:])
def test_spark_gives_the_same_model_and_predictions(mixed_table, spark, model_name):
    options = {"target": "y", "model": model_name, "columns": ["z", "colour"]}
    options |= {"scale": "range"} if model_name == "knn" else {}
    model = dm.train(mixed_table[:500], spark=spark, plan="count", **options)
    expected = dm.train(mixed_table[:500], **options).predict(mixed_table).to_arrow()
    assert model.predict(mixed_table, spark=spark).to_arrow() == expected


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_an_unseen_category_counts_as_missing(mixed_table, model_name):
    model = dm.train(mixed_table, target="y", model=model_name)
    table = {"x": [0.3] * 2, "z": [1] * 2, "colour": ["pink", None]}
    rows = model.predict(table, probabilities=True)
    unseen_row, missing_row = rows.to_arrow().drop_columns("colour").to_pylist()
    assert unseen_row == missing_row
    assert "colour that was absent from training" in rows.stats.notes[0]
    with pytest.raises(dm.InputError, match=r"no column x.*the model needs it"):
        model.predict(mixed_table.drop_columns("x"))


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_a_single_class_is_always_predicted(model_name):
    model = dm.train({"x": [1, 2, 3], "y": [True] * 3}, target="y", model=model_name)
    assert model.predict({"x": [9, None]}).to_arrow()["prediction"].to_pylist() == [True, True]
    assert "in every row" in model.stats.notes[0]


def test_a_prediction_never_replaces_a_column():
    table = {"x": [1, 2], "prediction": ["a", "b"]}
    rows = dm.train(table, target="prediction").predict(table).to_arrow()
    assert rows.column_names == ["x", "prediction", "new_prediction"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "target is required"),
        ({"target": "why"}, "no column why"),
        ({"target": "y", "model": "trees"}, "did you mean tree"),
        ({"target": "y", "model": "bayes", "max_depth": 2}, "max_depth does not apply"),
        ({"target": "y", "cost": ["low,hi,2"]}, "names hi"),
        ({"target": "y", "cost": ["low,high"]}, "a predicted class and a number"),
        ({"target": "y", "cost": ["low,high,-2"]}, "must not cost less"),
        ({"target": "x"}, "more than 1,000 classes"),
        ({"target": "y", "where": "z>99"}, "has no rows"),
        ({"target": "y", "exclude": ["x", "z", "colour"]}, "no usable feature column"),
    ],
)
def test_invalid_options_are_explained(mixed_table, options, message):
    with pytest.raises(dm.InputError, match=message):
        dm.train(mixed_table, **options)


def test_the_commands_train_predict_and_search(mixed_table, tmp_path):
    def run_dmspark(*arguments):
        command = [sys.executable, "-m", "dmspark", *arguments]
        output = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
        return pyarrow.csv.read_csv(pa.BufferReader(output)) if output else None

    pyarrow.csv.write_csv(mixed_table, tmp_path / "in.csv")
    run_dmspark("train", "in.csv", "--target", "y", "--cost", "low,mid,3", "-o", "model.parquet")
    model = dm.train(mixed_table, target="y", cost={("low", "mid"): 3})
    expected = model.predict(mixed_table).to_arrow()["prediction"]
    assert run_dmspark("predict", "model.parquet", "in.csv")["prediction"] == expected
    similar_rows = run_dmspark("similar", "in.csv", "--target", "z=3", "--tolerance", "z=1")
    assert set(similar_rows["z"].to_pylist()) == {2, 3, 4}
