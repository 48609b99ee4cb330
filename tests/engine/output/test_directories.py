"""Results that workers write to a directory equal those in memory, and commit atomically."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dmspark as dm
from dmspark.engine import PartitionSummary
from dmspark.engine.output import arrow_directory
from dmspark.engine.output.arrow_table import LazyArrowTable
from dmspark.engine.output.options import OutputOptions
from tests.result_views import get_sorted_rows

RANDOM = np.random.default_rng(7)
BASKETS = [list(map(str, RANDOM.choice(list("abcdefghi"), 6))) for _ in range(40)]
TREES = ["A(B(C), D)", "A(C, D)", "A(B, B(C))", "B(A(C), D)"]
MINERS = {
    "itemsets": lambda **options: dm.mine_itemsets(BASKETS, min_count=3, **options),
    "sequences": lambda **options: dm.mine_sequences(BASKETS, min_count=4, **options),
    "subtrees": lambda **options: dm.mine_subtrees(TREES, min_count=2, **options),
}
mine_itemsets = MINERS["itemsets"]


@pytest.fixture
def output(tmp_path):
    return f"{tmp_path}/result [1]/"


def read_tree(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def assert_equal_results(actual, expected):
    assert type(actual) is type(expected)
    assert actual.format_heading() == expected.format_heading()
    assert actual.settings.to_json() == expected.settings.to_json()
    assert actual.head(5)["count"].to_pylist() == expected.head(5)["count"].to_pylist()
    assert get_sorted_rows(actual.to_arrow()) == get_sorted_rows(expected.to_arrow())


@pytest.mark.parametrize("family", MINERS)
@pytest.mark.parametrize("plan", ["grow", "count"])
@pytest.mark.parametrize("options", [{}, {"kind": "closed"}, {"kind": "maximal"}, {"top": 7}])
def test_a_directory_equals_the_result_in_memory(output, family, plan, options):
    expected = MINERS[family](**options)
    assert_equal_results(MINERS[family](output=output, plan=plan, workers=3, **options), expected)
    assert_equal_results(dm.load(output), expected)
    assert get_sorted_rows(pq.read_table(output)) == get_sorted_rows(expected.to_arrow())


@pytest.mark.parametrize("family", MINERS)
def test_a_directory_that_spark_wrote_equals_the_result_in_memory(spark, output, family):
    expected = MINERS[family]()
    result = MINERS[family](output=output, spark=spark, plan="grow")
    assert result.to_spark().inputFiles()
    assert_equal_results(result, expected)
    assert_equal_results(dm.load(output), expected)
    assert get_sorted_rows(pq.read_table(output)) == get_sorted_rows(expected.to_arrow())


def test_each_engine_reads_and_replaces_the_directory_of_the_other(spark, output):
    result = mine_itemsets(output=output)
    assert get_sorted_rows(result.to_spark(spark).toArrow()) == get_sorted_rows(result.to_arrow())
    mine_itemsets(output=output, overwrite=True, spark=spark, plan="count", max_length=1)
    assert len(dm.load(output, spark=spark)) == len(pq.read_table(output)) == 9
    mine_itemsets(output=output, overwrite=True, max_length=1, exclude=["a"])
    assert len(pq.read_table(output)) == 8
    assert not list(Path(output).rglob("*.crc"))


def test_display_names_are_written(output):
    rows = pa.table({"order": [1, 1, 2, 2], "sku": [7, 8, 7, 8], "name": ["tea", "jam"] * 2})
    options = {"by": "order", "item": "sku", "label": "name", "min_count": 2}
    result = dm.mine_itemsets(rows, output=output, **options)
    assert_equal_results(result, dm.mine_itemsets(rows, **options))


def test_an_empty_result_retains_its_columns(output, engine_options):
    dm.mine_itemsets(BASKETS, min_count=99, output=output, **engine_options)
    assert pq.read_table(output).column_names == ["items", "count", "support"]
    assert len(dm.load(output).head(3)) == 0
    assert "highest support" in dm.load(output).stats.notes[0]


def test_printing_and_the_report_do_not_load_the_table(output, tmp_path, monkeypatch):
    monkeypatch.setattr(arrow_directory, "ROW_GROUP_BYTES", 1)
    monkeypatch.setattr(arrow_directory, "ROW_GROUPS_PER_PART", 2)
    monkeypatch.setattr("dmspark.mining.core.decoding.STREAMED_CHUNK_BYTES", 1000)
    monkeypatch.setattr(LazyArrowTable, "read_all", None)
    expected, result = mine_itemsets(), mine_itemsets(output=output)
    assert len(list(Path(output).glob("*.parquet"))) > 2
    for row_limit in (0, 1, 30, 4, len(expected) + 1):
        assert result.head(row_limit)["count"] == expected.head(row_limit)["count"]
    assert repr(result).splitlines()[0] == repr(expected).splitlines()[0]
    result.write(tmp_path / "report.html")
    assert expected.format_heading() in (tmp_path / "report.html").read_text()
    result.write(tmp_path / "copy.parquet")
    assert_equal_results(dm.load(tmp_path / "copy.parquet"), expected)


def test_max_patterns_has_no_default_but_applies_if_set(output, monkeypatch):
    monkeypatch.setattr("dmspark.mining.core.options.DEFAULT_MAX_PATTERNS", 10)
    with pytest.raises(dm.LimitError):
        mine_itemsets()
    assert len(mine_itemsets(output=output)) > 10
    previous_files = read_tree(output)
    with pytest.raises(dm.LimitError):
        mine_itemsets(output=output, overwrite=True, max_patterns=10)
    assert read_tree(output) == previous_files


def test_only_a_result_is_replaced_and_only_on_request(output, engine_options):
    mine_itemsets(output=output)
    previous_files = read_tree(output)
    with pytest.raises(dm.InputError, match=r"exists.*set overwrite"):
        mine_itemsets(output=output, **engine_options)
    notes = Path(output, "notes.txt")
    notes.touch()
    with pytest.raises(dm.InputError, match=r"contains notes\.txt"):
        mine_itemsets(output=output, overwrite=True, **engine_options)
    with pytest.raises(dm.InputError, match="is a file"):
        mine_itemsets(output=f"{notes}/", overwrite=True, **engine_options)
    assert read_tree(output) == previous_files | {notes: b""}


def test_overwriting_retains_hidden_files_and_inputs(output):
    mine_itemsets(output=output)
    Path(output, ".gitignore").write_text("*")
    mine_itemsets(output=output, overwrite=True, max_length=2)
    previous_files = read_tree(output)
    assert previous_files[Path(output, ".gitignore")] == b"*"
    with pytest.raises(dm.InputError, match="is an input of this job"):
        dm.mine_itemsets(output, item="items", min_count=1, output=output, overwrite=True)
    assert read_tree(output) == previous_files


def test_a_task_error_is_raised_and_leaves_the_previous_result(output, engine):
    mine_itemsets(output=output)
    previous_files, batch = read_tree(output), pa.record_batch({"n": [1]})

    def fail_after_batch(values):
        yield batch
        raise dm.LimitError("too many")

    writer = OutputOptions(output, overwrite=True).open_writer(engine)
    with pytest.raises(dm.LimitError, match="too many"):
        writer.write_batches(
            [engine.parallelize([0]).map_partitions(fail_after_batch)], batch.schema
        )
    assert read_tree(output) == previous_files


def test_summaries_are_returned_beside_the_rows(output, engine):
    batch = pa.record_batch({"a.b": pa.array(["x", None]).dictionary_encode()})
    datasets = [engine.parallelize([batch, PartitionSummary(index)]) for index in range(2)]
    table, summaries = (
        OutputOptions(output).open_writer(engine).write_batches(datasets, batch.schema)
    )
    assert sorted(summaries) == [0, 1]
    assert table.read_top([("a.b", "descending")], 3)["a.b"].to_pylist() == ["x", "x", None]


#: A driver that is killed once its commit has moved a given number of files.
KILLED_DRIVER = """
import itertools, os, signal, sys
import dmspark as dm
from dmspark.engine.output.arrow_directory import ArrowDirectory

