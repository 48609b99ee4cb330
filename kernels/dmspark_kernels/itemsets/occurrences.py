"""The occurrence index: the positions of each item in packed rows, built by several threads."""

import numpy as np

from dmspark_kernels.arrays import Codes, Indices
from dmspark_kernels.itemsets.lanes import LANES
from dmspark_kernels.itemsets.packed_rows import ITEM_BASE, count_values, list_occurrences
from dmspark_kernels.jit import kernel
from dmspark_kernels.parallel import choose_chunk_count, map_in_threads, plan_list_offsets


@kernel
def _fill_positions(
    packed: Codes, start: int, from_row_start: bool, cursors: Indices, positions: Codes
) -> None:
    list_occurrences(packed, start, from_row_start, cursors, positions)


def _find_next_row(packed: Codes, position: int) -> int:
    while packed[position] >= ITEM_BASE:
        position += 1
    return position + 1


class OccurrenceCounts:
    """Packed rows split into `chunks` at row boundaries, and the `occurrences` of each value."""

    def __init__(self, packed: Codes, label_count: int, thread_count: int = 1) -> None:
        chunk_count = choose_chunk_count(len(packed), thread_count)
        boundaries = [chunk * len(packed) // chunk_count for chunk in range(1, chunk_count)]
        self._chunk_starts = [0, *(_find_next_row(packed, boundary) for boundary in boundaries)]
        self.chunks = np.split(packed, self._chunk_starts[1:])
        self._chunk_counts = map_in_threads(
            lambda chunk: count_values(chunk, label_count, False), self.chunks
        )
        self.occurrences = np.sum(self._chunk_counts, axis=0)

    def build_index(self, from_row_start: bool = False) -> tuple[Indices, Codes]:
        """Return `(starts, positions)`: code c occurs at `positions[starts[c]:starts[c + 1]]`.

        `list_occurrences` defines the positions.
        """
        starts, cursors = plan_list_offsets([counts[ITEM_BASE:] for counts in self._chunk_counts])
        # The row terminators of each chunk write to one unused slot, in a cache line of its own.
        positions = np.empty(starts[-1] + LANES * len(cursors) + 1, np.int32)

        def fill_chunk(chunk_index: int) -> None:
            chunk_cursors = np.append(
                np.full(ITEM_BASE, starts[-1] + LANES * (chunk_index + 1)), cursors[chunk_index]
            )
            _fill_positions(
                self.chunks[chunk_index],
                self._chunk_starts[chunk_index],
                from_row_start,
                chunk_cursors,
                positions,
            )

        map_in_threads(fill_chunk, range(len(cursors)))
        return starts, positions


def build_occurrence_index(packed: Codes, label_count: int) -> tuple[Indices, Codes]:
    """Return `(starts, positions)`, where a position is that of the value after the item."""
    return OccurrenceCounts(packed, label_count).build_index()
