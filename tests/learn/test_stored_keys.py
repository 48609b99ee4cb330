"""Values that must not change: the hash that assigns folds, and the keys of stored settings."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dmspark as dm
from dmspark.learn.data.folds import hash_row_contents

TABLE = {
    "x": [index * 7 % 23 for index in range(40)],
    "c": list("abcd" * 10),
    "y": ["p" if index * 5 % 7 < 3 else "q" for index in range(40)],
}
CLASSIFIER_KEYS = {"model", "target", "attributes", "missing", "classes", "class_type", "cost"}


def read_stored_settings(result, directory):
    result.write(directory / "result.parquet")
    metadata = pq.read_metadata(directory / "result.parquet").metadata
    return json.loads(metadata[b"dmspark"])["settings"]


def test_row_hashes_keep_their_values():
    categories = pa.array(["a", None, "b", "a"]).dictionary_encode()
    batch = pa.record_batch({"x": [0.5, float("nan"), -0.0, 3.0], "c": categories})
    assert hash_row_contents(batch).tolist() == [
        15437569597965296274,
        10202171963541113414,
        1788082805035391990,
        813276767080146281,
    ]


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("kfold", [0.4] * 4),
        ("subsampling", [7 / 13, 5 / 13, 7 / 13]),
        ("bootstrap", [0.5, 5 / 13, 7 / 13]),
    ],
)
def test_a_seed_keeps_its_splits(method, expected):
    options = {"model": "knn", "k": 1, "folds": 4, "repeats": 3, "seed": 5}
    evaluation = dm.evaluate(TABLE, target="y", method=method, **options)
    assert evaluation.settings["accuracies"] == pytest.approx(expected)


def test_attributes_keep_their_stored_form(tmp_path):
    model = dm.train(TABLE, target="y", model="bayes", bins=2)
    common = {"has_missing": False, "scale": 1.0}
    assert read_stored_settings(model, tmp_path)["attributes"] == [
        {"name": "x", "categories": None, "cuts": [11.5], "mean": 11.15, **common},
        {"name": "c", "categories": list("abcd"), "cuts": [], "mean": 0.0, **common},
    ]


@pytest.mark.parametrize(
    ("model", "extra_keys"),
    [("tree", set()), ("rules", set()), ("bayes", {"smoothing"}), ("knn", {"k"})],
)
def test_models_keep_their_stored_keys(tmp_path, model, extra_keys):
    settings = read_stored_settings(dm.train(TABLE, target="y", model=model), tmp_path)
    assert settings.keys() >= CLASSIFIER_KEYS | extra_keys


def test_evaluations_keep_their_stored_keys(tmp_path):
    settings = read_stored_settings(dm.evaluate(TABLE, target="y", folds=2), tmp_path)
    expected = {"method", "accuracies", "model", "target", "classes", "confusion", "roc"}
    assert settings.keys() >= expected
