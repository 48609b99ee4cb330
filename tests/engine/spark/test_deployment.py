"""Hadoop file systems, restricted platforms, and clusters whose size changes."""

import logging
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import AnalysisException

import dmspark as dm
from dmspark.engine import ExecutionOptions, list_files
from dmspark.engine.spark import engine as engine_module
from dmspark.engine.spark import files, lines
from dmspark.engine.spark.storage import cache_if_supported
from tests.engine.inputs import count_values, read_numbered_lines, scan_lines, write_files
from tests.result_views import get_itemset_counts

CONF_DIRECTORY = Path(__file__).resolve().parents[3] / "conf"
BASKETS = [["a", "b"], ["a"]]
ITEMSET_COUNTS = {("a",): 2, ("b",): 1, ("a", "b"): 1}


def raise_not_supported(*arguments, **options):
    raise AnalysisException("not supported on serverless compute")


def test_viewfs_directories_globs_and_partitions_are_read(spark, viewfs_uri, tmp_path):
    write_files(tmp_path, {"csv/day=1/a b.csv": "k,n\na,1\n", "csv/day=2/sub/0.csv": "k,n\nb,1\n"})
    pq.write_table(pa.table({"k": ["c"]}), tmp_path / "0.parquet")
    assert count_values(f"{viewfs_uri}/csv", "day", spark=spark) == {"1": 1, "2": 1}
    assert count_values(f"{viewfs_uri}/csv/**/0.csv", "k", spark=spark) == {"b": 1}
    assert count_values(f"{viewfs_uri}/*.parquet", "k", spark=spark) == {"c": 1}


def test_scratch_on_a_hadoop_only_scheme_is_deleted(spark, viewfs_uri, tmp_path):
    result = dm.mine_itemsets(BASKETS, min_count=1, spark=spark, scratch=viewfs_uri)
    assert get_itemset_counts(result) == ITEMSET_COUNTS
    assert list(tmp_path.iterdir()) == []


