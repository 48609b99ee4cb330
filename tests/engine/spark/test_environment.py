"""The software that the driver and the executors need."""

import os
import subprocess
import sys
import zipfile
from importlib import resources

import pytest

import dmspark as dm
from dmspark.engine.spark import shipping


def test_executors_with_another_version_are_refused(spark, monkeypatch):
    monkeypatch.setattr(shipping, "__version__", "9.9")
    with pytest.raises(dm.EngineError, match=r"driver has dmspark 9\.9, and executors have \d"):
        dm.mine_itemsets([[1]], min_count=1, spark=spark.newSession())


def test_too_little_address_space_is_refused_with_the_setting_to_change():
    report = {"address_space": 600 << 20, "is_compact": True}
    with pytest.raises(dm.EngineError, match=r"600 MB .*increase spark\.executor\.pyspark\.memory"):
        shipping._compute_task_memory(report)


def test_missing_java_is_reported(tmp_path):
    (tmp_path / "in.txt").write_text("1 2\n")
    arguments = ["itemsets", "in.txt", "--top", "1", "--master", "local"]
    process = subprocess.run(
        [sys.executable, "-m", "dmspark", *arguments],
        cwd=tmp_path,
        env={"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr.startswith("dmspark: the Spark engine needs Java 17")


RUN_KERNEL = """
import numpy as np
from dmspark_kernels import trie

kernel = trie.compute_parents
parents = kernel(trie.Trie(np.array([1, 2], np.int32), np.arange(2), np.arange(2)))
print(".zip" in trie.__file__, parents.tolist(), sum(kernel.stats.cache_hits.values()))
"""


@pytest.mark.parametrize("has_writable_cache", [True, False])
def test_workers_compile_concurrently_from_a_zip_archive(tmp_path, has_writable_cache):
    def run_workers(archive_name, worker_count):
        with zipfile.ZipFile(tmp_path / archive_name, "w") as archive:
            shipping._add_to_archive(archive, resources.files("dmspark_kernels"), "dmspark_kernels")
        # A directory below a regular file cannot be created, even by root.
        cache_parent = tmp_path if has_writable_cache else tmp_path / archive_name
        environment = os.environ | {
            "PYTHONPATH": archive_name,
            "XDG_CACHE_HOME": str(cache_parent / "cache"),
            "NUMBA_CACHE_DIR": "",
        }
        command = [sys.executable, "-c", RUN_KERNEL]
        processes = [
            subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE)
            for _ in range(worker_count)
        ]
        return [process.communicate()[0].decode().strip() for process in processes]

    assert [line[:-2] for line in run_workers("first.zip", 2)] == ["True [-1, 0]"] * 2
    assert run_workers("second.zip", 1) == [f"True [-1, 0] {int(has_writable_cache)}"]
