"""Generated inputs with string labels, in the shapes that users have."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from dmspark.performance.generators.baskets import generate_baskets
from dmspark.performance.generators.sequences import generate_sequences
from dmspark.performance.generators.trees import generate_trees

SEED = 2027


def prefix_labels(column: str, prefix: str) -> pl.Expr:
    return pl.format(f"{prefix} {{}}", column).alias(column)


def generate_orders(row_count: int) -> pl.DataFrame:
    """Return a row for each `product` of each `order`, with two columns that mining ignores."""
    baskets = pl.DataFrame(generate_baskets(f"T9I4D{row_count}N4000", SEED).to_arrow())
    lines = baskets.with_row_index("order").explode("items").drop_nulls()
    rng = np.random.default_rng(SEED)
    return lines.rename({"items": "product"}).with_columns(
        pl.col("order").cast(pl.Int64) + 5_000_000,
        prefix_labels("product", "product"),
        quantity=rng.integers(1, 9, len(lines)),
        price=rng.integers(50, 5000, len(lines)) / 100,
    )


def generate_clicks(user_count: int) -> pl.DataFrame:
    """Return a log of `user`, `time` and `page`, sorted by time. All times are distinct."""
    visits = pl.DataFrame(generate_sequences(f"C12T1S5I1D{user_count}N3000L500", SEED).to_arrow())
    log = visits.with_row_index("user").explode("sequence").explode("sequence").drop_nulls()
    rng = np.random.default_rng(SEED)
    timestamps = pl.Series(rng.permutation(len(log)) * 1_000_000 + 17 * 10**14)
    log = log.rename({"sequence": "page"}).with_columns(time=timestamps.cast(pl.Datetime("us")))
    columns = (
        prefix_labels("user", "user"),
        pl.col("time").sort().over("user"),
        prefix_labels("page", "/page"),
    )
    return log.select(columns).sort("time")


def generate_forest(row_count: int) -> pl.DataFrame:
    """Return a row for each tree, with its `labels` and `depths`."""
    trees = pl.DataFrame(generate_trees(f"D8F6L300T{row_count}", SEED).to_arrow())
    return trees.with_columns(pl.col("labels").list.eval(pl.format("tag{}", pl.element())))


def to_node_rows(trees: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each node of `trees`: `trace`, `span`, `parent` and `name`."""
    nodes = trees.with_row_index("trace").explode("labels", "depths").with_row_index("span")
    depths, indices = nodes["depths"].to_numpy(), np.arange(len(nodes))
    parents = np.full(len(nodes), np.nan)
    for depth in range(1, depths.max() + 1):
        latest = np.maximum.accumulate(indices * (depths == depth - 1))
        parents[depths == depth] = latest[depths == depth]
    parent = pl.Series(parents, nan_to_null=True).cast(pl.UInt32)
    return nodes.select("trace", "span", parent=parent, name="labels")


def to_xml(trees: pl.DataFrame) -> Iterator[str]:
    """Yield one XML document, with each tree inside a `record` element."""
    yield "<records>\n"
    for labels, depths in trees.iter_rows():
        path: list[str] = []
        yield "<record>"
        for label, depth in zip([*labels, ""], [*depths, 0], strict=True):
            while len(path) > depth:
                yield f"</{path.pop()}>"
            path.append(label)
            yield f"<{label}>" if label else "</record>\n"
    yield "</records>\n"


def to_json_lines(trees: pl.DataFrame) -> Iterator[str]:
    """Yield one JSON object per tree. Of siblings with the same label, only the last remains."""
    for labels, depths in trees.iter_rows():
        path: list[dict[str, Any]] = [{}]
        for label, depth in zip(labels, depths, strict=True):
            path[depth + 1 :] = [{}]
            path[depth][label] = path[-1]
        yield json.dumps(path[0]) + "\n"


def generate_sales(row_count: int) -> pl.DataFrame:
    """Return facts with skewed `store` and `family`, `day`, `channel`, `units` and `price`."""
    rng = np.random.default_rng(SEED)
    facts = {
        "day": pa.array(rng.integers(19_000, 20_000, row_count, np.int32), pa.date32()),
        "store": rng.zipf(1.3, row_count) % 300,
        "family": rng.zipf(1.5, row_count) % 40,
        "channel": rng.integers(0, 3, row_count),
        "units": rng.integers(1, 20, row_count),
        "price": rng.integers(50, 5000, row_count) / 100,
    }
    columns = (prefix_labels(name, name) for name in ("store", "family", "channel"))
    return pl.DataFrame(pa.table(facts)).with_columns(columns)


def generate_skewed_baskets(
    row_count: int, mean_length: float, label_count: int, length_sigma: float
) -> pa.Table:
    """Return baskets of log-normal length with Zipf labels; consecutive labels often co-occur."""
    rng = np.random.default_rng(SEED)
    lengths = np.ceil(
        mean_length * rng.lognormal(-(length_sigma**2) / 2, length_sigma, row_count)
    ).astype(np.int64)
    items = (label_count ** rng.random(lengths.sum())).astype(np.int32)
    correlated = np.flatnonzero(rng.random(len(items) - 1) < 0.3)
    items[correlated + 1] = items[correlated] + 1
    lists = pa.LargeListArray.from_arrays(np.append(0, np.cumsum(lengths)), items)
    deduplicated = pl.Series(lists).list.unique().to_arrow().cast(pa.list_(pa.int32()))
    return pa.table({"items": deduplicated})
