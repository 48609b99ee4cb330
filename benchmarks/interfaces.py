"""The miners through every interface, against a peer with the same input or a plain read.

Polars reads and groups the input for the peers, which accept only integer arrays.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import dmspark as dm
from benchmarks import datasets, itemsets, sequences
from benchmarks.harness import (
    BenchmarkCase,
    BenchmarkContext,
    Contender,
    compute_table_digest,
    make_baseline,
    make_size_sweep,
)
from dmspark.sources.trees.brackets import format_tree

SUPPORT = 0.002


def encode_lists(lists: pl.Series) -> pa.ListArray:
    """Convert lists of strings to lists of small integers."""
    categorical_type = pl.List(pl.Categorical(pl.Categories.random()))
    return lists.cast(categorical_type).to_physical().to_arrow().cast(pa.list_(pa.int32()))


def save_frame(context: BenchmarkContext, frame: pl.DataFrame, name: str, **options: Any) -> Any:
    path = context.scratch_directory / name
    getattr(frame, "write_" + path.suffix[1:].replace("jsonl", "ndjson"))(path, **options)
    return path


def generate_basket_cases(context: BenchmarkContext, row_count: int) -> Iterator[BenchmarkCase]:
    lines, min_count = datasets.generate_orders(row_count), int(SUPPORT * row_count)
    by_order = {"by": "order", "item": "product"}

    def group_rows(frame: pl.DataFrame) -> pl.Series:
        return frame.group_by("order").agg("product")["product"]

    def make_case(
        name: str, data: Any, read_lists: Callable[[Any], pl.Series], **options: Any
    ) -> BenchmarkCase:
        peer = Contender(
            lambda: itemsets.run_rusket(
                itemsets.to_sparse_matrix(encode_lists(read_lists(data))), min_count
            ),
            partial(itemsets.compute_rusket_digest, row_count),
        )
        return BenchmarkCase(
            name, itemsets.make_contender(data, min_count, **options), "rusket", peer
        )

    lists = group_rows(lines).to_frame()
    yield make_case("Python lists", lists["product"].to_list(), pl.Series)
    yield make_case("Arrow, lists", lists.to_arrow(), lambda table: pl.Series(table[0]))
    yield make_case("Polars, lists", lists, pl.DataFrame.to_series)
    yield make_case(
        "pandas, lists", lists.to_pandas(), lambda frame: pl.from_pandas(frame["product"])
    )
    yield make_case("Polars, one row per item", lines, group_rows, **by_order)
    shuffled = lines.sample(fraction=1, shuffle=True, seed=0)
    yield make_case("Polars, one row per item, shuffled", shuffled, group_rows, **by_order)

    def group_pandas_rows(frame: pd.DataFrame) -> pl.Series:
        return group_rows(pl.from_pandas(frame[["order", "product"]]))

    yield make_case("pandas, one row per item", lines.to_pandas(), group_pandas_rows, **by_order)
    for name, scan in [
        ("orders.parquet", pl.scan_parquet),
        ("orders.csv", pl.scan_csv),
        ("orders.jsonl", pl.scan_ndjson),
    ]:

        def read_lists(path: Any, scan: Any = scan) -> pl.Series:
            return group_rows(scan(path).select("order", "product").collect())

        yield make_case(name, save_frame(context, lines, name), read_lists, **by_order)
    path = save_frame(context, lists, "lists.parquet")
    yield make_case("lists.parquet", path, lambda path: pl.read_parquet(path).to_series())
    joined = lists.select(pl.col("product").list.join(","))
    path = save_frame(context, joined, "baskets.csv", include_header=False, quote_style="never")

    def split_lines(path: Any) -> pl.Series:
        return pl.read_csv(path, has_header=False, separator="\t").to_series().str.split(",")

    yield make_case("baskets.csv, one basket per line", path, split_lines)


def generate_log_cases(context: BenchmarkContext, user_count: int) -> Iterator[BenchmarkCase]:
    log, min_count = datasets.generate_clicks(user_count), int(SUPPORT * user_count)
    by_user = {"by": "user", "time": "time", "item": "page"}

    def group_rows(frame: pl.DataFrame) -> pl.Series:
        return frame.sort("time").group_by("user").agg("page")["page"]

    def make_case(
        name: str, data: Any, read_lists: Callable[[Any], pl.Series], **options: Any
    ) -> BenchmarkCase:
        def run_peer() -> Any:
            lists = encode_lists(read_lists(data))
            return sequences.run_rusket(
                lists.offsets.to_numpy(), lists.values.to_numpy(), min_count
            )

        peer = Contender(run_peer, sequences.compute_rusket_digest)
        return BenchmarkCase(
            name, sequences.make_contender(data, min_count, **options), "rusket", peer
        )

    lists = group_rows(log).to_frame()
    yield make_case("Python lists", lists["page"].to_list(), pl.Series)
    yield make_case("Polars, lists", lists, pl.DataFrame.to_series)
    yield make_case("Polars, event log", log, group_rows, **by_user)
    yield make_case(
        "pandas, event log", log.to_pandas(), lambda log: group_rows(pl.from_pandas(log)), **by_user
    )
    path = save_frame(context, log, "log.parquet")
    yield make_case("log.parquet", path, lambda path: group_rows(pl.read_parquet(path)), **by_user)
    for name, time_format in [("ISO", "%F %T"), ("day first", "%d/%m/%Y %T")]:

        def read_lists(path: Any, time_format: str = time_format) -> pl.Series:
            times = pl.col("time").str.to_datetime(time_format)
            return group_rows(pl.read_csv(path).with_columns(times))

        path = save_frame(context, log, "log.csv", datetime_format=time_format)
        yield make_case(f"log.csv, {name}", path, read_lists, **by_user)
    events = lists.select(pl.col("page").list.join("|").str.replace_all(" ", "") + "|-2")
    spmf = events.select(pl.col("page").str.replace_all("|", " -1 ", literal=True))
    path = save_frame(context, spmf, "spmf.csv", include_header=False).rename(
        path.with_suffix(".txt")
    )

    def split_lines(path: Any) -> pl.Series:
        lines = pl.read_csv(path, has_header=False).to_series()
        return lines.str.strip_suffix(" -1 -2").str.split(" -1 ")

    yield make_case("SPMF text", path, split_lines)


def generate_tree_cases(context: BenchmarkContext, row_count: int) -> Iterator[BenchmarkCase]:
    forest = datasets.generate_forest(row_count)

    def make_case(
        name: str, data: Any, reader: str, read_input: Callable[[Any], Any], **options: Any
    ) -> BenchmarkCase:
        mine_subtrees = partial(dm.mine_subtrees, data, min_support=5 * SUPPORT, **options)
        contender = Contender(
            lambda: mine_subtrees().to_arrow(), partial(compute_table_digest, list_column="labels")
        )
        return BenchmarkCase(name, contender, reader, make_baseline(read_input, data))

    def group_rows(nodes: pl.DataFrame) -> pl.DataFrame:
        return nodes.group_by("trace").agg(pl.all())

    def parse_json_lines(path: Any) -> list[Any]:
        return list(map(json.loads, path.read_text().splitlines()))

    by_trace = {"by": "trace", "node": "span", "parent": "parent", "item": "name"}
    yield make_case(
        "Polars, lists", forest, "Polars, encoding", lambda frame: encode_lists(frame["labels"])
    )
    yield make_case(
        "lists.parquet", save_frame(context, forest, "lists.parquet"), "Polars", pl.read_parquet
    )
    spans = datasets.to_node_rows(forest)
    yield make_case("Polars, one row per node", spans, "Polars, grouping", group_rows, **by_trace)
    path = save_frame(context, spans, "spans.csv")
    yield make_case(
        "spans.csv", path, "Polars", lambda path: group_rows(pl.read_csv(path)), **by_trace
    )
    texts = [format_tree(*tree) for tree in forest.iter_rows()]
    yield make_case(
        "Python text", texts, "Polars, splitting", lambda strings: pl.Series(strings).str.split("(")
    )
    path = context.scratch_directory / "trees.xml"
    path.write_text("".join(datasets.to_xml(forest)))
    yield make_case("trees.xml", path, "ElementTree", ElementTree.parse, record="record")
    path = context.scratch_directory / "trees.jsonl"
    path.write_text("".join(datasets.to_json_lines(forest)))
    yield make_case("trees.jsonl", path, "json", parse_json_lines)


def generate_output_cases(context: BenchmarkContext, rule_count: int) -> Iterator[BenchmarkCase]:
    """Yield output cases. Polars sorts as dmspark does, and joins lists for CSV, which has none."""
    lines = datasets.generate_orders(100_000)
    rules = dm.mine_rules(
        lines, by="order", item="product", min_count=4, top=rule_count, sort_by="lift"
    )
    frame = pl.DataFrame(rules.to_arrow())

    def sort_rules() -> pl.DataFrame:
        return frame.sort("lift", "confidence", "count", descending=True)

    def join_lists() -> pl.DataFrame:
        return sort_rules().with_columns(pl.col(pl.List(pl.String)).list.join(","))

    for name, prepare in [
        ("rules.parquet", frame.clone),
        ("rules.csv", join_lists),
        ("rules.jsonl", sort_rules),
    ]:
        contender = make_baseline(rules.write, context.scratch_directory / name, True)
        peer = make_baseline(
            lambda name=name, prepare=prepare: save_frame(context, prepare(), name)
        )
        yield BenchmarkCase(name, contender, "Polars", peer)
    yield BenchmarkCase(
        "pandas",
        make_baseline(rules.to_pandas),
        "Polars",
        make_baseline(lambda: sort_rules().to_pandas()),
    )
    rules.write(path := context.scratch_directory / "saved.parquet", overwrite=True)
    yield BenchmarkCase(
        "load", make_baseline(dm.load, path), "Polars", make_baseline(pl.read_parquet, path)
    )
    report = make_baseline(rules.write, context.scratch_directory / "rules.html", True)
    yield BenchmarkCase(
        "rules.html",
        report,
        "pandas",
        make_baseline(lambda: rules.head(10_000).to_pandas().to_html()),
    )


def generate_shape_cases(context: BenchmarkContext, row_count: int) -> Iterator[BenchmarkCase]:
    for name, row_divisor, mean_length, label_count, length_sigma, support in [
        ("skewed labels", 1, 8, 50_000, 0.5, 0.0005),
        ("skewed labels, high support", 1, 8, 50_000, 0.5, 0.02),
        ("a few very long baskets", 1, 8, 1_000_000, 1.2, 0.002),
        ("long baskets", 10, 150, 100_000, 0.3, 0.1),
        ("few labels", 1, 10, 40, 0.3, 0.01),
    ]:
        table = datasets.generate_skewed_baskets(
            row_count // row_divisor, mean_length, label_count, length_sigma
        )
        min_count = int(np.ceil(support * len(table)))
        yield BenchmarkCase(
            name,
            itemsets.make_contender(table, min_count),
            "rusket",
            *itemsets.make_rusket_peers(table, min_count).values(),
        )


PARTS = {
    "baskets": make_size_sweep(
        "Itemsets with string labels", generate_basket_cases, "baskets", 10_000, 1_000_000
    ),
    "logs": make_size_sweep(
        "Sequences with string labels", generate_log_cases, "users", 5_000, 300_000
    ),
    "trees": make_size_sweep(
        "Subtrees, against reading only", generate_tree_cases, "trees", 5_000, 200_000
    ),
    "outputs": make_size_sweep("Writing rules", generate_output_cases, "rules", 2_000, 1_000_000),
    "shapes": make_size_sweep(
        "Itemsets of other shapes", generate_shape_cases, "baskets", 20_000, 2_000_000
    ),
}
