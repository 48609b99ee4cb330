import json
import random

import pytest
from pyspark import cloudpickle
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml import fpm as mllib

import dmspark as dm
from dmspark.ml import fpm, prediction

MODEL_OPTIONS = {"minSupport": 0.0625, "minConfidence": 0.5, "numPartitions": 2}
#: Microsecond instants on both sides of the hour that New York repeats.
TIMESTAMP_ITEM = "timestamp_micros(1762059600000001 + 1200000001 * cast(ascii(x) - 97 as long))"


@pytest.fixture(scope="module")
def baskets(spark):
    rng = random.Random(0)
    rows = [(index, rng.sample("abcdefg", rng.randint(0, 5))) for index in range(64)] + [(64, None)]
    return spark.createDataFrame(rows, "id long, items array<string>").coalesce(2).cache()


@pytest.fixture(scope="module")
def models(baskets):
    """Return dmspark's model and MLlib's."""
    return [module.FPGrowth(**MODEL_OPTIONS).fit(baskets) for module in (fpm, mllib)]


@pytest.fixture
def new_york_session(spark):
    previous_zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    yield spark
    spark.conf.set("spark.sql.session.timeZone", previous_zone)


def normalize_value(value):
    if isinstance(value, list):
        return sorted(map(normalize_value, value))
    return round(value, 9) if isinstance(value, float) else value


def collect_sorted(frame):
    return sorted([normalize_value(value) for value in row] for row in frame.collect())


def assert_frames_equal(actual, expected):
    assert actual.schema == expected.schema
    assert collect_sorted(actual) == collect_sorted(expected) != []


def list_public_members(instance):
    return {name for name in dir(instance) if not name.startswith("_")}


@pytest.mark.parametrize("class_name", ["FPGrowth", "PrefixSpan"])
def test_parameters_defaults_and_methods_equal_mllibs(spark, class_name):
    actual, expected = getattr(fpm, class_name)(), getattr(mllib, class_name)()
    assert actual.explainParams() == expected.explainParams()
    assert list_public_members(expected) <= list_public_members(actual)


def test_a_model_returns_mllibs_tables(models, baskets):
    actual, expected = models
    assert_frames_equal(actual.freqItemsets, expected.freqItemsets)
    assert_frames_equal(actual.associationRules, expected.associationRules)
    assert_frames_equal(actual.transform(baskets), expected.transform(baskets))
    assert list_public_members(expected) <= list_public_members(actual)


def test_min_confidence_changes_without_refitting(models, baskets):
    assert_frames_equal(
        *(model.transform(baskets, {model.minConfidence: 0.75}) for model in models)
    )


def test_predictions_are_ordered_as_with_the_redundant_rules(models, baskets):
    rows = baskets.where("items is not null").orderBy("id").collect()
    rules = dm.mine_rules([row["items"] for row in rows], min_support=0.0625, min_confidence=0.5)
    expected = {}
    for row in rules.recommend([row["items"] for row in rows], top=7).head(1000).to_pylist():
        expected.setdefault(row["record"] - 1, []).append(row["item"])
    predictions = models[0].transform(baskets).collect()
    assert {row.id: row.prediction for row in predictions if row.prediction} == expected != {}


def test_a_large_predictor_is_not_part_of_the_closure(spark, models, baskets, monkeypatch):
    rules = dm.mine_rules([list(range(15))], min_count=1).to_arrow()
    assert len(rules) > 200_000
    assert len(cloudpickle.dumps(prediction.distribute_predictor(spark, rules))) < 10_000
    monkeypatch.setattr(prediction, "MAX_CLOSURE_BYTES", 0)
    assert_frames_equal(*(model.transform(baskets, {model.minConfidence: 0.6}) for model in models))


def test_a_saved_pipeline_loads_with_dmspark_stages(models, baskets, tmp_path):
    pipeline_path, model_path = str(tmp_path / "pipeline"), str(tmp_path / "model")
    Pipeline(stages=[fpm.FPGrowth(**MODEL_OPTIONS)]).save(pipeline_path)
    Pipeline.load(pipeline_path).fit(baskets).write().overwrite().save(model_path)
    loaded = PipelineModel.load(model_path)
    assert isinstance(loaded.stages[0], fpm.FPGrowthModel)
    assert_frames_equal(loaded.transform(baskets), models[1].transform(baskets))


@pytest.mark.parametrize(("writer", "reader"), [(fpm, mllib), (mllib, fpm)])
def test_models_and_estimators_load_in_both_directions(models, tmp_path, writer, reader):
    models[writer is mllib].save(str(tmp_path / "model"))
    loaded_model = reader.FPGrowthModel.load(str(tmp_path / "model"))
    assert type(loaded_model) is reader.FPGrowthModel
    assert_frames_equal(loaded_model.associationRules, models[1].associationRules)
    estimator = writer.FPGrowth(**MODEL_OPTIONS, itemsCol="basket")
    estimator.save(str(tmp_path / "estimator"))
    loaded = reader.FPGrowth.load(str(tmp_path / "estimator"))
    assert type(loaded) is reader.FPGrowth
    assert (loaded.uid, loaded.explainParams()) == (estimator.uid, estimator.explainParams())


