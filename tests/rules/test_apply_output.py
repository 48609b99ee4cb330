"""`match`, `recommend` and `predict` on the workers give the rows that they give in memory."""

import pyarrow as pa
import pytest

import dmspark as dm
from dmspark.errors import LimitError
from dmspark.mining.apply import match
from tests.result_views import get_sorted_rows
from tests.rules.test_output import assert_equal_results, generate_baskets, limit_buckets

BASKETS = generate_baskets(200, 7, 0.5)
ORDERS = {
    "order": [f"o{index}" for index, basket in enumerate(BASKETS) for _ in basket],
    "item": [item for basket in BASKETS for item in basket],
}
GRAPHS = [
    {"nodes": list(nodes), "edges": [{"source": 0, "target": 1}, {"source": 1, "target": 2}]}
    for nodes in ("abc", "abc", "cba", "abd")
]
MINERS_AND_RECORDS = {
    "itemsets": (dm.mine_itemsets, BASKETS, {}),
    "sequences": (dm.mine_sequences, list(map(list, ["abcab", "baabc", "cc"])), {"max_gap": 2}),
    "subtrees": (dm.mine_subtrees, ["a(b, c(a))", "a(c(a), b)", "c(a)"], {}),
    "subgraphs": (dm.mine_subgraphs, GRAPHS, {}),
}
TRAINING_ROWS = {"x": [1, 2, 8, 9], "colour": list("rrgg"), "y": list("ppqq")}
NEW_ROWS = {"x": [0, 7, None], "colour": ["r", "blue", "g"], "prediction": [1, 2, 3]}


@pytest.mark.parametrize("records", [False, True])
@pytest.mark.parametrize("family", MINERS_AND_RECORDS)
def test_written_matches_equal_those_in_memory(family, records, tmp_path):
    mine, data, options = MINERS_AND_RECORDS[family]
    patterns = mine(data, min_count=2, output=tmp_path / "p", **options)
    with limit_buckets(2000) as memory:
        dm.match(tmp_path / "p", data[1:], records=records, output=tmp_path / "m", **memory)
    assert_equal_results(dm.load(tmp_path / "m"), patterns.match(data[1:], records=records))


@pytest.mark.parametrize("records", [False, True])
def test_spark_writes_matches_under_the_time_constraints(records, spark, tmp_path):
    mine, data, options = MINERS_AND_RECORDS["sequences"]
    patterns = mine(data, min_count=2, **options)
    written = patterns.match(data, records=records, output=tmp_path / "m", spark=spark)
    assert_equal_results(written, patterns.match(data, records=records))


def test_only_an_explicit_max_matches_limits_the_output(tmp_path, monkeypatch):
    monkeypatch.setattr(match, "DEFAULT_MAX_MATCHES", 2)
    itemsets, baskets = dm.mine_itemsets([[1, 2]], min_count=1), [[1, 2]]
    with pytest.raises(LimitError, match="max_matches=2"):
        itemsets.match(baskets, records=True)
    with pytest.raises(LimitError, match="max_matches=2"):
        itemsets.match(baskets, records=True, max_matches=2, output=tmp_path / "m")
    assert len(itemsets.match(baskets, records=True, output=tmp_path / "m")) == 3


def test_written_recommendations_equal_those_in_memory(engine_options, tmp_path):
    rules, options = dm.mine_rules(BASKETS, min_count=10), {"by": "order", "item": "item", "top": 2}
    rules.recommend(ORDERS, output=tmp_path / "r", **options, **engine_options)
    written, expected = dm.load(tmp_path / "r"), rules.recommend(ORDERS, **options)
    assert_equal_results(written, expected)
    assert repr(written) == repr(expected)


def test_written_predictions_equal_those_in_memory(engine_options, tmp_path):
    model = dm.train(TRAINING_ROWS, target="y", model="bayes")
    model.predict(NEW_ROWS, probabilities=True, output=tmp_path / "p", **engine_options)
    assert_equal_results(dm.load(tmp_path / "p"), model.predict(NEW_ROWS, probabilities=True))


@pytest.mark.parametrize("kind", ["tree", "rules", "knn"])
def test_the_command_writes_the_predictions_of_any_model(kind, run_command, tmp_path):
    model = dm.train(TRAINING_ROWS, target="y", model=kind)
    model.write(tmp_path / "model.parquet")
    (path := tmp_path / "rows.csv").write_text("x,colour\n0,r\n7,g\n")
    assert run_command("predict", tmp_path / "model.parquet", path, "-o", f"{tmp_path}/p/")[0] == 0
    assert_equal_results(dm.load(tmp_path / "p"), model.predict(path))


def create_counting_frame(spark, columns):
    """Return a DataFrame, and an accumulator of the batches that it has computed."""
    frame, batch_count = spark.createDataFrame(pa.table(columns)), spark.sparkContext.accumulator(0)

    def count_batches(batches):
        for batch in batches:
            batch_count.add(1)
            yield batch

    return frame.mapInArrow(count_batches, frame.schema), batch_count


@pytest.mark.parametrize(
    ("columns", "options"),
    [(ORDERS, {"by": "order", "item": "item"}), ({"items": BASKETS}, {"item": "items"})],
)
def test_recommendations_for_a_frame_stay_on_the_workers(columns, options, spark):
    rules, frame = dm.mine_rules(BASKETS, min_count=10), spark.createDataFrame(pa.table(columns))
    frame = frame.coalesce(1)
    deferred, expected = rules.recommend(frame, **options), rules.recommend(columns, **options)
    assert "MapInArrow" in deferred.to_spark()._jdf.queryExecution().analyzed().toString()
    assert get_sorted_rows(deferred.to_spark().toArrow()) == get_sorted_rows(expected.to_arrow())
    assert deferred.format_heading() == expected.format_heading()


def test_predictions_for_a_frame_are_computed_on_demand(spark):
    model = dm.train(TRAINING_ROWS, target="y", model="bayes")
    frame, batch_count = create_counting_frame(spark, NEW_ROWS)
    deferred, expected = model.predict(frame), model.predict(NEW_ROWS)
    predictions = deferred.to_spark()
    assert batch_count.value == 0
    assert get_sorted_rows(predictions.toArrow()) == get_sorted_rows(expected.to_arrow())
    assert deferred.to_arrow().to_pylist() == expected.to_arrow().to_pylist()
    assert (deferred.stats.notes, deferred.model) == (expected.stats.notes, model)