def test_a_failed_scratch_deletion_does_not_discard_the_result(
    spark, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("dmspark.engine.spark.storage.is_classic_session", raise_not_supported)
    monkeypatch.setattr(logging.getLogger("dmspark"), "propagate", True)
    result = dm.mine_itemsets(BASKETS, min_count=1, spark=spark, scratch=tmp_path)
    assert get_itemset_counts(result) == ITEMSET_COUNTS
    assert f"could not delete {tmp_path}/dmspark-" in caplog.text


def test_a_platform_that_refuses_caching_works_with_scratch(spark, tmp_path, monkeypatch):
    for method in ("persist", "unpersist", "cache"):
        monkeypatch.setattr(type(spark.range(1)), method, raise_not_supported)
    with pytest.raises(dm.EngineError, match=r"refused to persist.*set scratch"):
        dm.mine_itemsets(BASKETS, min_count=1, spark=spark)
    result = dm.mine_itemsets(BASKETS, min_count=1, plan="count", spark=spark, scratch=tmp_path)
    assert get_itemset_counts(result) == ITEMSET_COUNTS
    with cache_if_supported(spark.range(3)) as frame:
        assert frame.count() == 3


@pytest.mark.parametrize("max_unsplit_bytes", [0, 1 << 30], ids=["lines", "binary"])
def test_sampling_a_zstd_file_collects_only_a_prefix(
    spark, spark_engine, tmp_path, monkeypatch, max_unsplit_bytes
):
    numbers = np.random.default_rng(0).integers(10**17, 10**18, 600_000)
    with pa.output_stream(path := tmp_path / "numbers.txt.zst") as stream:
        stream.write("\n".join(map(str, numbers.tolist())).encode())
    monkeypatch.setattr(files, "MAX_UNSPLIT_INPUT_BYTES", max_unsplit_bytes)
    listing, frame_type = list_files(spark_engine, str(path)), type(spark.range(1))
    to_arrow, collected_sizes = frame_type.toArrow, []

    def record_size(frame):
        table = to_arrow(frame)
        collected_sizes.append(table.nbytes)
        return table

    monkeypatch.setattr(frame_type, "toArrow", record_size)
    head = listing.read_first(listing.files[0], lambda _, stream, __: [stream.read(18)], True)
    assert int(head) == numbers[0]
    assert 0 < sum(collected_sizes) < path.stat().st_size / 4
    sizes = listing.scan_streams(lambda _, stream, __: [len(stream.read().strip())], True).collect()
    assert sizes == [19 * len(numbers) - 1]


@pytest.fixture
def numbered_file(tmp_path, monkeypatch, set_spark_setting):
    """Write a file whose 3,000 lines are their own line numbers, and which Spark splits."""
    monkeypatch.setattr(files, "MAX_UNSPLIT_INPUT_BYTES", 0)
    monkeypatch.setattr(lines, "MIN_SPLIT_FILE_BYTES", 1000)
    set_spark_setting("spark.sql.files.openCostInBytes", 1000)
    write_files(tmp_path, {"lines.txt": "".join(f"{number}\n" for number in range(1, 3001))})
    return str(tmp_path / "lines.txt")


@pytest.mark.parametrize("is_restricted", [False, True])
def test_line_numbers_survive_a_change_of_parallelism(
    spark, spark_engine, numbered_file, set_spark_setting, monkeypatch, is_restricted
):
    if is_restricted:
        set_setting = spark.conf.set

        def set_if_allowed(key, value):
            is_refused = key == lines.MIN_PARTITIONS_SETTING
            (raise_not_supported if is_refused else set_setting)(key, value)

        monkeypatch.setattr(spark.conf, "set", set_if_allowed)
    listing = list_files(spark_engine, numbered_file)
    persisted = listing.scan_streams(read_numbered_lines, by_lines=True).persist()
    set_spark_setting("spark.sql.leafNodeDefaultParallelism", 7)
    expected = [(number, str(number)) for number in range(1, 3001)]
    batches = persisted.collect()
    assert len(batches) > 1
    assert sorted(line for batch in batches for line in batch) == scan_lines(listing) == expected
    assert spark.conf.get(lines.MIN_PARTITIONS_SETTING, None) is None


@pytest.mark.parametrize(("fixed_workers", "expected_workers"), [(None, 5), (2, 2)])
def test_persisted_data_spreads_to_executors_that_join(
    spark, monkeypatch, fixed_workers, expected_workers
):
    with ExecutionOptions(spark=spark, workers=fixed_workers).create_engine() as engine:
        persisted = engine.parallelize(range(40)).persist()
        monkeypatch.setattr(engine_module, "get_default_parallelism", lambda _: 5)
        assert len(persisted.map_partitions(lambda values: [list(values)]).collect()) == 2
        partitions = persisted.map_partitions(lambda values: [list(values)]).collect()
        assert engine.workers == len(partitions) == expected_workers
        assert sorted(value for partition in partitions for value in partition) == list(range(40))


def test_every_key_in_the_profiles_is_one_that_spark_defines(spark):
    jvm = spark._jvm
    for class_name in ("deploy.k8s.Config$", "internal.config.UI$", "internal.config.Python$"):
        jvm.java.lang.Class.forName(f"org.apache.spark.{class_name}")
    text = "".join(path.read_text() for path in CONF_DIRECTORY.glob("*.conf"))
    keys = set(re.findall(r"^(?:# )?(spark\.\S+)  +\S+$", text, re.MULTILINE))
    # Spark reads these as plain strings or as prefixes, without a registered entry.
    unregistered = ("spark.master", "spark.executorEnv.", "spark.kubernetes.driverEnv.")
    unregistered += ("spark.yarn.appMasterEnv.",)
    find_entry = jvm.org.apache.spark.internal.config.ConfigEntry.findEntry
    assert len(keys) > 25
    assert [key for key in keys if not key.startswith(unregistered) and not find_entry(key)] == []
