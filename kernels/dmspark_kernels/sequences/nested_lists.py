"""Decoding of sequential patterns into the offsets and values of nested lists."""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Lengths
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import kernel
from dmspark_kernels.sequences.time_constraints import insert_code
from dmspark_kernels.trie import Trie, get_code, get_mark, get_max_length


class NestedLists(NamedTuple):
    """Two levels of CSR: patterns index events, and events index the labels' `ranks`."""

    pattern_offsets: Lengths
    event_offsets: Lengths
    ranks: Codes


@kernel
def build_nested_lists(trie: Trie, label_ranks: Codes) -> NestedLists:
    """Return the visible patterns of `trie`, with `label_ranks[code]` ascending in each event."""
    pattern_count = event_count = item_count = 0
    for node, length in enumerate(trie.lengths):
        if trie.counts[node]:
            pattern_count, item_count = pattern_count + 1, item_count + length
            event_count += get_mark(trie.symbols[node]) + 1
    out = NestedLists(
        np.zeros(pattern_count + 1, np.int32),
        np.zeros(event_count + 1, np.int32),
        np.empty(item_count, np.int32),
    )
    path, marks = np.empty(get_max_length(trie), np.int32), np.empty(get_max_length(trie), np.int64)
    pattern_count = event_count = item_count = 0
    for node, length in enumerate(trie.lengths):
        last_event = marks[length - 1] = get_mark(trie.symbols[node])
        path[length - 1] = label_ranks[get_code(trie.symbols[node])]
        if not trie.counts[node]:
            continue
        if last_event + 1 == length:
            for i in range(length):
                out.ranks[unsigned(item_count + i)] = path[unsigned(i)]
                out.event_offsets[unsigned(event_count + i + 1)] = item_count + i + 1
        else:
            for i in range(length):
                event = unsigned(event_count + marks[i])
                end = insert_code(out.ranks, out.event_offsets[event], item_count + i, path[i])
                out.event_offsets[event + unsigned(1)] = end
        pattern_count = pattern_count + 1
        event_count = event_count + last_event + 1
        item_count = item_count + length
        out.pattern_offsets[pattern_count] = event_count
    return out
