"""The depth-first search for subtrees."""

from dataclasses import dataclass
from functools import cache, partial
from threading import Lock

import numpy as np

from dmspark.errors import LimitError
from dmspark.mining.core.family import PatternSearch, SearchFunction
from dmspark.mining.core.subsumption import hide_subsumed_patterns
from dmspark_kernels.block import Block
from dmspark_kernels.buffers import GrowableBuffer
from dmspark_kernels.search import ALL, WORKSPACE_OVERFLOW, SearchTask
from dmspark_kernels.subtrees.forest import build_forest_index
from dmspark_kernels.subtrees.patterns import delete_nodes
from dmspark_kernels.subtrees.projection import SubtreeWorkspace
from dmspark_kernels.subtrees.search import allocate_workspace, search_subtrees
from dmspark_kernels.trie import Trie
lazy from dmspark_kernels.subtrees.condensed_search import (
    SubtreeInsertionWorkspace,
    allocate_insertion_workspace,
    search_condensed_subtrees,
)
lazy from dmspark_kernels.subtrees.matching import link_trees

#: The initial workspace has this many entries, plus two per node of the database.
EXTRA_WORKSPACE_CAPACITY = 1 << 20
#: Workspace indices are 32-bit integers.
MAX_WORKSPACE_CAPACITY = 2**31 - 1


@dataclass(frozen=True)
class SubtreeSearch(PatternSearch):
    """The `PatternSearch` of subtrees."""

    label_count: int
    induced: bool

    @property
    def finds_condensed(self) -> bool:
        return True

    @property
    def rescans_records(self) -> bool:
        return True

    def prepare_search(self, block: Block, thread_count: int, is_shard: bool) -> SearchFunction:
        capacity = 2 * len(block.codes) + EXTRA_WORKSPACE_CAPACITY
        if capacity > MAX_WORKSPACE_CAPACITY:
            raise _make_workspace_error()
        forest = build_forest_index(block, self.label_count, self.induced, thread_count)
        allocate = partial(allocate_workspace, label_count=self.label_count)
        workspaces = GrowableBuffer(
            allocate, capacity, MAX_WORKSPACE_CAPACITY, _make_workspace_error
        )

        def allocate_condensed(capacity: int) -> tuple[SubtreeWorkspace, SubtreeInsertionWorkspace]:
            # The insertion tests read one row at a time, so they need no share for the database.
            match_capacity = (capacity - 2 * len(block.codes)) // 4
            max_length = int(np.diff(block.offsets).max(initial=0))
            insertions = allocate_insertion_workspace(match_capacity, self.label_count, max_length)
            return allocate(capacity), insertions

        condensed_workspaces = GrowableBuffer(
            allocate_condensed, capacity, MAX_WORKSPACE_CAPACITY, _make_workspace_error
        )
        get_trees, trees_lock = cache(partial(link_trees, block, self.induced)), Lock()

        def run_condensed_task(task: SearchTask, out: Trie) -> int:
            with trees_lock:
                trees = get_trees()
            return condensed_workspaces.fill(
                lambda storage: search_condensed_subtrees(forest, trees, *storage, task, out),
                WORKSPACE_OVERFLOW,
            )

        def run_task(task: SearchTask, out: Trie) -> int:
            if task.kind != ALL:
                return run_condensed_task(task, out)
            return workspaces.fill(
                lambda workspace: search_subtrees(forest, workspace, task, out), WORKSPACE_OVERFLOW
            )

        return run_task

    def filter_condensed(self, frequent: Trie, kind: int) -> Trie:
        return hide_subsumed_patterns(
            frequent, kind, lambda patterns: delete_nodes(patterns, self.induced)
        )


def _make_workspace_error() -> LimitError:
    return LimitError(
        'these trees are too large to search depth-first: use plan="count" or max_length'
    )
