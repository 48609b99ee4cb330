"""Parquet files on Spark."""

import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dmspark as dm
from dmspark.engine import list_files
from tests.engine.inputs import count_values, write_files


def write_parts(directory, *parts):
    for index, columns in enumerate(parts):
        pq.write_table(pa.table(columns), directory / f"{index}.parquet")


def scan_rows(listing, columns):
    batches = listing.scan_parquet(columns, 100).collect()
    batches.sort(key=lambda batch: (batch[0].file_index, batch[1][0]))
    return [row for *_, batch in batches for row in batch.to_pylist()]


@pytest.mark.parametrize(
    ("second_value", "expected_type"),
    [(pa.array([2], pa.int32()), pa.int32()), ([2**40], pa.int64()), ([2.5], pa.float64())],
)
def test_parts_with_different_columns_and_types_are_unified(
    spark_engine, tmp_path, second_value, expected_type
):
    write_parts(tmp_path, {"x": pa.array([1], pa.int32())}, {"y": ["a"], "x": second_value})
    listing = list_files(spark_engine, str(tmp_path))
    assert listing.read_parquet_head(5).schema.types == [expected_type, pa.string()]
    expected = [{"x": 1, "y": None}, {"x": pa.array(second_value)[0].as_py(), "y": "a"}]
    assert scan_rows(listing, ["x", "y"]) == expected
    assert scan_rows(listing, ["y"]) == [{"y": None}, {"y": "a"}]
    assert listing.estimate_parquet_rows() == 2


def test_parts_with_conflicting_types_are_named(spark, tmp_path):
    write_parts(tmp_path, {"x": [1.5]}, {"x": [dt.date(2024, 1, 1)]})
    with pytest.raises(dm.InputError, match=r"double in .*0\.parquet and date32.* in .*1\.parquet"):
        count_values(tmp_path, "x", spark=spark)


def test_types_that_spark_cannot_infer_are_read(spark, spark_engine, tmp_path):
    table = pa.table(
        {
            "k": ["a"],
            "milliseconds": pa.array([dt.time(10, 30)], pa.time32("ms")),
            "microseconds": pa.array([dt.time(10, 30, 0, 1)], pa.time64("us")),
            "nanoseconds": pa.array([1_700_000_000_123_456_789], pa.timestamp("ns")),
            "duration": pa.array([5], pa.duration("s")),
            "unsigned": pa.array([[2**64 - 1]], pa.list_(pa.uint64())),
            "empty": pa.nulls(1),
        }
    )
    pq.write_table(table, tmp_path / "0.parquet")
    listing = list_files(spark_engine, str(tmp_path))
    assert listing.read_parquet_head(5).equals(table)
    assert scan_rows(listing, table.column_names) == table.to_pylist()
    assert count_values(tmp_path, "k", spark=spark) == {"a": 1}


def test_a_stored_column_named_metadata_is_read(spark, tmp_path):
    write_parts(tmp_path, {"_metadata": ["a", "a", "b"]})
    assert count_values(tmp_path, "_metadata", spark=spark) == {"a": 2, "b": 1}


def test_legacy_calendar_dates_are_rebased(spark, spark_engine, tmp_path, set_spark_setting):
    set_spark_setting("spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY")
    spark.sql("SELECT DATE'1000-01-01' AS day").write.parquet(str(tmp_path / "old"))
    listing = list_files(spark_engine, str(tmp_path / "old"))
    assert scan_rows(listing, ["day"]) == [{"day": dt.date(1000, 1, 1)}]


def test_a_corrupt_part_is_an_error_even_if_the_site_ignores_them(
    spark, tmp_path, set_spark_setting
):
    set_spark_setting("spark.sql.files.ignoreCorruptFiles", "true")
    write_parts(tmp_path, {"k": ["a"]})
    write_files(tmp_path, {"1.parquet": "PAR1 truncated"})
    with pytest.raises(dm.InputError, match="cannot be read"):
        count_values(tmp_path, "k", spark=spark)


def test_a_streaming_log_hides_uncommitted_parts(spark, tmp_path):
    source, sink = tmp_path / "source", tmp_path / "sink"
    source.mkdir()
    write_parts(source, {"k": ["committed"]})
    writer = spark.readStream.schema("k string").parquet(str(source)).writeStream
    writer = writer.trigger(availableNow=True).option("checkpointLocation", str(tmp_path / "state"))
    writer.start(str(sink), "parquet").awaitTermination()
    write_parts(sink, {"k": ["uncommitted"]})
    assert count_values(sink, "k", spark=spark) == {"committed": 1}
    with pytest.raises(dm.InputError, match="_spark_metadata"):
        count_values(f"{sink}/*.parquet", "k", spark=spark)


def test_a_delta_directory_is_refused(spark, tmp_path):
    write_parts(tmp_path, {"k": ["deleted"]})
    write_files(tmp_path, {"_delta_log/00000000000000000000.json": "{}"})
    with pytest.raises(dm.InputError, match="is a Delta table"):
        count_values(tmp_path, "k", spark=spark)
