"""Rules that the workers derive and write, in a process whose peak memory is measured."""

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
from numpy.typing import NDArray

import dmspark as dm
from benchmarks.harness import BenchmarkContext, print_table_header, print_table_row

BASKET_COUNT, ITEM_PROBABILITY = 64, 0.98
#: 586 items have 33.5 million itemsets of up to three items, which give 100.4 million rules.
ITEM_COUNT = 586
SPARK_ARGUMENTS = "--driver-memory 2g --conf spark.driver.maxResultSize=8m pyspark-shell"
COLUMNS = "engine", "rules", "time, s", "Python driver's peak, MB", "on disk, MB"


def compute_expected_sums(matrix: NDArray[np.bool_]) -> tuple[int, int, float]:
    """Return the number of rules, and the sums of their counts and of their confidences."""
    baskets, lengths = matrix.astype(np.float64), matrix.sum(axis=1)

    def count_rules(item_count: int) -> int:
        return 2 * math.comb(item_count, 2) + 3 * math.comb(item_count, 3)

    # The rules of one antecedent count each of its baskets once for every other item in it.
    item_confidences = baskets.T @ (lengths - 1) / baskets.sum(axis=0)
    pair_confidences = (baskets.T * (lengths - 2)) @ baskets / (baskets.T @ baskets)
    confidence_sum = item_confidences.sum() + np.triu(pair_confidences, 1).sum()
    return count_rules(matrix.shape[1]), sum(map(count_rules, lengths.tolist())), confidence_sum


def write_rules(output: str, item_count: int, engine_options: dict[str, Any]) -> list[Any]:
    """Mine nearly full baskets, in which every split of an itemset is a confident rule."""
    os.environ["PYSPARK_SUBMIT_ARGS"] = SPARK_ARGUMENTS
    matrix = np.random.default_rng(0).random((BASKET_COUNT, item_count)) < ITEM_PROBABILITY
    baskets = [np.flatnonzero(row).tolist() for row in matrix]
    options = {"min_count": 1, "max_length": 3, "workers": 2} | engine_options
    dm.mine_rules([[0, 1]], **options)
    start_time = time.perf_counter()
    rules = dm.mine_rules(baskets, output=output, **options)
    seconds = time.perf_counter() - start_time
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    parts, count_sum, confidence_sum = ds.dataset(output), 0, 0.0
    for rows in parts.to_batches(columns=["count", "confidence"]):
        count_sum += pc.sum(rows["count"], min_count=0).as_py()
        confidence_sum += pc.sum(rows["confidence"], min_count=0).as_py()
    expected_rule_count, expected_count_sum, expected_confidence_sum = compute_expected_sums(matrix)
    assert len(rules) == parts.count_rows() == expected_rule_count
    assert count_sum == expected_count_sum
    assert math.isclose(confidence_sum, expected_confidence_sum, rel_tol=1e-11)
    size_mb = sum(map(os.path.getsize, parts.files)) / 2**20
    measurements = (f"{value:.0f}" for value in (seconds, peak_mb, size_mb))
    return [rules.stats.engine, f"{len(rules):,}", *measurements]


def run_rules(engine_options: dict[str, Any], context: BenchmarkContext) -> None:
    print_table_header("Rules written to a directory, on two workers", *COLUMNS)
    output = f"{context.scratch_directory}/rules/"
    try:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            job = process.submit(write_rules, output, ITEM_COUNT, engine_options)
            print_table_row(*job.result())
    finally:
        shutil.rmtree(output, ignore_errors=True)


PARTS = {
    "embedded": partial(run_rules, {"memory": "256MB"}),
    "on_spark": partial(run_rules, {"master": "local[2]"}),
}
