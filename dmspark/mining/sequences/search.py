"""The depth-first search for sequences, and the selection of closed and maximal ones."""

from dataclasses import dataclass
from functools import cache, partial
from threading import Lock

import numpy as np

from dmspark.engine.resources import limit_reservation
from dmspark.errors import LimitError
from dmspark.mining.core.family import PatternSearch, SearchFunction
from dmspark.mining.core.subsumption import hide_subsumed_patterns
from dmspark.mining.sequences.counting import SMTreeCounter
from dmspark_kernels.block import Block, count_labels
from dmspark_kernels.buffers import GrowableBuffer
from dmspark_kernels.search import ALL, CLOSED, WORKSPACE_OVERFLOW, SearchTask
from dmspark_kernels.sequences.candidates import delete_labels
from dmspark_kernels.sequences.label_constraints import LabelConstraintMasks
from dmspark_kernels.sequences.layout import build_layout
from dmspark_kernels.sequences.search import SequenceWorkspace, allocate_workspace, search_sequences
from dmspark_kernels.sequences.time_constraints import (
    NO_TIME_CONSTRAINTS,
    UNBOUNDED_TIME,
    TimeConstraints,
)
from dmspark_kernels.trie import Trie, compute_parents, materialize_strings
lazy from dmspark_kernels.sequences.condensed_search import search_condensed_sequences
lazy from dmspark_kernels.sequences.insertions import (
    SequenceInsertionWorkspace,
    allocate_insertion_workspace,
    build_event_index,
)
lazy from dmspark_kernels.sequences.siblings import SiblingCounts, allocate_sibling_counts

WORKSPACE_ENTRY_BYTES = 40
#: In entries. Only a database that is itself larger raises the maximum.
MIN_WORKSPACE_CAPACITY, MAX_WORKSPACE_CAPACITY = 1 << 20, 1 << 28
#: The number of patterns that are scanned as rows per batch. Each may contain thousands of others.
BATCH_PATTERN_COUNT = 1024


@dataclass(frozen=True)
class SequenceSearch(PatternSearch):
    """The `PatternSearch` of sequences."""

    label_count: int
    constraints: TimeConstraints
    #: Branches that cannot satisfy these are pruned.
    label_constraints: LabelConstraintMasks | None = None

    @property
    def finds_condensed(self) -> bool:
        # Under time constraints, a row's earliest and latest matches do not bound its insertions.
        return self.constraints == NO_TIME_CONSTRAINTS

    @property
    def is_subsumption_local(self) -> bool:
        # Under max_gap, the patterns between a pattern and its super-pattern may be infrequent.
        return self.constraints.max_gap == UNBOUNDED_TIME

    @property
    def rescans_records(self) -> bool:
        return True

    def prepare_search(self, block: Block, thread_count: int, is_shard: bool) -> SearchFunction:
        layout = build_layout(block, self.label_count, self.constraints, thread_count)
        label_counts = count_labels(block, self.label_count)
        masks = self.label_constraints or LabelConstraintMasks(np.zeros_like(label_counts), 0)
        min_capacity = limit_reservation(MIN_WORKSPACE_CAPACITY, WORKSPACE_ENTRY_BYTES)
        capacity = max(min_capacity, 4 * len(block.codes))
        max_capacity = max(MAX_WORKSPACE_CAPACITY, 4 * capacity)
        allocate = partial(allocate_workspace, label_count=self.label_count)
        workspaces = GrowableBuffer(allocate, capacity, max_capacity, _make_workspace_error, 2)

        def allocate_condensed(
            capacity: int,
        ) -> tuple[SequenceWorkspace, SequenceInsertionWorkspace, SiblingCounts]:
            max_length = int(np.diff(block.offsets).max(initial=0))
            insertions = allocate_insertion_workspace(capacity, self.label_count, max_length)
            workspace = allocate(capacity)
            siblings = allocate_sibling_counts(len(workspace.pending), self.label_count)
            return workspace, insertions, siblings

        condensed_workspaces = GrowableBuffer(
            allocate_condensed, capacity, max_capacity, _make_workspace_error, 2
        )
        get_event_index, index_lock = cache(partial(build_event_index, block, layout)), Lock()

        def run_condensed_task(task: SearchTask, out: Trie) -> int:
            with index_lock:
                index = get_event_index()
            # The longest patterns are tested against their extensions too.
            task = task._replace(max_length=task.max_length + 1)
            return condensed_workspaces.fill(
                lambda storage: search_condensed_sequences(
                    layout, index, masks, label_counts, task, *storage, out
                ),
                WORKSPACE_OVERFLOW,
            )

        def run_task(task: SearchTask, out: Trie) -> int:
            if task.kind != ALL:
                return run_condensed_task(task, out)
            return workspaces.fill(
                lambda workspace: search_sequences(
                    layout, masks, label_counts, task, workspace, out
                ),
                WORKSPACE_OVERFLOW,
            )

        return run_task

    def filter_condensed(self, frequent: Trie, kind: int) -> Trie:
        remaining = hide_subsumed_patterns(frequent, kind, delete_labels)
        return remaining if self.is_subsumption_local else _hide_contained(remaining, kind)


def _hide_contained(patterns: Trie, kind: int) -> Trie:
    """Hide each pattern that any other contains, with an equal count if CLOSED.

    Every pattern is scanned as a row, without time constraints, to find the patterns it contains.
    """
    parents, counts = compute_parents(patterns), patterns.counts.copy()
    label_count = int(patterns.symbols.astype(np.int32).max(initial=0)) + 1
    matcher = SMTreeCounter(patterns, label_count, NO_TIME_CONSTRAINTS)
    visible_nodes = np.flatnonzero(counts)
    longest_first = visible_nodes[np.argsort(-patterns.lengths[visible_nodes], kind="stable")]
    for start in range(0, len(longest_first), BATCH_PATTERN_COUNT):
        outer_nodes = longest_first[start : start + BATCH_PATTERN_COUNT]
        outer_nodes = outer_nodes[counts[outer_nodes] > 0]
        offsets, symbols = materialize_strings(parents, patterns, outer_nodes)
        block = Block(offsets, symbols.astype(np.int32), symbols >> 32, counts[outer_nodes])
        row_indices, inner_nodes = matcher.find_matches(block)
        is_subsumed = inner_nodes != outer_nodes[row_indices]
        if kind == CLOSED:
            is_subsumed &= counts[inner_nodes] == block.weights[row_indices]
        counts[inner_nodes[is_subsumed]] = 0
    return patterns._replace(counts=counts)


def _make_workspace_error() -> LimitError:
    return LimitError(
        'the depth-first search of these sequences does not fit in memory: use plan="count", a '
        "shorter max_span, or session_gap to split long records"
    )
