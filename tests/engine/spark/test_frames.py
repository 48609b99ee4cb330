"""DataFrame input and output follow Spark SQL's semantics."""

import datetime as dt
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

import dmspark as dm
from dmspark.engine.spark.conversion import create_spark_frame
from dmspark.engine.spark.frames import SparkFrameReader
from dmspark.engine.spark.time_zones import to_arrow_time_zone
from tests.engine.inputs import count_values
from tests.result_views import get_itemset_counts


def scan_rows(reader, columns):
    batches = reader.scan_columns(columns).collect()
    batches.sort(key=lambda batch: batch[0][0])
    return [row for _, batch in batches for row in batch.to_pylist()]


def create_collated_frame(spark, row_count):
    """Create a column k in which half of the rows are Tea, and the rest tea and Milk."""
    variant = "element_at(array('Tea', 'tea', 'Tea', 'Milk'), int(id % 4) + 1)"
    return spark.range(row_count).selectExpr(f"collate({variant}, 'UTF8_LCASE') AS k", "id")


@pytest.mark.parametrize("row_count", [1996, 2000])
def test_collated_values_are_grouped_as_spark_groups_them(spark, row_count):
    frame = create_collated_frame(spark, row_count)
    expected = {"Tea": row_count * 3 // 4, "Milk": row_count // 4}
    assert sorted(row["count"] for row in frame.groupBy("k").count().collect()) == sorted(
        expected.values()
    )
    assert count_values(frame, "k") == expected
    summary = dm.summarize(frame.select("k")).to_arrow()
    assert sorted(summary["k"].to_pylist()) == ["Milk", "Tea"]


def test_where_compares_under_the_collation(spark):
    frame = create_collated_frame(spark, 8)
    assert count_values(frame, "k", where="k=TEA") == {"Tea": frame.where("k = 'TEA'").count()}
    with pytest.raises(dm.InputError, match="supports only = and !="):
        count_values(frame, "k", where="k<n")


def test_collations_apply_inside_arrays_and_structs(spark, spark_engine):
    frame = create_collated_frame(spark, 3).selectExpr(
        "IF(id = 2, NULL, array(k, 'TEA', 'TEA', NULL)) AS items", "struct(id, k) AS pair"
    )
    items = ["TEA", "TEA", "TEA", None]
    assert scan_rows(SparkFrameReader(spark_engine, frame), ["items", "pair"]) == [
        {"items": None if i == 2 else items, "pair": {"id": i, "k": "Tea"}} for i in range(3)
    ]


def test_char_padding_is_removed(spark, spark_engine, tmp_path):
    name = f"padded_{uuid.uuid4().hex}"
    columns = "k CHAR(5), items ARRAY<CHAR(3)>, v VARCHAR(5)"
    spark.sql(f"CREATE TABLE {name} ({columns}) USING parquet LOCATION '{tmp_path}'")
    try:
        spark.sql(f"INSERT INTO {name} VALUES ('ab', array('x', 'yz'), 'c '), ('d', NULL, 'e')")
        reader = SparkFrameReader(spark_engine, f"table:{name}")
        assert {"k": "ab", "items": ["x", "yz"], "v": "c "} in scan_rows(
            reader, ["k", "items", "v"]
        )
        assert reader.normalize_literal("k", "ab  ") == "ab"
        expected_count = spark.table(name).where("k = 'ab'").count()
        assert count_values(f"table:{name}", "k", where="k=ab") == {"ab": expected_count}
    finally:
        spark.sql(f"DROP TABLE {name}")


@pytest.mark.parametrize("zone_id", ["America/New_York", "PST", "GMT+8", "UTC-03:30", "+2", "Z"])
def test_timestamps_are_read_in_the_session_time_zone(
    spark, spark_engine, set_spark_setting, zone_id
):
    set_spark_setting("spark.sql.session.timeZone", zone_id)
    frame = spark.sql("SELECT TIMESTAMP'2024-07-01 00:30:00' AS t")
    reader = SparkFrameReader(spark_engine, frame)
    assert reader.get_column_type("t") == pa.timestamp("us", spark_engine.time_zone)
    for row in [*reader.read_head(["t"], 1).to_pylist(), *scan_rows(reader, ["t"])]:
        assert row["t"].replace(tzinfo=None) == dt.datetime(2024, 7, 1, 0, 30)


def test_calendar_levels_and_where_use_the_session_time_zone(spark, set_spark_setting):
    set_spark_setting("spark.sql.session.timeZone", "Asia/Tokyo")
    frame = spark.sql("SELECT TIMESTAMP'2024-01-01 00:30:00' AS t, 'a' AS k")
    cube = dm.build_cube(
        frame, dimensions=["year(t)"], measures=["count(*)"], where="t>=2024-01-01"
    )
    assert sorted(map(str, cube.to_arrow()[0].to_pylist())) == ["2024", "None"]


def test_java_short_zone_ids_match_the_jvm(spark):
    for short_id, zone_id in spark._jvm.java.time.ZoneId.SHORT_IDS.items():
        if short_id not in ("EST", "HST", "MST"):
            assert to_arrow_time_zone(short_id) == zone_id


def test_columns_without_an_arrow_type_do_not_fail_a_job(spark):
    frame = spark.range(2).selectExpr(
        "array('a') AS items",
        "INTERVAL 1 YEAR AS months",
        "make_interval(1, 1, 1, 1) AS period",
        "TIME'10:00:00' AS time",
        "parse_json('[1]') AS document",
    )
    assert get_itemset_counts(dm.mine_itemsets(frame, min_count=1)) == {("a",): 2}
    assert count_values(frame, "months") == {"INTERVAL '1' YEAR": 2}


def test_conversion_to_spark_preserves_values(spark, set_spark_setting):
    set_spark_setting("spark.sql.session.timeZone", "America/New_York")
    nonexistent_time = dt.datetime(2024, 3, 10, 2, 30)
    table = pa.table(
        {
            "items": pa.array([[2**32 - 1]], pa.list_(pa.uint32())),
            "large": pa.array([2**64 - 1], pa.uint64()),
            "times": pa.array([[nonexistent_time]], pa.list_(pa.timestamp("ns"))),
            "label": pa.array(["a"]).dictionary_encode(),
            "clock": pa.array([dt.time(10, 30)], pa.time32("s")),
        }
    )
    expected = ([2**32 - 1], Decimal(2**64 - 1), [nonexistent_time], "a", "10:30:00")
    assert tuple(create_spark_frame(spark, table).first()) == expected


@pytest.mark.parametrize(
    "item", [pa.scalar(2**32 - 1, pa.uint32()), pa.scalar(dt.datetime(2024, 3, 10, 2, 30))], ids=str
)
def test_to_spark_preserves_items(spark, set_spark_setting, item):
    set_spark_setting("spark.sql.session.timeZone", "America/New_York")
    table = pa.table({"items": pa.array([[item.as_py()]], pa.list_(item.type))})
    assert dm.mine_itemsets(table, min_count=1).to_spark(spark).first()["items"] == [item.as_py()]
