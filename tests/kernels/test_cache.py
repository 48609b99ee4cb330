"""The kernel cache returns the right machine code or none, whatever happened to its files."""

import json
import os
import subprocess
import sys

import pytest

KERNEL_SOURCE = """
from dmspark_kernels.jit import kernel

@kernel
def sum_values(values):
    total = 0.0
    for value in values:
        total += value
    return total
"""
CALLER_SOURCE = """
import json, sys
import numpy as np
from sample.sums import sum_values

totals = [sum_values(np.arange(5, dtype=dtype)) for dtype in sys.argv[1:]]
print(json.dumps([totals, sum(sum_values.stats.cache_hits.values())]))
"""


@pytest.fixture
def start_caller(tmp_path):
    (tmp_path / "sample").mkdir()
    (tmp_path / "sample" / "__init__.py").touch()
    (tmp_path / "sample" / "sums.py").write_text(KERNEL_SOURCE)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    return lambda *dtypes: subprocess.Popen(
        [sys.executable, "-c", CALLER_SOURCE, *dtypes],
        cwd=tmp_path,
        env=environment,
        stdout=subprocess.PIPE,
    )


def read_totals_and_hit_count(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return json.loads(output)


def test_signatures_compiled_by_concurrent_processes_are_all_cached(start_caller):
    dtypes = ["int8", "int64", "float32"]
    for process in [start_caller(dtype) for dtype in dtypes]:
        assert read_totals_and_hit_count(process) == [[10], 0]
    assert read_totals_and_hit_count(start_caller(*dtypes)) == [[10, 10, 10], 3]


def test_damaged_entries_are_compiled_again(start_caller, tmp_path):
    dtypes = ["int8", "int16", "int32", "int64", "float32"]
    read_totals_and_hit_count(start_caller(*dtypes))
    empty, truncated, flipped, misnamed, unusable = (tmp_path / "cache").glob("*/sum_values-*")
    empty.write_bytes(b"")
    truncated.write_bytes(truncated.read_bytes()[:100])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    # A directory can be neither read nor replaced as a file, even by root.
    unusable.replace(misnamed)
    unusable.mkdir()

    assert read_totals_and_hit_count(start_caller(*dtypes)) == [[10] * 5, 0]
    assert read_totals_and_hit_count(start_caller(*dtypes)) == [[10] * 5, 4]
