import io
import json
from dataclasses import dataclass

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dmspark as dm
from dmspark.results.result import Result
from dmspark.results.schema import StoredRecord, flattened_field, stored_field
from dmspark.results.stats import RoundStats, Stats
from dmspark.results.storage import StoredResult, read_stored_result, write_stored_result
from dmspark.sources.rows import NOTE_PREFIX
from tests.result_views import get_itemset_counts

STORED_STATS = {
    "rows": 5,
    "engine": "embedded",
    "workers": 2,
    "plan": "grow",
    "kernel": "tape",
    "seconds": 0.5,
    "phases": {"read": 0.25},
    "rounds": 1,
    "passes": 1.0,
    "per_round": [
        {
            "candidates": 3,
            "rows": 5,
            "seconds": 0.125,
            "bytes_sent": 7,
            "bytes_returned": 8,
            "kernel_seconds": 0.1,
            "slowest_task": 0.05,
            "driver_seconds": 0.01,
        }
    ],
    "dropped": {"null rows": 1},
    "merged": 2,
    "notes": ["dropped 1 null rows"],
}


@dataclass(frozen=True, kw_only=True)
class InnerSettings(StoredRecord):
    threshold: int = stored_field("min")
    top: int = stored_field("top")


@dataclass(frozen=True, kw_only=True)
class OuterSettings(StoredRecord):
    inner: InnerSettings = flattened_field(InnerSettings)
    top: int = stored_field("top")
    names: frozenset[str] | None = stored_field(
        "names", default=None, omit_default=True, encode=sorted, decode=frozenset
    )


def test_stats_have_the_keys_of_format_version_1():
    stats = Stats.from_json(STORED_STATS)
    assert stats.per_round == [RoundStats(3, 5, 0.125, 7, 8, 0.1, 0.05, 0.01)]
    assert json.dumps(stats.to_json()) == json.dumps(STORED_STATS)


def test_records_are_stored_under_their_declared_keys():
    settings = OuterSettings(inner=InnerSettings(threshold=2, top=9), top=3)
    assert settings.to_json() == {"min": 2, "top": 3}
    assert settings["min"] == 2
    loaded = OuterSettings.from_json({"min": 2, "top": 3, "names": ["b", "a"], "unknown": 1})
    assert (loaded.inner.threshold, loaded.names) == (2, {"a", "b"})
    assert loaded.to_json()["names"] == ["a", "b"]


def test_parquet_round_trips(itemsets, tmp_path):
    itemsets.write(tmp_path / "itemsets.parquet")
    loaded = dm.load(tmp_path / "itemsets.parquet")
    assert get_itemset_counts(loaded) == get_itemset_counts(itemsets)
    assert (loaded.stats, loaded.format_heading()) == (itemsets.stats, itemsets.format_heading())
    assert loaded.rules().to_arrow().to_pylist() == itemsets.rules().to_arrow().to_pylist()


def test_other_programs_read_and_rewrite_the_file(itemsets, tmp_path):
    path = str(tmp_path / "itemsets.parquet")
    itemsets.write(path)
    assert duckdb.read_parquet(path).count("*").fetchall() == [(len(itemsets),)]
    pq.write_table(pq.read_table(path), path, compression="zstd")
    assert get_itemset_counts(dm.load(path)) == get_itemset_counts(itemsets)


def test_load_reports_why_it_cannot_open_a_file(itemsets, tmp_path, monkeypatch):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "foreign.parquet")
    (tmp_path / "text.parquet").write_text("a,b")
    (tmp_path / "empty.parquet").touch()
    with monkeypatch.context() as patch:
        patch.setattr(Result, "format_version", 99)
        itemsets.write(tmp_path / "newer.parquet")
    expected_messages = {
        "foreign": "not a result that",
        "text": "not a result",
        "empty": "not a result",
        "newer": "upgrade",
        "absent": "no such file",
    }
    for name, message in expected_messages.items():
        with pytest.raises(dm.InputError, match=message):
            dm.load(tmp_path / f"{name}.parquet")


def test_every_bit_flip_is_detected_or_harmless(tmp_path):
    table, parts = pa.table({"items": [["a"], ["a", "b"]]}), {"state": pa.table({"n": [7]})}
    stream, path = io.BytesIO(), tmp_path / "result.parquet"
    write_stored_result(StoredResult("itemsets", table, Stats(5), {"top": 3}, parts), stream)
    original_bytes = stream.getvalue()
    path.write_bytes(original_bytes)
    expected = read_stored_result(path)
    undetected_offsets = set()
    with open(path, "r+b", buffering=0) as file:
        for offset, byte in enumerate(original_bytes):
            for bit in range(8):
                file.seek(offset)
                file.write(bytes([byte ^ 1 << bit]))
                try:
                    assert read_stored_result(path) == expected, (offset, bit)
                    undetected_offsets.add(offset)
                except dm.InputError:
                    pass
            file.seek(offset)
            file.write(bytes([byte]))
    key_offset = original_bytes.rindex(b"dmspark.crc32")
    assert undetected_offsets <= set(range(key_offset, key_offset + 15))


def test_a_truncated_file_is_refused(itemsets, tmp_path):
    itemsets.write(path := tmp_path / "itemsets.parquet")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(dm.InputError, match="corrupt"):
        dm.load(path)


def test_pandas_and_spark_frames_have_the_same_rows(itemsets, spark):
    expected = get_itemset_counts(itemsets)
    spark_rows = itemsets.to_spark(spark).collect()
    assert {tuple(row.items): row["count"] for row in spark_rows} == expected
    frame = itemsets.to_pandas()
    assert dict(zip(map(tuple, frame["items"]), frame["count"], strict=True)) == expected
    assert frame["count"].is_monotonic_decreasing


def test_retained_rows_get_a_note_but_are_not_counted_as_dropped():
    stats = Stats()
    stats.record_dropped({"null rows": 1200, f"{NOTE_PREFIX}rows are short": 2, "footers": 0})
    assert stats.dropped == {"null rows": 1200}
    assert stats.notes == ["2 rows are short", "dropped 1,200 null rows"]
