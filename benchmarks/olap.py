"""Cubes against DuckDB's and Spark's CUBE, and induction against one group-by."""

import os
import resource
import shutil
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any
from unittest.mock import patch

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

import dmspark as dm
from benchmarks.harness import (
    BenchmarkContext,
    Comparison,
    Contender,
    cache_frame,
    open_local_spark,
    print_table_header,
    print_table_row,
)

ROW_COUNT = 5_000_000
DENSE_CARDINALITIES = (4, 7, 12, 20, 5, 3)
SPARSE_CARDINALITIES = (100_000, 5_000, 365, 50)
SUM_AND_COUNT = ["sum(units)", "count(*)"]
WRITTEN_CARDINALITIES = (1_000_000, 365, 50)
WRITTEN_ROW_COUNTS = (1_000_000, 4_000_000)
ROWS_PER_FILE = 500_000
HASHED_ROW_COUNT = 1_000_000
SPARK_ARGUMENTS = "--driver-memory 2g --conf spark.driver.maxResultSize=8m pyspark-shell"


def generate_facts(
    cardinalities: Sequence[int],
    use_strings: bool = False,
    row_count: int = ROW_COUNT,
    seed: int = 0,
) -> pa.Table:
    """Return uniform dimensions d0, d1, … of these cardinalities, `units` and `price`."""
    rng = np.random.default_rng(seed)
    columns = {}
    for index, size in enumerate(cardinalities):
        codes = pa.array(rng.integers(0, size, row_count))
        columns[f"d{index}"] = (
            pa.array(f"m{n}" for n in range(size)).take(codes) if use_strings else codes
        )
    return pa.table(
        columns | {"units": rng.integers(1, 100, row_count), "price": rng.random(row_count)}
    )


def list_dimensions(table: Any) -> list[str]:
    return [name for name in table.schema.names if name.startswith("d")]


def compute_cube_digest(cube: pa.Table) -> tuple[Any, ...]:
    """Return the cell count, and the totals of the last two columns, which are the measures."""
    return len(cube), *(f"{float(pc.sum(column).as_py()):.7g}" for column in cube.columns[-2:])


def make_contender(data: Any, measures: Sequence[str], **options: Any) -> Contender:
    options |= {"dimensions": list_dimensions(data), "measures": measures}
    return Contender(lambda: dm.build_cube(data, **options).to_arrow(), compute_cube_digest)


def format_cube_query(table: pa.Table, measures: Sequence[str]) -> str:
    names = ", ".join(list_dimensions(table))
    columns = ", ".join([names, f"grouping_id({names})", *measures])
    return f"select {columns} from facts group by cube ({names})"


def load_into_duckdb(table: pa.Table) -> Any:
    """Return a connection with `table` in DuckDB's native storage, where it is fastest."""
    connection = duckdb.connect()
    connection.from_arrow(table).create("facts")
    return connection


def run_cubes(context: BenchmarkContext) -> None:
    comparison = Comparison("Cubes of 5 million rows, embedded")
    for case_name, cardinalities, use_strings, measures, min_count in [
        ("six dimensions of integers", DENSE_CARDINALITIES, False, SUM_AND_COUNT, None),
        ("six dimensions of strings", DENSE_CARDINALITIES, True, SUM_AND_COUNT, None),
        ("median of 99 values", DENSE_CARDINALITIES, False, ["median(units)", "count(*)"], None),
        ("median of floats", DENSE_CARDINALITIES, False, ["median(price)", "count(*)"], None),
        ("sparse: 100,000 × 5,000 × 365 × 50", SPARSE_CARDINALITIES, False, SUM_AND_COUNT, None),
        ("sparse, min_count=10", SPARSE_CARDINALITIES, False, SUM_AND_COUNT, 10),
    ]:
        table = generate_facts(cardinalities, use_strings)
        query = format_cube_query(table, measures) + (
            f" having count(*) >= {min_count}" if min_count else ""
        )
        with load_into_duckdb(table) as connection:
            peer = Contender(
                lambda query=query, connection=connection: connection.sql(query).to_arrow_table(),
                compute_cube_digest,
            )
            comparison.add_case(
                case_name, make_contender(table, measures, min_count=min_count), {"DuckDB": peer}
            )


def make_induction_contender(data: Any, prefix: str = "") -> Contender:
    """Return `summarize`, with hierarchies in which each level halves the number of values."""
    hierarchies = {
        name: {
            f"level {level}": [f"{prefix}{n >> level}" for n in range(size)]
            for level in range(size.bit_length())
        }
        for name, size in zip(list_dimensions(data), DENSE_CARDINALITIES, strict=True)
    }
    options = {"attributes": list(hierarchies), "hierarchy": hierarchies, "attribute_threshold": 3}
    return Contender(lambda: dm.summarize(data, **options).to_arrow(), sum_counts)


def sum_counts(table: pa.Table) -> int:
    return pc.sum(table["count"]).as_py()


def run_induction(context: BenchmarkContext) -> None:
    comparison = Comparison("Induction on 5 million rows against one group-by, embedded")
    for case_name, use_strings in (("integers", False), ("strings", True)):
        table = generate_facts(DENSE_CARDINALITIES, use_strings)
        names = ", ".join(list_dimensions(table))
        with load_into_duckdb(table) as connection:
            query = f"select {names}, count(*) as count from facts group by all"
            peer = Contender(
                lambda query=query, connection=connection: connection.sql(query).to_arrow_table(),
                sum_counts,
            )
            comparison.add_case(
                case_name,
                make_induction_contender(table, "m" if use_strings else ""),
                {"DuckDB group-by": peer},
            )


