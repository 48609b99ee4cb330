"""Parquet directories: files that differ, old calendars, and transaction logs."""

import json
import uuid
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dmspark import InputError
from tests.sources.tables.reading import infer_column_type, read_column


def write_parquet(path, columns, metadata=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns, metadata=metadata), path, **options)
    return path


def write_delta_commit(directory, version, *actions):
    (directory / "_delta_log").mkdir(exist_ok=True)
    (directory / "_delta_log" / f"{version:020}.json").write_text(
        "\n".join(map(json.dumps, actions))
    )


def test_files_with_different_columns_and_numeric_types_are_unified(tmp_path):
    write_parquet(tmp_path / "0.parquet", {"x": pa.array([], pa.int8())})
    write_parquet(tmp_path / "1.parquet", {"x": pa.array([1], pa.int8()), "old": ["a"]})
    write_parquet(tmp_path / "2.parquet", {"new": ["b"], "x": [300.5]})
    assert read_column(tmp_path, "x") == [1, 300.5]
    assert read_column(tmp_path, "old") == ["a", None]
    assert read_column(tmp_path, "new") == [None, "b"]


def test_incompatible_types_are_reported_with_both_files(tmp_path):
    write_parquet(tmp_path / "1.parquet", {"x": [True]})
    write_parquet(tmp_path / "2.parquet", {"x": [5]})
    with pytest.raises(InputError, match=r"bool in .*1\.parquet and int64 in .*2\.parquet"):
        read_column(tmp_path, "x")


def test_int96_timestamps_keep_distant_years(tmp_path):
    times = [datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    assert read_column(write_parquet(tmp_path / "t.parquet", {"t": times}, **options), "t") == times


def test_uuids_are_text(tmp_path):
    values = [uuid.UUID(int=2**127 + 5), None, uuid.UUID(int=1)]
    column = pa.array([value and value.bytes for value in values], pa.uuid())
    path = write_parquet(tmp_path / "t.parquet", {"id": column})
    assert read_column(path, "id") == [value and str(value) for value in values]


def test_an_ordered_categorical_keeps_its_order_in_a_file(tmp_path):
    levels = ["low", "mid", "high"]
    frame = pd.DataFrame({"m": pd.Categorical(levels[::-1], levels, ordered=True)})
    frame.to_parquet(path := tmp_path / "t.parquet")
    assert infer_column_type(path, "m").categories == tuple(levels)


def test_legacy_calendar_files_give_the_dates_that_spark_wrote(tmp_path, spark):
    dates = [date(year, 3, 1) - timedelta(days) for year in (1, 200, 1000, 1500) for days in (0, 1)]
    dates += [date(1582, 10, 4), date(1582, 10, 15), date(2024, 1, 31)]
    frame = spark.createDataFrame([(str(day),) for day in dates], "text string").coalesce(1)
    settings = {"spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY"}
    settings["spark.sql.parquet.int96RebaseModeInWrite"] = "LEGACY"
    settings["spark.sql.session.timeZone"] = "UTC"
    previous = {key: spark.conf.get(key) for key in settings}
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        columns = ["cast(text as date) as d", "cast(text as timestamp) as t"]
        frame.selectExpr(*columns).write.parquet(str(tmp_path / "t"))
    finally:
        for key, value in previous.items():
            spark.conf.set(key, value)
    assert read_column(tmp_path / "t", "d") == dates
    assert [time.date() for time in read_column(tmp_path / "t", "t")] == dates


def test_old_timestamps_of_an_unknown_zone_are_refused_only_if_used(tmp_path):
    columns = {"k": ["a"], "t": [datetime(1800, 1, 1, tzinfo=UTC)]}
    path = write_parquet(tmp_path / "t.parquet", columns, {"org.apache.spark.version": "2.4.8"})
    assert read_column(path, "k") == ["a"]
    with pytest.raises(InputError, match="column t has times before 1900"):
        read_column(path, "t")


def test_a_delta_table_has_only_the_files_of_its_latest_version(tmp_path):
    for name in ("day=1/replaced", "day=1/a b", "day=2/new", "day=2/uncommitted"):
        write_parquet(tmp_path / f"{name}.parquet", {"k": [name]})
    metadata = {"metaData": {"partitionColumns": ["day"]}}
    write_delta_commit(tmp_path, 0, metadata, {"add": {"path": "day=1/replaced.parquet"}})
    additions = [{"add": {"path": f"{name}.parquet"}} for name in ("day=1/a%20b", "day=2/new")]
    write_delta_commit(tmp_path, 1, {"remove": {"path": "day=1/replaced.parquet"}}, *additions)
    assert read_column(tmp_path, "k") == ["day=1/a b", "day=2/new"]
    assert read_column(tmp_path, "day") == ["1", "2"]
    assert read_column(tmp_path / "day=1", "k") == ["day=1/a b"]
    assert read_column(f"{tmp_path}/day=2/*.parquet", "k") == ["day=2/new"]


def test_a_delta_checkpoint_replaces_the_commits_before_it(tmp_path):
    for name in "abc":
        write_parquet(tmp_path / f"{name}.parquet", {"k": [name]})
    write_delta_commit(tmp_path, 11, {"add": {"path": "c.parquet"}})
    with pytest.raises(InputError, match="Delta log with gaps"):
        read_column(tmp_path, "k")
    actions = {
        "add": [{"path": "a.parquet"}, None],
        "metaData": [None, {"id": "1"}],
        "protocol": [None, {"minReaderVersion": 1}],
    }
    write_parquet(tmp_path / "_delta_log" / f"{10:020}.checkpoint.parquet", actions)
    assert read_column(tmp_path, "k") == ["a", "c"]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"add": {"path": "a.parquet", "deletionVector": {"pathOrInlineDv": "x"}}}, "deletion"),
        ({"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}}, "column mapping"),
        ({"protocol": {"readerFeatures": ["futureFeature"]}}, "futureFeature"),
        ({"add": {"path": "/elsewhere/a.parquet"}}, "files outside"),
        ({"add": {"path": "vacuumed.parquet"}}, "does not exist"),
        ({"add": {"size": 1}}, "not a valid transaction log"),
    ],
)
def test_a_delta_table_that_files_alone_do_not_describe_is_refused(tmp_path, action, message):
    write_parquet(tmp_path / "a.parquet", {"k": ["a"]})
    write_delta_commit(tmp_path, 0, action)
    with pytest.raises(InputError, match=message):
        read_column(tmp_path, "k")


def test_a_streaming_sink_has_only_its_committed_files(tmp_path):
    for name in ("a", "b", "failed"):
        write_parquet(tmp_path / "day=1" / f"{name}.parquet", {"k": [name]})
    (tmp_path / "_spark_metadata").mkdir()
    for log_name, name in [("8", "a"), ("9.compact", "a"), ("10", "b")]:
        entry = {"path": f"file:///before/move/day=1/{name}.parquet", "action": "add"}
        (tmp_path / "_spark_metadata" / log_name).write_text(f"v1\n{json.dumps(entry)}")
    assert read_column(tmp_path, "k") == ["a", "b"]
