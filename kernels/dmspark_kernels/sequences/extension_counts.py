"""Counts of one pattern's extensions, and the selection that the search continues with."""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Counts, Indices
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import inlined
from dmspark_kernels.sequences.layout import SequenceLayout

#: The kinds of count: the label occurs in the pattern's suffix, starts a new event, or is added to
#: the pattern's last event.
IN_SUFFIX, NEW_EVENT, SAME_EVENT = range(3)


class ExtensionCounts(NamedTuple):
    """Counters of one pattern, with shape (3, label_count) by kind. All are zero between patterns.

    `last_rows` ensures that a row of several chunks counts once; its further chunks count in
    `repeats`. `selected` marks the frequent extensions and, under IN_SUFFIX, the labels that
    descendants can use. `positions` locates an extension's occurrences or table column.
    `seen_labels` has shape (label_count + 1,) and lists the labels with a count.
    """

    counts: Counts
    last_rows: Indices
    repeats: Counts
    selected: Indices
    positions: Indices
    seen_labels: Codes


def allocate_extension_counts(label_count: int) -> ExtensionCounts:
    counts, last_rows, repeats, selected, positions = np.zeros((5, 3, label_count), np.int64)
    return ExtensionCounts(
        counts, last_rows, repeats, selected, positions, np.empty(label_count + 1, np.int32)
    )


@inlined
def get_new_event_kind(layout: SequenceLayout) -> int:
    """Return the kind that stores NEW_EVENT counts: IN_SUFFIX where the two are always equal."""
    return NEW_EVENT if layout.has_itemsets or layout.has_max_gap else IN_SUFFIX


@inlined
def clear_extension_counts(extensions: ExtensionCounts, seen_count: int) -> None:
    """Zero the counters of the first `seen_count` seen labels."""
    for label in extensions.seen_labels[:seen_count]:
        for kind in range(3):
            slot = (kind, unsigned(label))
            extensions.counts[slot] = extensions.last_rows[slot] = extensions.repeats[slot] = 0
            extensions.selected[slot] = extensions.positions[slot] = 0