def run_on_spark(context: BenchmarkContext) -> None:
    comparison = Comparison(
        "Cubes and induction from a cached DataFrame of 5 million rows, on local[2]"
    )
    table = generate_facts(DENSE_CARDINALITIES).drop_columns("price")
    with open_local_spark() as session:
        frame = cache_frame(session, table)
        frame.createOrReplaceTempView("facts")
        cube = Contender(
            lambda: session.sql(format_cube_query(table, SUM_AND_COUNT)).toArrow(),
            compute_cube_digest,
        )
        comparison.add_case("cube", make_contender(frame, SUM_AND_COUNT), {"Spark CUBE": cube})
        grouped = Contender(
            lambda: frame.groupBy(*list_dimensions(table)).count().toArrow(), sum_counts
        )
        comparison.add_case(
            "induction", make_induction_contender(frame), {"Spark groupBy": grouped}
        )


def run_without_hashing(job: Callable[[], Any]) -> Any:
    target = "dmspark.olap.build.file_digests.FileHasher.start_hashing"
    with patch(target, return_value=(None, lambda _: [])):
        return job()


def run_file_hashing(engine_options: dict[str, Any], context: BenchmarkContext) -> None:
    """Measure the cost of the digests by which a refresh recognizes a redelivered file."""
    comparison = Comparison(f"Cubes of a million rows in a file, with {engine_options}")
    facts = generate_facts(DENSE_CARDINALITIES, row_count=HASHED_ROW_COUNT)
    options = {"dimensions": list_dimensions(facts), "measures": SUM_AND_COUNT} | engine_options
    for extension in ("csv", "csv.gz", "parquet"):
        path = context.scratch_directory / f"facts.{extension}"
        with pa.output_stream(path) as stream:
            (pq.write_table if extension == "parquet" else pyarrow.csv.write_csv)(facts, stream)
        job = partial(dm.build_cube, path, **options)
        baseline = Contender(partial(run_without_hashing, job), len)
        comparison.add_case(extension, Contender(job, len), {"without digests": baseline})


def write_cubes(directory: str, options: dict[str, Any]) -> list[list[Any]]:
    """Write the cubes of growing inputs, and return their cells, time and peak resident memory."""
    os.environ["PYSPARK_SUBMIT_ARGS"] = SPARK_ARGUMENTS
    options |= {"dimensions": ["d0", "d1", "d2"], "measures": SUM_AND_COUNT, "workers": 2}
    measurements = []
    for row_count in (0, *WRITTEN_ROW_COUNTS):
        source, output = f"{directory}/facts/{row_count}", f"{directory}/cubes/{row_count}/"
        start_time = time.perf_counter()
        cube = dm.build_cube(source, output=output, **options)
        seconds = time.perf_counter() - start_time
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        measurements.append([len(cube), f"{seconds:.1f}", f"{peak_mb:.0f}"])
    return measurements[1:]


def run_output(engine_options: dict[str, Any], context: BenchmarkContext) -> None:
    """Check each cuboid's cell count and totals against DuckDB. Input 0 is for the warm-up."""
    columns = "rows", "cells", "time, s", "Python driver's peak, MB"
    print_table_header(f"Cubes written to a directory, with {engine_options}", *columns)
    directory = context.scratch_directory / "written"
    # A new process inherits the peak memory of its parent, so it starts before the generation.
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        process.submit(int).result()
        for row_count in (0, *WRITTEN_ROW_COUNTS):
            (source := directory / "facts" / str(row_count)).mkdir(parents=True)
            for seed in range(row_count // ROWS_PER_FILE or 1):
                size = ROWS_PER_FILE if row_count else 1000
                facts = generate_facts(WRITTEN_CARDINALITIES, False, size, seed)
                pq.write_table(facts.drop_columns("price"), source / f"{seed}.parquet")
        measurements = process.submit(write_cubes, str(directory), engine_options).result()
    for row_count, (cell_count, *figures) in zip(WRITTEN_ROW_COUNTS, measurements, strict=True):
        totals = "select id, count(*), sum(s), sum(c * c) from ({}) cells(id, s, c) group by id"
        written = (
            f"select grouping_id, sum_units, count from '{directory}/cubes/{row_count}/*.parquet'"
        )
        expected = (
            "select grouping_id(d0, d1, d2), sum(units), count(*) "
            f"from '{directory}/facts/{row_count}/*.parquet' group by cube (d0, d1, d2)"
        )
        answers = [sorted(duckdb.sql(totals.format(q)).fetchall()) for q in (written, expected)]
        assert answers[0] == answers[1]
        print_table_row(f"{row_count:,}", f"{cell_count:,}", *figures)
    shutil.rmtree(directory)


PARTS = {
    "cubes": run_cubes,
    "induction": run_induction,
    "on_spark": run_on_spark,
    "file_hashing": partial(run_file_hashing, {"workers": 2}),
    "file_hashing_on_spark": partial(run_file_hashing, {"master": "local[2]"}),
    "output": partial(run_output, {"memory": "64MB"}),
    "output_on_spark": partial(run_output, {"master": "local[2]"}),
}
