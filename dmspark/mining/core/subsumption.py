"""Post-filtering of all frequent patterns to the closed or maximal ones."""

from collections.abc import Callable

import numpy as np

from dmspark_kernels.arrays import Indices
from dmspark_kernels.search import CLOSED
from dmspark_kernels.trie import (
    SymbolStrings,
    Trie,
    build_trie_index,
    compute_parents,
    find_nodes,
    materialize_strings,
)

#: The number of sub-pattern symbols that are materialized per batch.
BATCH_SYMBOL_COUNT = 1 << 20

#: Returns the sub-patterns that are one label shorter, and the pattern index of each.
type SubpatternFunction = Callable[[SymbolStrings], tuple[SymbolStrings, Indices]]


def hide_subsumed_patterns(frequent: Trie, kind: int, list_subpatterns: SubpatternFunction) -> Trie:
    """Hide each pattern that a one-label extension contains, with an equal count if CLOSED."""
    parents = compute_parents(frequent)
    trie_index = build_trie_index(parents, frequent.symbols)
    counts = frequent.counts.copy()
    batch_indices = np.cumsum(frequent.lengths.astype(np.int64) ** 2) // BATCH_SYMBOL_COUNT
    visible_nodes = np.flatnonzero(counts)
    batch_starts = np.flatnonzero(np.diff(batch_indices[visible_nodes])) + 1
    for nodes in np.split(visible_nodes, batch_starts):
        patterns = materialize_strings(parents, frequent, nodes)
        subpatterns, pattern_indices = list_subpatterns(patterns)
        subpattern_nodes = find_nodes(trie_index, subpatterns)
        is_subsumed = subpattern_nodes >= 0
        if kind == CLOSED:
            subpattern_counts = frequent.counts[np.maximum(subpattern_nodes, 0)]
            is_subsumed &= subpattern_counts == frequent.counts[nodes[pattern_indices]]
        counts[subpattern_nodes[is_subsumed]] = 0
    return frequent._replace(counts=counts)
