"""Top-k mining, as a search for the threshold that yields k patterns."""

from collections.abc import Callable

import numpy as np

from dmspark.errors import LimitError
from dmspark.mining.core.tries import count_patterns
from dmspark_kernels.trie import Trie


def search_top_threshold(
    mine_with_threshold: Callable[[int, int], list[Trie]],
    top: int,
    initial_threshold: int,
    min_threshold: int,
    max_patterns: int,
) -> tuple[list[Trie], int]:
    """Return a superset of the `top` patterns that reach `min_threshold`, and its threshold.

    `mine_with_threshold(threshold, pattern_limit)` raises LimitError beyond `pattern_limit`. Trials
    get a low limit, so a threshold that is far too low fails quickly and is then bisected.
    """
    trial_limit = min(max_patterns, 20 * top + 50_000)
    threshold = initial_threshold
    # The lowest threshold with too few patterns, and the highest that exceeded the trial limit.
    upper_bound: int | None = None
    lower_bound: int | None = None
    while True:
        try:
            tries = mine_with_threshold(threshold, trial_limit)
        except LimitError:
            if upper_bound == threshold + 1:
                if trial_limit == max_patterns:
                    raise
                trial_limit = min(max_patterns, 32 * trial_limit)
                continue
            lower_bound = threshold
        else:
            if threshold == min_threshold or sum(map(count_patterns, tries)) >= top:
                return tries, threshold
            upper_bound = threshold
            if lower_bound == threshold:
                lower_bound = None
        if upper_bound is None:
            threshold *= 2
        elif lower_bound is None:
            threshold = max(min_threshold, upper_bound // 2)
        else:
            threshold = (lower_bound + upper_bound) // 2


def select_top_patterns(tries: list[Trie], top: int) -> tuple[list[Trie], int]:
    """Hide all but the `top` most frequent patterns and their ties; also return the cutoff."""
    counts = np.concatenate([trie.counts for trie in tries])
    if len(counts) <= top:
        return tries, 0
    cutoff = int(np.partition(counts, -top)[-top])
    return [trie._replace(counts=trie.counts * (trie.counts >= cutoff)) for trie in tries], cutoff
