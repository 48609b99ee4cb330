"""The value counts of all cells, as one list of entries sorted by value.

One pass over the list visits every cell's values in order, so merging cells needs no sort.
"""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Counts
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import kernel


class ValueCountEntries(NamedTuple):
    """Cell `cell_mapping[source_cells[i]]` has `counts[i]` values of rank `ranks[i]`.

    A roll-up replaces only `cell_mapping`, in which -1 marks a removed cell.
    """

    ranks: Codes
    source_cells: Codes
    counts: Counts
    cell_mapping: Codes


@kernel
def compact_entries(entries: ValueCountEntries, capacities: Counts, out: ValueCountEntries) -> int:
    """Write one entry per cell and value, up to each cell's capacity, and return their count."""
    ranks, source_cells, counts, cell_mapping = entries
    last_entries = np.full(len(capacities), -1, np.int64)
    entry_count = rank_start = 0
    for i in range(len(ranks)):
        if i and ranks[i] != ranks[i - 1]:
            rank_start = entry_count
        cell = cell_mapping[unsigned(source_cells[i])]
        if cell < 0 or capacities[unsigned(cell)] == 0:
            continue
        count = min(counts[i], capacities[unsigned(cell)])
        capacities[unsigned(cell)] -= count
        if last_entries[unsigned(cell)] >= rank_start:
            out.counts[unsigned(last_entries[unsigned(cell)])] += count
        else:
            last_entries[unsigned(cell)] = entry_count
            out.ranks[entry_count] = ranks[i]
            out.source_cells[entry_count] = cell
            out.counts[entry_count] = count
            entry_count += 1
    return entry_count


@kernel
def find_order_statistics(
    entries: ValueCountEntries, positions: Counts, lower_ranks: Codes, upper_ranks: Codes
) -> None:
    """Write the ranks of each cell's sorted values at `positions[cell]` and at the next position.

    `positions` is overwritten. If there is no next value, both ranks are equal.
    """
    ranks, source_cells, counts, cell_mapping = entries
    for i in range(len(ranks)):
        cell = unsigned(cell_mapping[unsigned(source_cells[i])])
        remaining = positions[cell]
        positions[cell] = remaining - counts[i]
        # The entry covers one of the two positions if -1 <= remaining < counts[i].
        if unsigned(remaining + 1) <= unsigned(counts[i]):
            upper_ranks[cell] = ranks[i]
            if remaining >= 0:
                lower_ranks[cell] = ranks[i]
