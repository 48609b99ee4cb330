from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from tests.naive import learn as naive

PEOPLE = {"height": [167, 169, 168, 171], "weight": [43, 45, 44, 45]}
TARGET = {"height": 168, "weight": 45}
FEATURES = ["a", "b", "c"]


def generate_points(seed, row_count):
    generator = np.random.default_rng(seed)
    columns = {name: generator.integers(0, 12, row_count) for name in "ab"}
    columns |= {name: generator.choice(list("uvw"), row_count) for name in "cy"}
    return pa.table(columns | {"index": np.arange(row_count)})


def find_people(**options):
    rows = dm.find_similar(PEOPLE, target=TARGET, **options).to_arrow().to_pylist()
    return [(row["height"], row["weight"]) for row in rows]


def test_tolerances_and_ties_are_inclusive(engine_options):
    actual = find_people(tolerance={"height": 2, "weight": 3}, **engine_options)
    assert actual == [(169, 45), (168, 44), (167, 43)]
    assert find_people(k=1, **engine_options) == [(169, 45), (168, 44)]


def test_decimals_tie_despite_float_rounding():
    table = {"x": [0.9, 1.1, 1.2, None]}
    assert len(dm.find_similar(table, target={"x": 1}, tolerance={"x": 0.1})) == 2
    rows = dm.find_similar(table, target={"x": 1}, k=1)
    assert (len(rows), sum(rows.stats.dropped.values())) == (2, 1)
    assert len(dm.find_similar(table, target={"x": 5}, tolerance={"x": 0.1})) == 0


def test_scaling_removes_the_effect_of_units():
    table = {"pay": [1000, 1100, 3000], "age": [60, 20, 20]}
    for scale, expected_age in {"none": 60, "standard": 20, "range": 20}.items():
        rows = dm.find_similar(table, target={"pay": 1000, "age": 20}, k=1, scale=scale)
        assert rows.to_arrow()["age"].to_pylist() == [expected_age]


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(1, 4000), st.integers(1, 60))
def test_partitions_merge_to_the_nearest_rows(seed, row_count, k):
    table, target = generate_points(seed, row_count), {"a": 3, "b": 7, "c": "u"}
    actual = dm.find_similar(table, target=target, k=k, memory="1MB").to_arrow()
    expected = naive.find_nearest(table.to_pylist(), target, FEATURES, k)
    assert sorted(actual["index"].to_pylist()) == [row["index"] for row in expected]


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(20, 600), st.integers(1, 20))
def test_all_nearest_neighbours_vote(seed, row_count, k):
    table = generate_points(seed, row_count)
    model = dm.train(table, target="y", model="knn", k=k, scale="none", columns=FEATURES)
    for row in (
        model.predict(generate_points(seed + 1, 10), probabilities=True).to_arrow().to_pylist()
    ):
        neighbours = naive.find_nearest(table.to_pylist(), row, FEATURES, k)
        votes = Counter(neighbour["y"] for neighbour in neighbours)
        expected = [votes[name] / votes.total() for name in model.classes]
        assert [row[f"probability_{name}"] for name in model.classes] == pytest.approx(expected)


def test_outliers_are_farthest_from_their_neighbours(engine_options):
    rows = generate_points(5, 200).to_pylist()
    distances = [
        sorted(naive.compute_distance(row, other, FEATURES) for other in rows)[3] for row in rows
    ]
    options = {"k": 3, "scale": "none", "columns": FEATURES, "plan": "count", **engine_options}
    for selection, min_distance in (({"top": 4}, sorted(distances)[-4]), ({"radius": 1.5}, 1.51)):
        actual = dm.find_outliers(rows, **selection, **options).to_arrow().to_pydict()
        expected = {index: d for index, d in enumerate(distances) if d >= min_distance}
        assert expected
        assert dict(zip(actual["index"], actual["distance"], strict=True)) == pytest.approx(
            expected
        )
