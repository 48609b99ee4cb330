"""Commands, timed from process start to exit."""

import shutil
from collections.abc import Iterator
from typing import Any

import polars as pl

import dmspark as dm
from benchmarks import datasets
from benchmarks.harness import (
    BenchmarkCase,
    BenchmarkContext,
    make_baseline,
    make_size_sweep,
    print_table_header,
    print_table_row,
    time_command,
    time_python,
    time_spark_submit,
)
from benchmarks.interfaces import save_frame


def generate_command_cases(context: BenchmarkContext, row_count: int) -> Iterator[BenchmarkCase]:
    """Yield commands, each against a process that only imports a library and reads the input."""

    def make_case(job: str, path: Any, extension: str, *options: Any) -> BenchmarkCase:
        output = "-o", context.scratch_directory / f"out{extension}", "--overwrite"
        name, read_program = {
            ".csv": ("Polars", "import polars; polars.read_csv(path)"),
            ".parquet": ("Polars", "import polars; polars.read_parquet(path)"),
            ".txt": ("Python", "[line.split() for line in open(path)]"),
            ".xml": ("ElementTree", "import xml.etree.ElementTree as tree; tree.parse(path)"),
        }[path.suffix]
        contender = make_baseline(time_command, job, path, *options, *output)
        peer = make_baseline(time_python, f"path = {str(path)!r}; {read_program}")
        return BenchmarkCase(f"{job}, {path.suffix} to {extension}", contender, name, peer)

    orders, threshold = datasets.generate_orders(row_count), ("--min-support", "0.2%")
    by_order = "--by", "order", "--item", "product", *threshold
    for extension in (".parquet", ".csv", ".jsonl", ".html"):
        yield make_case("rules", save_frame(context, orders, "orders.csv"), extension, *by_order)
    yield make_case("rules", save_frame(context, orders, "orders.parquet"), ".parquet", *by_order)
    lines = orders.group_by("order").agg(pl.col("product").str.replace(" ", "").str.join(" "))
    (path := context.scratch_directory / "baskets.txt").write_text("\n".join(lines["product"]))
    yield make_case("itemsets", path, ".parquet", *threshold)
    log_path = save_frame(context, datasets.generate_clicks(row_count // 4), "log.csv")
    yield make_case(
        "sequences",
        log_path,
        ".csv",
        "--by",
        "user",
        "--time",
        "time",
        "--item",
        "page",
        *threshold,
    )
    (path := context.scratch_directory / "trees.xml").write_text(
        "".join(datasets.to_xml(datasets.generate_forest(row_count // 10)))
    )
    yield make_case("subtrees", path, ".jsonl", "--record", "record", "--min-support", "2%")
    cube = "--dimensions", "month(day),store,family", "--measures", "sum(price)"
    yield make_case(
        "cube",
        save_frame(context, datasets.generate_sales(5 * row_count), "sales.csv"),
        ".csv",
        *cube,
    )


def run_first_runs(context: BenchmarkContext) -> None:
    print_table_header(
        "The first run, later runs, and spark-submit",
        "job",
        "rows",
        "first, s",
        "later, s",
        "submitted, s",
    )
    output = context.scratch_directory / "out.parquet"
    cache_directory = context.scratch_directory / "kernels"
    for job, file, *options in [
        ("rules", "files/groceries.csv", "--min-support", 0.001),
        ("sequences", "sequences/kosarak70k.txt.gz", "--min-count", 140),
        ("subtrees", "trees/cslogs.asc.gz", "--min-count", 300),
        ("cube", "files/bank.csv", "--dimensions", "job,marital", "--measures", "sum(balance)"),
        ("train", "files/bank.csv", "--target", "y"),
    ]:
        shutil.rmtree(cache_directory, ignore_errors=True)
        arguments = context.data_directory / file, *options, "-o", output, "--overwrite"
        first_seconds, *later_seconds = (
            time_command(job, *arguments, NUMBA_CACHE_DIR=str(cache_directory)) for _ in range(5)
        )
        expected = len(dm.load(output))
        time_command(job, *arguments)
        submit_seconds = time_spark_submit(f"{job}.py", *arguments)
        assert len(dm.load(output)) == expected
        times = f"{first_seconds:.1f}", f"{min(later_seconds):.2f}", f"{submit_seconds:.1f}"
        print_table_row(f"{job} of {file.split('/')[1]}", f"{expected:,}", *times)


PARTS = {
    "files": make_size_sweep("Commands", generate_command_cases, "baskets", 10_000, 1_000_000),
    "first_runs": run_first_runs,
}
