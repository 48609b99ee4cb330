"""Inputs far larger than the memory budget, and skewed ones. They need 15 GB of disk."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import (
    BenchmarkContext,
    measure_footprint,
    print_table_header,
    print_table_row,
    time_command,
)
from benchmarks.sequences import QUEST

COLUMNS = "data", "patterns", "time, s", "idle, MB", "peak, MB"
ROW_COUNT, BATCH_ROWS = 40_000_000, 1_000_000


def _report_footprint(
    case_name: str, job: str, warm_up_path: Path, data_path: Path, **options: Any
) -> None:
    footprint = measure_footprint(f"mine_{job}", warm_up_path, data_path, workers=2, **options)
    print_table_row(
        case_name,
        f"{footprint.pattern_count:,}",
        f"{footprint.seconds:.2f}",
        f"{footprint.idle_mb:.0f}",
        f"{footprint.peak_mb:.0f}",
    )
    data_path.unlink()


def _run_sizes(
    job: str, spec_prefix: str, sizes: str, support: str, memory: str, context: BenchmarkContext
) -> None:
    """Run the count plan on generated Parquet files of each of `sizes`."""

    def generate_file(size: str) -> Path:
        file = context.scratch_directory / f"{spec_prefix}D{size}.parquet"
        time_command("generate", "baskets" if job == "itemsets" else job, file.stem, "-o", file)
        return file

    print_table_header(
        f'Frequent {job} at {support}, with memory="{memory}" on two workers', *COLUMNS
    )
    warm_up_path = generate_file("200K")
    for file in map(generate_file, sizes.split()):
        _report_footprint(
            file.stem, job, warm_up_path, file, min_support=support, plan="count", memory=memory
        )
    warm_up_path.unlink()


def _write_rows(
    file: Path, row_count: int, make_columns: Callable[[np.ndarray], tuple[Any, Any]]
) -> Path:
    """Write a Parquet file whose keys and items `make_columns` derives from the row indices."""
    schema = pa.schema({"key": pa.int64(), "item": pa.int64()})
    with pq.ParquetWriter(file, schema) as writer:
        for start in range(0, row_count, BATCH_ROWS):
            writer.write_table(
                pa.table(list(make_columns(np.arange(start, start + BATCH_ROWS))), schema)
            )
    return file


def run_skewed(context: BenchmarkContext) -> None:
    print_table_header(
        '40 million rows of key and item, with memory="256MB" on two workers', *COLUMNS
    )
    cases = {
        "20 million distinct labels": lambda n: (n // 8, np.where(n % 2, 100 + n, n % 100)),
        "one key in half of the rows": lambda n: (np.where(n % 2, -1, n // 8), n % 100),
    }
    for case_name, make_columns in cases.items():
        warm_up_path = _write_rows(
            context.scratch_directory / "few.parquet", BATCH_ROWS, make_columns
        )
        data_path = _write_rows(context.scratch_directory / "many.parquet", ROW_COUNT, make_columns)
        options = {"by": "key", "item": "item", "min_support": "1%", "memory": "256MB"}
        _report_footprint(case_name, "itemsets", warm_up_path, data_path, **options)


PARTS = {
    "baskets": partial(_run_sizes, "itemsets", "T10I4", "1M 10M", "0.05%", "128MB"),
    "many_baskets": partial(_run_sizes, "itemsets", "T10I4", "100M", "0.05%", "1GB"),
    "sequences": partial(_run_sizes, "sequences", QUEST, "1M 10M", "0.25%", "256MB"),
    "skewed": run_skewed,
}
