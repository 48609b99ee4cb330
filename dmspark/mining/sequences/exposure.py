"""The count that a sequential rule would have if its consequent were independent of the past.

A rule's *exposure* in a record is the number of events that can follow a match of the antecedent
within the time constraints, up to and including the first that contains the consequent. Whether an
event is one of these depends only on earlier events. If events are independent, each therefore
contains the consequent with probability p, the fraction of all events that do, and the rule's
expected count is p times its total exposure.
"""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dmspark.mining.apply.recount import PatternCounter
from dmspark.mining.core.tries import build_trie
from dmspark_kernels.arrays import Counts, Indices
from dmspark_kernels.block import Block
from dmspark_kernels.sequences.exposure import (
    COUNTERS_PER_NODE,
    ELIGIBLE_EVENTS,
    END_EVENTS,
    EVENTS_AFTER_MATCH,
    NO_INDEX,
    RECORDS,
    count_exposure,
)
from dmspark_kernels.sequences.time_constraints import TimeConstraints
from dmspark_kernels.trie import SymbolStrings, Trie, compute_subtree_ends


class ExposureCounts(NamedTuple):
    """The counters of `count_exposure` with one row per pattern, and the number of all events."""

    counters: Counts
    event_count: int

    @classmethod
    def from_counters(cls, counters: Counts) -> Self:
        """Parse the counters of the patterns that `append_placeholder` returned."""
        rows = counters.reshape(-1, COUNTERS_PER_NODE)
        return cls(rows[:-1], int(rows[-1, END_EVENTS]))

    @property
    def record_counts(self) -> Counts:
        """The count of each pattern."""
        return self.counters[:, RECORDS]

    def compute_expected_counts(
        self, rules: Indices, antecedents: Indices, consequents: Indices
    ) -> NDArray[np.float64]:
        """Return the expected count of each rule, given the pattern indices of its three parts."""
        counters = self.counters
        exposures = counters[antecedents, ELIGIBLE_EVENTS] - counters[rules, EVENTS_AFTER_MATCH]
        expected_counts = exposures * counters[consequents, END_EVENTS].astype(np.float64)
        # The bound keeps the expected confidence a probability.
        return np.minimum(expected_counts / self.event_count, counters[antecedents, RECORDS])


class ExposureCounter:
    """A `TrieCounter` with COUNTERS_PER_NODE counters per node.

    The END_EVENTS counter of the one-label pattern `placeholder_code` counts all events.
    """

    def __init__(
        self, constraints: TimeConstraints, placeholder_code: int, patterns: Trie, memory_bytes: int
    ) -> None:
        self._constraints, self._patterns = constraints, patterns
        self._subtree_ends = compute_subtree_ends(patterns)
        root_nodes = np.flatnonzero(patterns.lengths == 1)
        self._root_nodes = np.full(placeholder_code + 1, NO_INDEX, np.int64)
        self._root_nodes[patterns.symbols[root_nodes]] = root_nodes
        self._placeholder_node = self._root_nodes[placeholder_code]
        self._root_nodes[placeholder_code] = NO_INDEX
        self._counters = np.zeros(COUNTERS_PER_NODE * len(patterns.lengths), np.int64)

    def add_block(self, block: Block) -> None:
        """Add the rows of `block` to the counters."""
        event_count = count_exposure(
            block,
            self._patterns,
            self._subtree_ends,
            self._root_nodes,
            self._constraints,
            self._counters,
        )
        if self._placeholder_node != NO_INDEX:
            self._counters[COUNTERS_PER_NODE * self._placeholder_node + END_EVENTS] += event_count

    def get_counts(self) -> Counts:
        """Return the counters, node by node."""
        return self._counters


def measure_exposure(
    counter: PatternCounter,
    patterns: SymbolStrings,
    constraints: TimeConstraints,
    placeholder_code: int,
) -> ExposureCounts:
    """Count `patterns` in a database that has `placeholder_code` for all unknown labels."""
    trie, nodes = build_trie(append_placeholder(patterns, placeholder_code))
    create_counter = partial(ExposureCounter, constraints, placeholder_code)
    totals = counter.executor.run_counter(create_counter, trie, None, COUNTERS_PER_NODE)
    return ExposureCounts.from_counters(totals.reshape(-1, COUNTERS_PER_NODE)[nodes])


def append_placeholder(patterns: SymbolStrings, placeholder_code: int) -> SymbolStrings:
    """Append the one-label pattern whose counters have the number of all events."""
    offsets = np.append(patterns.offsets, patterns.offsets[-1] + 1)
    return SymbolStrings(offsets, np.append(patterns.symbols, placeholder_code))
