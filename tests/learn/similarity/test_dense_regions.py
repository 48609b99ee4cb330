import numpy as np
import pytest

import dmspark as dm


@pytest.fixture(scope="module")
def table():
    """Return rows of which a tenth have both a high x and the kind b."""
    generator, row_count = np.random.default_rng(6), 4000
    is_inside = generator.random(row_count) < 0.1
    x = np.where(
        is_inside, generator.integers(8, 10, row_count), generator.integers(0, 10, row_count)
    )
    kind = np.where(is_inside, "b", generator.choice(list("abcde"), row_count))
    return {
        "numeric_noise": generator.random(row_count),
        "categorical_noise": generator.choice(list("uv"), row_count),
        "x": x,
        "kind": kind,
    }


@pytest.mark.parametrize("reference", ["independent", "uniform"])
def test_a_generated_region_is_reported_with_its_true_lift(table, reference):
    [best] = dm.dense_regions(table, reference=reference).head(1).to_pylist()
    is_high, is_b = table["x"] > 7, table["kind"] == "b"
    expected_support = is_high.mean() * is_b.mean() if reference == "independent" else 0.2 * 0.2
    assert sorted(best["conditions"]) == ["kind = b", "x > 7.5"]
    assert best["count"] == (is_high & is_b).sum()
    assert best["lift"] == pytest.approx((is_high & is_b).mean() / expected_support)


def test_independent_columns_have_no_dense_region(table):
    assert len(dm.dense_regions(table, exclude="kind")) == 0


def test_a_wide_table_tries_a_bounded_number_of_roots(table, monkeypatch):
    monkeypatch.setattr("dmspark.learn.similarity.reference_tree.MAX_ROOT_CANDIDATES", 3)
    regions = dm.dense_regions(table, max_depth=2)
    assert regions.stats.rounds == 3
    assert "3 of 4 columns were tried" in regions.stats.notes[0]


def test_spark_gives_the_same_regions(table, spark):
    options = {"reference": "uniform", "max_depth": 2}
    actual = dm.dense_regions(table, spark=spark, plan="count", **options)
    assert actual.to_arrow() == dm.dense_regions(table, **options).to_arrow()
