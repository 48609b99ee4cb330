"""Results that the workers write to a directory, in a process whose peak memory is measured."""

import math
import os
import resource
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import pyarrow.compute as pc
import pyarrow.dataset as ds

import dmspark as dm
from benchmarks.harness import BenchmarkContext, print_table_header, print_table_row

BASKET_COUNT, ITEM_PROBABILITY, MAX_LENGTH = 64, 0.98, 3
#: 1,063 items have 200.2 million itemsets of up to three items.
ITEM_COUNT = 1063
SPARK_ARGUMENTS = "--driver-memory 2g --conf spark.driver.maxResultSize=8m pyspark-shell"
COLUMNS = "engine", "itemsets", "time, s", "Python driver's peak, MB", "parts", "on disk, MB"


def count_subsets(item_count: int) -> int:
    return sum(math.comb(item_count, length) for length in range(1, MAX_LENGTH + 1))


def write_itemsets(output: str, item_count: int, engine_options: dict[str, Any]) -> list[Any]:
    """Mine nearly full baskets, whose number of itemsets and sum of counts have closed forms."""
    os.environ["PYSPARK_SUBMIT_ARGS"] = SPARK_ARGUMENTS
    matrix = np.random.default_rng(0).random((BASKET_COUNT, item_count)) < ITEM_PROBABILITY
    baskets = [np.flatnonzero(row).tolist() for row in matrix]
    options = {"min_count": 1, "max_length": MAX_LENGTH, "workers": 2} | engine_options
    dm.mine_itemsets([[0, 1]], **options)
    start_time = time.perf_counter()
    result = dm.mine_itemsets(baskets, output=output, **options)
    seconds = time.perf_counter() - start_time
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    parts = ds.dataset(output)
    count_sum = sum(
        pc.sum(rows["count"]).as_py() or 0 for rows in parts.to_batches(columns=["count"])
    )
    assert len(result) == parts.count_rows() == count_subsets(item_count)
    assert count_sum == sum(count_subsets(len(basket)) for basket in baskets)
    size_mb = sum(map(os.path.getsize, parts.files)) / 2**20
    measurements = [f"{seconds:.0f}", f"{peak_mb:.0f}", len(parts.files), f"{size_mb:.0f}"]
    return [result.stats.engine, f"{len(result):,}", *measurements]


def run_itemsets(engine_options: dict[str, Any], context: BenchmarkContext) -> None:
    print_table_header("Itemsets written to a directory, on two workers", *COLUMNS)
    output = f"{context.scratch_directory}/itemsets/"
    try:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            job = process.submit(write_itemsets, output, ITEM_COUNT, engine_options)
            print_table_row(*job.result())
    finally:
        shutil.rmtree(output, ignore_errors=True)


PARTS = {
    "embedded": partial(run_itemsets, {"memory": "256MB"}),
    "on_spark": partial(run_itemsets, {"master": "local[2]"}),
}
