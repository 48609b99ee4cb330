"""Itemsets against pyfim, rusket and MLlib's FPGrowth."""

import gzip
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
lazy import fim
lazy import rusket
lazy from pyspark.ml.fpm import FPGrowth
lazy from scipy.sparse import csr_matrix

import dmspark as dm
from benchmarks.harness import (
    BenchmarkContext,
    Comparison,
    Contender,
    cache_frame,
    compute_digest,
    compute_table_digest,
    open_local_spark,
)
from dmspark.performance.generators.baskets import generate_baskets

PUBLIC_MIN_COUNTS = {
    "retail": 9,
    "T10I4D100K": 10,
    "mushroom": 407,
    "chess": 1598,
    "connect": 54046,
}
GENERATED_MIN_COUNTS = {"T10I4D1M": 500, "T22I8D200K": 600}
CONDENSED_MIN_COUNTS = {"chess": 1279, "connect": 20267}


def load_public(context: BenchmarkContext, name: str) -> pa.Table:
    with gzip.open(context.data_directory / "itemsets" / f"{name}.dat.gz") as lines:
        baskets = [[int(item) for item in line.split()] for line in lines]
    return pa.table({"items": pa.array(baskets, pa.list_(pa.int32()))})


def make_contender(data: Any, min_count: int, **options: Any) -> Contender:
    return Contender(
        lambda: dm.mine_itemsets(data, min_count=min_count, **options).to_arrow(),
        partial(compute_table_digest, list_column="items"),
    )


def make_pyfim_peers(table: pa.Table, min_count: int, kind: str = "all") -> dict[str, Contender]:
    """Return pyfim's miners, on lists of integers.

    One empty basket is added, because pyfim omits an item that occurs in every basket.
    """
    baskets = [*table["items"].to_pylist(), []]

    def extract_answer(patterns: list[tuple[tuple[int, ...], int]]) -> tuple[int, int, int]:
        return compute_digest(
            [count for _, count in patterns], [len(items) for items, _ in patterns]
        )

    target = {"all": "s", "closed": "c", "maximal": "m"}[kind]
    return {
        f"pyfim {miner.__name__}": Contender(
            partial(miner, baskets, target=target, supp=-min_count, zmin=1, report="a"),
            extract_answer,
        )
        for miner in (fim.eclat, fim.fpgrowth)
    }


def to_sparse_matrix(baskets: pa.ListArray) -> Any:
    items = baskets.flatten().to_numpy()
    return csr_matrix((np.ones(len(items), np.uint8), items, baskets.offsets.to_numpy()), copy=True)


def run_rusket(matrix: Any, min_count: int) -> Any:
    """Run rusket's FP-growth, with column indices as labels. Its Eclat takes minutes here."""
    return rusket.fpgrowth(matrix, (min_count - 0.5) / matrix.shape[0], use_colnames=False)


def compute_rusket_digest(row_count: int, patterns: Any) -> tuple[int, int, int]:
    return compute_digest(np.rint(patterns["support"] * row_count), patterns["itemsets"].list.len())


def make_rusket_peers(table: pa.Table, min_count: int) -> dict[str, Contender]:
    run = partial(run_rusket, to_sparse_matrix(table["items"].combine_chunks()), min_count)
    return {"rusket fpgrowth": Contender(run, partial(compute_rusket_digest, len(table)))}


def run_in_memory(context: BenchmarkContext) -> None:
    comparison = Comparison("Itemsets, Arrow table to Arrow result: public data")
    for name, min_count in PUBLIC_MIN_COUNTS.items():
        table = load_public(context, name)
        comparison.add_case(
            f"{name}, {min_count}",
            make_contender(table, min_count),
            make_pyfim_peers(table, min_count) | make_rusket_peers(table, min_count),
        )
    comparison.print_mean()


def run_large(context: BenchmarkContext) -> None:
    comparison = Comparison("Itemsets, Arrow table to Arrow result: generated data")
    for name, min_count in GENERATED_MIN_COUNTS.items():
        table = generate_baskets(name).to_arrow()
        comparison.add_case(
            f"{name}, {min_count}",
            make_contender(table, min_count),
            make_pyfim_peers(table, min_count) | make_rusket_peers(table, min_count),
        )


def run_condensed(context: BenchmarkContext) -> None:
    comparison = Comparison("Closed and maximal itemsets")
    for name, min_count in CONDENSED_MIN_COUNTS.items():
        table = load_public(context, name)
        for kind in ("closed", "maximal"):
            comparison.add_case(
                f"{name}, {min_count}, {kind}",
                make_contender(table, min_count, kind=kind),
                make_pyfim_peers(table, min_count, kind),
            )


def run_on_spark(context: BenchmarkContext) -> None:
    comparison = Comparison("Itemsets from a cached DataFrame, on local[2]")
    with open_local_spark() as session:
        for name in ("retail", "T10I4D100K"):
            table, min_count = load_public(context, name), PUBLIC_MIN_COUNTS[name]
            frame = cache_frame(session, table)
            miner = FPGrowth(minSupport=(min_count - 0.5) / len(table), numPartitions=2)
            mllib = Contender(
                lambda miner=miner, frame=frame: miner.fit(frame).freqItemsets.toArrow(),
                partial(compute_table_digest, list_column="items", count_column="freq"),
            )
            comparison.add_case(
                f"{name}, {min_count}", make_contender(frame, min_count), {"MLlib FPGrowth": mllib}
            )


PARTS = {
    "in_memory": run_in_memory,
    "large": run_large,
    "condensed": run_condensed,
    "on_spark": run_on_spark,
}
