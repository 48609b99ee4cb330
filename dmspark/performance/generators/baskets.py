"""Synthetic baskets from the Quest model (Agrawal and Srikant, 1994)."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_list_array
from dmspark.errors import LimitError
from dmspark.performance.generators.dataset import SyntheticDataset, parse_spec
from dmspark_kernels.synthetic.baskets import ItemsetPool, fill_baskets

#: The mean fraction of its items that a pool itemset copies from its predecessor.
CORRELATION = 0.5
ITEMS_PER_BATCH = 1 << 20
MAX_LABELS, MAX_POOL_ITEMS = 100_000_000, 10_000_000


def generate_baskets(spec: str, seed: int = 0) -> SyntheticDataset:
    """Generate baskets for a `spec` such as T10I4D1M or T10I4D1MN5000L2000.

    T is the mean basket size, I the mean size of the L itemsets from which baskets are built, D the
    number of baskets and N the number of distinct items.
    """
    mean_size, pattern_size, row_count, label_count, pattern_count = parse_spec(
        spec, "TIDNL", "T10I4D100K", N=1000, L=2000
    )
    if label_count > MAX_LABELS or max(mean_size, pattern_count * pattern_size) > MAX_POOL_ITEMS:
        raise LimitError(
            f"{spec}: N must be at most {MAX_LABELS:,}, and T and L × I at most {MAX_POOL_ITEMS:,}"
        )
    rng = np.random.default_rng(seed)
    pool = build_quest_pool(rng, math.ceil(pattern_count), pattern_size, math.ceil(label_count))
    return SyntheticDataset(
        _generate_batches(pool, rng, math.ceil(row_count), mean_size), _format_lines
    )


def build_quest_pool(
    rng: np.random.Generator, itemset_count: int, mean_size: float, label_count: int
) -> ItemsetPool:
    """Draw itemsets of `mean_size` items, each of which copies some items from its predecessor."""
    popularity = _normalize_cumulative(rng.exponential(size=label_count))
    itemsets = [np.empty(0, np.int64)]
    for length in 1 + rng.poisson(max(mean_size - 1, 0), itemset_count):
        copied = rng.permutation(itemsets[-1])[
            : round(length * min(1, rng.exponential(CORRELATION)))
        ]
        drawn = np.searchsorted(popularity, rng.random(length - len(copied)))
        itemsets.append(np.union1d(copied, drawn))
    return ItemsetPool(
        np.cumsum([len(itemset) for itemset in itemsets]),
        np.concatenate(itemsets).astype(np.int32),
        _normalize_cumulative(rng.exponential(size=itemset_count)),
        rng.normal(0.5, 0.1, itemset_count).clip(0, 0.95),
    )


def _normalize_cumulative(weights: np.ndarray) -> np.ndarray:
    sums = np.cumsum(weights)
    return sums / sums[-1]


def _generate_batches(
    pool: ItemsetPool, rng: np.random.Generator, row_count: int, mean_size: float
) -> Iterator[pa.RecordBatch]:
    batch_rows = max(1, int(ITEMS_PER_BATCH / max(mean_size, 1)))
    max_itemset_size = int(np.diff(pool.offsets).max())
    for start in range(0, row_count, batch_rows):
        sizes = 1 + rng.poisson(max(mean_size - 1, 0), min(batch_rows, row_count - start))
        offsets = np.empty(len(sizes) + 1, np.int64)
        items = np.empty(sizes.sum() + len(sizes) * max_itemset_size, np.int32)
        fill_baskets(pool, sizes, rng, offsets, items)
        baskets = to_list_array(offsets, to_arrow(items[: offsets[-1]].copy()))
        yield pa.RecordBatch.from_arrays([baskets], ["items"])


def _format_lines(batch: pa.RecordBatch) -> pa.Array:
    return pc.binary_join(batch["items"].cast(pa.list_(pa.string())), " ")
