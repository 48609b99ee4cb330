"""Projection of blocks onto prefixes, for measuring the projections and for building shards."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dmspark.mining.core.family import CandidateCounter
from dmspark.mining.core.projection import PatternProjector
from dmspark_kernels.arrays import Counts, Indices
from dmspark_kernels.block import Block, take_rows
from dmspark_kernels.shards.routes import NO_TARGET, route_labels, route_matches
from dmspark_kernels.shards.selection import SelectionRule, select_items
from dmspark_kernels.trie import NEXT_MARK, Trie

#: The expected number of (row, prefix) matches that are listed at a time.
BATCH_MATCH_COUNT = 1 << 19
#: The size of a row's offset and weight.
ROW_BYTES = 16


@dataclass(frozen=True)
class PrefixProjector:
    """Projects rows onto the visible nodes of a trie, which all have one length.

    Node n belongs to `targets[n]`, and a target's nodes are consecutive. A row has one projection
    for each target, which suffices for the patterns that start with any of the target's prefixes.
    """

    projector: PatternProjector
    counter: CandidateCounter
    rule: SelectionRule
    #: The mean number of prefixes that a record contains.
    matches_per_row: float

    def project_block(
        self, block: Block, prefixes: Trie, targets: Indices
    ) -> Iterator[tuple[Block, Indices]]:
        """Yield batches of projected rows, with the target of each row."""
        for batch, routes in self._list_routes(block, prefixes, targets):
            scopes = self.projector.find_scopes(batch)
            for selection in select_items(batch, scopes, self.rule, routes):
                yield self.projector.gather_items(batch, scopes, selection), selection.targets

    def measure_block(self, block: Block, prefixes: Trie) -> Iterator[tuple[Indices, Counts]]:
        """Yield a node and a size in bytes for each projection of a row onto a single prefix."""
        if prefixes.lengths.max() == 1 or self.projector.is_conditional:
            for batch, routes in self._list_routes(
                block, prefixes, np.arange(len(prefixes.counts))
            ):
                yield from ((nodes, sizes) for _, nodes, sizes in self._measure_rows(batch, routes))
            return
        # A row has the same projection onto all its prefixes with one first label.
        anchor_codes = self._get_anchor_codes(prefixes)
        for batch, rows, nodes in self._find_matches(block, prefixes):
            if not len(rows):
                continue
            routes = self._route_labels(batch, anchor_codes, anchor_codes)
            keys, sizes = [], []
            for anchor_rows, codes, row_sizes in self._measure_rows(batch, routes):
                keys.append(anchor_rows << 32 | codes)
                sizes.append(row_sizes)
            order = np.argsort(all_keys := np.concatenate(keys))
            indices = all_keys[order].searchsorted(rows << 32 | anchor_codes[nodes])
            yield nodes, np.concatenate(sizes)[order][indices]

    def _measure_rows(
        self, block: Block, routes: Indices
    ) -> Iterator[tuple[Indices, Indices, Counts]]:
        """Yield batches of the row, the target and the size of each projection."""
        item_bytes = block.codes.itemsize + block.marks.itemsize * bool(len(block.marks))
        for selection in select_items(block, self.projector.find_scopes(block), self.rule, routes):
            sizes = ROW_BYTES + item_bytes * np.diff(selection.offsets)
            yield selection.rows, selection.targets, sizes

    @property
    def _label_count(self) -> int:
        return len(self.rule.pair_filter.offsets) - 1

    def _get_anchor_codes(self, prefixes: Trie) -> Indices:
        codes, is_first = prefixes.symbols % NEXT_MARK, prefixes.lengths == 1
        return codes if self.projector.is_conditional else codes[is_first][np.cumsum(is_first) - 1]

    def _route_labels(self, block: Block, codes: Indices, targets: Indices) -> Indices:
        label_targets = np.full(self._label_count, NO_TARGET, np.int64)
        label_targets[codes] = targets
        return route_labels(block, label_targets, int(targets.max()) + 1)

    def _find_matches(
        self, block: Block, prefixes: Trie
    ) -> Iterator[tuple[Block, Indices, Indices]]:
        """Yield batches of rows, each with the row indices and the nodes of its matches."""
        row_count = len(block.weights)
        batch_size = 1 + int(BATCH_MATCH_COUNT / max(self.matches_per_row, 1))
        for start in range(0, row_count, batch_size):
            batch = take_rows(block, np.arange(start, min(start + batch_size, row_count)))
            rows, nodes = self.counter.find_matches(prefixes, batch)
            yield batch, rows.astype(np.int64), nodes

    def _list_routes(
        self, block: Block, prefixes: Trie, targets: Indices
    ) -> Iterator[tuple[Block, Indices]]:
        if prefixes.lengths.max() == 1:
            yield block, self._route_labels(block, prefixes.symbols, targets)
            return
        anchor_codes = self._get_anchor_codes(prefixes)
        for batch, rows, nodes in self._find_matches(block, prefixes):
            matches = np.sort(rows << 32 | nodes)
            yield batch, route_matches(batch, matches, targets, anchor_codes, self._label_count)


class ProjectionSizeCounter:
    """A `TrieCounter` whose count for a prefix is the size of its projection, in bytes."""

    def __init__(self, projector: PrefixProjector, prefixes: Trie, memory_bytes: int) -> None:
        self._projector, self._prefixes = projector, prefixes
        self._sizes = np.zeros(len(prefixes.counts), np.int64)

    def add_block(self, block: Block) -> None:
        """Add the projections of the rows of `block`, regardless of their weights."""
        for nodes, sizes in self._projector.measure_block(block, self._prefixes):
            np.add.at(self._sizes, nodes, sizes)

    def get_counts(self) -> Counts:
        """Return the size of each node's projection."""
        return self._sizes
