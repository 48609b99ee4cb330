"""Synthetic sequences from the Quest model (Agrawal and Srikant, 1995)."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_list_array
from dmspark.errors import LimitError
from dmspark.performance.generators.baskets import (
    ITEMS_PER_BATCH,
    MAX_LABELS,
    MAX_POOL_ITEMS,
    build_quest_pool,
)
from dmspark.performance.generators.dataset import SyntheticDataset, parse_spec
from dmspark_kernels.synthetic.baskets import ItemsetPool
from dmspark_kernels.synthetic.sequences import fill_sequences

ITEMSETS_PER_PATTERN = 5


def generate_sequences(spec: str, seed: int = 0) -> SyntheticDataset:
    """Generate sequences for a `spec` such as C10T2.5S4I1.25D100K or C10T2.5S4I1.25D1MN1000L500.

    C is the mean number of events per sequence and T the mean number of items per event. S and I
    are the same means for the L patterns from which sequences are built. D is the number of
    sequences and N the number of distinct items.
    """
    (
        mean_events,
        mean_event_size,
        pattern_events,
        pattern_size,
        row_count,
        label_count,
        pattern_count,
    ) = parse_spec(spec, "CTSIDNL", "C10T2.5S4I1.25D100K", N=10_000, L=5000)
    itemset_count = ITEMSETS_PER_PATTERN * math.ceil(pattern_count)
    pool_size = max(itemset_count * max(pattern_size, 1), pattern_count * pattern_events)
    if (
        label_count > MAX_LABELS
        or max(mean_events * max(mean_event_size, 1), pool_size) > MAX_POOL_ITEMS
    ):
        raise LimitError(
            f"{spec}: N must be at most {MAX_LABELS:,}, and C × T, L × S and "
            f"{ITEMSETS_PER_PATTERN} × L × I at most {MAX_POOL_ITEMS:,}"
        )
    rng = np.random.default_rng(seed)
    itemsets = build_quest_pool(rng, itemset_count, pattern_size, math.ceil(label_count))
    pool = build_quest_pool(rng, math.ceil(pattern_count), pattern_events, itemset_count)
    return SyntheticDataset(
        _generate_batches(pool, itemsets, rng, math.ceil(row_count), mean_events, mean_event_size),
        _format_lines,
    )


def _generate_batches(
    pool: ItemsetPool,
    itemsets: ItemsetPool,
    rng: np.random.Generator,
    row_count: int,
    mean_events: float,
    mean_event_size: float,
) -> Iterator[pa.RecordBatch]:
    batch_rows = max(1, int(ITEMS_PER_BATCH / max(mean_events * mean_event_size, 1)))
    for start in range(0, row_count, batch_rows):
        lengths = 1 + rng.poisson(max(mean_events - 1, 0), min(batch_rows, row_count - start))
        sizes = lengths + rng.poisson(lengths * max(mean_event_size - 1, 0))
        offsets, symbols = np.empty(len(sizes) + 1, np.int64), np.empty(sizes.sum(), np.int64)
        fill_sequences(pool, itemsets, lengths, sizes, rng, offsets, symbols)
        symbols = symbols[: offsets[-1]]
        starts_event = np.append(np.diff(symbols >> 32, prepend=-1) != 0, True)
        starts_event[offsets] = True
        event_offsets = np.flatnonzero(starts_event)
        # SPMF's format has no item 0.
        items = to_arrow(symbols.astype(np.int32) + np.int32(1))
        sequences = to_list_array(
            np.searchsorted(event_offsets, offsets), to_list_array(event_offsets, items)
        )
        yield pa.RecordBatch.from_arrays([sequences], ["sequence"])


def _format_lines(batch: pa.RecordBatch) -> pa.Array:
    sequences = batch["sequence"]
    events = pc.binary_join(sequences.values.cast(pa.list_(pa.string())), " ")
    lines = pc.binary_join(pa.ListArray.from_arrays(sequences.offsets, events), " -1 ")
    return pc.binary_join_element_wise(lines, "-1 -2", " ")
