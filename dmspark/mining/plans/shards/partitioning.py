"""Partitioning of the pattern space into prefixes whose projections fit a worker's memory.

The projections of all first labels are measured. A prefix whose projection is too large is replaced
by its frequent extensions, which are measured in turn. No projection is built until it fits.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dmspark.mining.core.problem import MiningProblem
from dmspark.mining.core.projection import FrequentPairs, PatternProjector
from dmspark.mining.core.tries import build_trie
from dmspark.mining.plans.count.rounds import RoundExecutor
from dmspark.mining.plans.shards.pair_filter import build_pair_filter
from dmspark.mining.plans.shards.projection import PrefixProjector, ProjectionSizeCounter
from dmspark.results.stats import log
from dmspark_kernels.arrays import Counts, Flags, Indices, Symbols
from dmspark_kernels.search import ALL
from dmspark_kernels.shards.selection import SelectionRule
from dmspark_kernels.trie import NEXT_MARK, SymbolStrings, Trie


class PrefixLevel(NamedTuple):
    """Frequent prefixes of one length, in ascending order."""

    #: With shape (prefix_count, length).
    symbols: Symbols
    counts: Counts
    #: The index of each prefix's parent in the previous level.
    parents: Indices
    #: The bytes of each projection.
    sizes: Counts
    #: Whether the prefix has no shard. The next level, if any, has its frequent extensions.
    is_extended: Flags
    projector: PrefixProjector

    @property
    def length(self) -> int:
        """The number of symbols in each prefix."""
        return int(self.symbols.shape[1])


def build_prefix_trie(symbols: Symbols, counts: Counts | int = 1) -> tuple[Trie, Indices]:
    """Return a trie of the rows of the matrix `symbols`, and the node of each row."""
    offsets = np.arange(len(symbols) + 1) * symbols.shape[1]
    trie, nodes = build_trie(SymbolStrings(offsets, symbols.flatten()))
    trie.counts[nodes] = counts
    return trie, nodes


class PrefixPartitioner:
    """Lists the levels of prefixes whose projections have at most `max_shard_bytes`."""

    def __init__(
        self,
        executor: RoundExecutor,
        projector: PatternProjector,
        label_counts: Counts,
        min_count: int,
        max_shard_bytes: int,
    ) -> None:
        self._executor, self._projector = executor, projector
        self._label_counts, self._min_count = label_counts, min_count
        self._max_shard_bytes = max_shard_bytes
        self._pair_filter = build_pair_filter(executor, projector, label_counts, min_count)
        self._pairs = FrequentPairs(np.empty((2, 0), np.int64), np.empty(0, np.int64))
        self._lowest_counted_code = len(label_counts)

    def count_frequent_pairs(self, lowest_code: int) -> FrequentPairs:
        """Return the frequent pairs of at least the first codes from `lowest_code`.

        Exact counts need a counter for every pair, but only labels of oversized prefixes need them,
        and those tend to have the highest codes.
        """
        codes = range(lowest_code, self._lowest_counted_code)
        if codes:
            tiles = [(*self._pairs.symbols, self._pairs.counts)]
            tiles += self._executor.count_frequent_pairs(self._min_count, codes)
            first_codes, symbols, counts = map(np.concatenate, zip(*tiles, strict=True))
            order = np.lexsort((symbols, first_codes))
            symbols = np.stack([first_codes[order], symbols[order]])
            self._pairs, self._lowest_counted_code = FrequentPairs(symbols, counts[order]), codes[0]
        return self._pairs

    def iterate_levels(self, problem: MiningProblem) -> Iterator[PrefixLevel]:
        """Yield the levels of `problem`, from that of all labels.

        If the kind is ALL, shards of the first level omit the rows that contribute only to the
        count of a single label. Otherwise, shards decide which patterns are closed or maximal:
        in the whole database, or if they are conditional, among the labels that they have.
        """
        is_conditional = self._projector.is_conditional
        counts, row_count = self._label_counts, sum(self._executor.slice_row_counts)
        symbols, parents = np.arange(len(counts))[:, None], np.zeros_like(counts)
        keeps_predecessors, extended_count = problem.kind != ALL and not is_conditional, 0
        while len(symbols):
            length = symbols.shape[1]
            keeps_all_anchors = problem.kind != ALL if length == 1 else is_conditional
            projector = PrefixProjector(
                self._projector,
                problem.family.counter,
                SelectionRule(self._pair_filter, keeps_all_anchors, keeps_predecessors),
                float(counts.sum(dtype=np.float64)) / row_count,
            )
            if length == problem.max_length and not keeps_predecessors:
                sizes, is_extended = np.zeros_like(counts), np.ones(len(counts), np.bool_)
            else:
                sizes = self._measure_projections(projector, symbols)
                is_extended = sizes > self._max_shard_bytes
                extended_count += int(is_extended.sum())
                if extended_count > problem.max_patterns:
                    raise problem.make_limit_error()
            level = PrefixLevel(symbols, counts, parents, sizes, is_extended, projector)
            yield level
            if length == problem.max_length or not is_extended.any():
                return
            symbols, counts, parents = self._extend_prefixes(level)

    def _measure_projections(self, projector: PrefixProjector, symbols: Symbols) -> Counts:
        log.info(f"measuring the projections of {len(symbols):,} prefixes")
        trie, nodes = build_prefix_trie(symbols)
        create_counter = partial(ProjectionSizeCounter, projector)
        return self._executor.run_counter(create_counter, trie, None)[nodes]

    def _extend_prefixes(self, level: PrefixLevel) -> tuple[Symbols, Counts, Indices]:
        """Return the frequent extensions of the extended prefixes, their counts and parents."""
        parents = np.flatnonzero(level.is_extended)
        prefixes = level.symbols[parents]
        pairs = self.count_frequent_pairs(int((prefixes % NEXT_MARK).min()))
        if level.length == 1:
            is_child = level.is_extended[pairs.symbols[0]]
            return pairs.symbols.T[is_child], pairs.counts[is_child], pairs.symbols[0, is_child]
        extensions = [self._projector.list_extensions(prefix, pairs) for prefix in prefixes]
        parents = np.repeat(parents, list(map(len, extensions)))
        symbols = np.column_stack([level.symbols[parents], np.concatenate(extensions)])
        counts = np.zeros(len(symbols), np.int64)
        if len(symbols):
            trie, nodes = build_prefix_trie(symbols)
            counts = self._executor.count_candidates(trie, None)[nodes]
        is_frequent = counts >= self._min_count
        return symbols[is_frequent], counts[is_frequent], parents[is_frequent]