def kill_before(operation):
    def run(*arguments):
        if next(operation_indices) == int(sys.argv[2]):
            os.kill(os.getpid(), signal.SIGKILL)
        return operation(*arguments)
    return run

operation_indices = itertools.count()
ArrowDirectory._move_file = kill_before(ArrowDirectory._move_file)
dm.mine_itemsets([["a", "b"]], min_count=1, workers=1, output=sys.argv[1])
"""


@pytest.mark.parametrize("moved_file_count", [0, 1])
def test_a_killed_driver_leaves_nothing_that_loads(output, moved_file_count):
    command = [sys.executable, "-c", KILLED_DRIVER, output, str(moved_file_count)]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    with pytest.raises(dm.InputError, match="not a complete result"):
        dm.load(output)
    result = mine_itemsets(output=output, overwrite=bool(moved_file_count))
    assert len(pq.read_table(output)) == len(result) == len(mine_itemsets())
    assert not list(Path(output).glob("_dmspark-staging*"))


def test_a_damaged_directory_is_refused(output):
    mine_itemsets(output=output, workers=1)
    (part,) = Path(output).glob("*.parquet")
    content = bytearray(part.read_bytes())
    content[60] ^= 1
    part.write_bytes(content)
    with pytest.raises(dm.InputError, match="cannot be read"):
        dm.load(output).to_arrow()
    part.unlink()
    with pytest.raises(dm.InputError, match="is missing"):
        dm.load(output)
    manifest = Path(output, "_dmspark", "manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(dm.InputError, match="upgrade dmspark"):
        dm.load(output)


def test_a_file_name_is_not_an_output(tmp_path):
    with pytest.raises(dm.InputError, match="call write"):
        mine_itemsets(output=tmp_path / "itemsets.parquet")
    assert len(mine_itemsets(output=tmp_path / "itemsets")) == len(dm.load(tmp_path / "itemsets"))


def test_the_command_writes_a_directory_and_a_report(run_command, tmp_path, output):
    (tmp_path / "baskets.txt").write_text("a b\na\n")
    command = ["itemsets", tmp_path / "baskets.txt", "--min-count", 1, "-o", output]
    assert run_command(*command, "-o", tmp_path / "report.html")[0] == 0
    assert "3 itemsets" in (tmp_path / "report.html").read_text()
    assert "exists" in run_command(*command)[2]
    assert run_command(*command, "--overwrite")[0] == 0
    assert len(run_command("show", output)[1].splitlines()) == 4
    assert "cannot write the directory" in run_command("show", output, "-o", f"{tmp_path}/b/")[2]