def test_an_estimator_saved_under_the_dmspark_class_name_loads(spark, tmp_path):
    metadata = {"class": "dmspark.ml.fpm.FPGrowth", "sparkVersion": "4.0.0", "uid": "FPGrowth_1"}
    metadata |= {"paramMap": {"minSupport": 0.1}, "defaultParamMap": {"itemsCol": "items"}}
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata" / "part-00000.txt").write_text(json.dumps(metadata))
    assert fpm.FPGrowth.load(str(tmp_path)).getMinSupport() == 0.1
    with pytest.raises(dm.InputError, match="expected an FPGrowthModel"):
        fpm.FPGrowthModel.load(str(tmp_path))


@pytest.mark.parametrize(
    "item_expression",
    [
        "ascii(x)",
        "date_add(date'2020-01-01', ascii(x))",
        TIMESTAMP_ITEM,
        "timestampadd(microsecond, ascii(x), timestamp_ntz'2025-03-09 02:30:00')",
        f"struct({TIMESTAMP_ITEM} as time, timestamp_ntz'2025-03-09 02:30:00.000001' as local)",
        "struct(x as name, 1 as n)",
        "collate(translate(x, 'b', 'A'), 'UTF8_LCASE')",
        "element_at(array('a', ' a', '', 'NaN', '1', '1.0', 'a|b'), ascii(x) - 96)",
    ],
)
def test_items_keep_their_type_and_value(new_york_session, baskets, item_expression):
    typed = baskets.selectExpr("id", f"transform(items, x -> {item_expression}) as items")
    actual, expected = (
        module.FPGrowth(minSupport=0.125, minConfidence=0.5).fit(typed) for module in (fpm, mllib)
    )
    predictions = collect_sorted(actual.transform(typed))
    assert predictions == collect_sorted(expected.transform(typed))
    assert any(predicted_items for *_, predicted_items in predictions)
    assert actual.freqItemsets.dtypes == expected.freqItemsets.dtypes


def test_no_rows_give_an_empty_model(baskets):
    model = fpm.FPGrowth().fit(baskets.limit(0))
    assert model.freqItemsets.count() == model.associationRules.count() == 0
    assert {len(row.prediction) for row in model.transform(baskets).collect()} == {0}


def test_untyped_empty_arrays_are_empty_baskets(spark, models):
    empty_baskets = spark.range(2).selectExpr("id", "array() as items")
    empty_model = fpm.FPGrowth().fit(empty_baskets)
    assert empty_model.freqItemsets.collect() == empty_model.associationRules.collect() == []
    for model in (empty_model, models[0]):
        predictions = model.transform(empty_baskets)
        assert collect_sorted(predictions) == [[0, [], []], [1, [], []]]
        assert predictions.dtypes[-1] == ("prediction", "array<void>")
    empty_sequences = spark.sql("select array(array()) as sequence")
    assert fpm.PrefixSpan().findFrequentSequentialPatterns(empty_sequences).collect() == []


def test_prefixspan_returns_mllibs_patterns(spark):
    rng = random.Random(1)
    rows = [([rng.sample(range(4), rng.randint(1, 2)) for _ in range(4)],) for _ in range(16)]
    frame = spark.createDataFrame([*rows, (None,)], "sequence array<array<int>>").coalesce(2)
    actual, expected = (
        module.PrefixSpan(minSupport=0.25, maxPatternLength=3).findFrequentSequentialPatterns(frame)
        for module in (fpm, mllib)
    )

    def collect_patterns(patterns):
        return sorted((list(map(sorted, events)), count) for events, count in patterns.collect())

    assert actual.schema == expected.schema
    assert collect_patterns(actual) == collect_patterns(expected)


def test_exact_thresholds_duplicates_and_nulls_are_handled(spark):
    rows = [(["a", "b", "a", None],)] * 7 + [(["c"],)] * 18
    model = fpm.FPGrowth(minSupport=0.28).fit(spark.createDataFrame(rows, "items array<string>"))
    expected = [[["a"], 7], [["a", "b"], 7], [["b"], 7], [["c"], 18]]
    assert collect_sorted(model.freqItemsets) == expected


def test_a_column_that_is_not_an_array_is_refused(baskets):
    with pytest.raises(dm.InputError, match="must be an array, not bigint"):
        fpm.FPGrowth(itemsCol="id").fit(baskets)
