"""The depth-first search for subgraphs."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from dmspark.errors import LimitError
from dmspark.mining.core.family import PatternSearch, SearchFunction
from dmspark.mining.core.subsumption import hide_subsumed_patterns
from dmspark_kernels.arrays import Codes
from dmspark_kernels.block import Block
from dmspark_kernels.buffers import GrowableBuffer
from dmspark_kernels.search import ALL, WORKSPACE_OVERFLOW, SearchTask
from dmspark_kernels.subgraphs.candidates import delete_edges
from dmspark_kernels.subgraphs.closure import ClosureWorkspace, allocate_closure_workspace
from dmspark_kernels.subgraphs.codes import ArcTypes
from dmspark_kernels.subgraphs.projection import GraphIndex, ProjectionStacks, allocate_stacks
from dmspark_kernels.subgraphs.rows import build_adjacency, find_bridges, list_roots
from dmspark_kernels.subgraphs.search import search_subgraphs
from dmspark_kernels.trie import Trie

#: A thread's stacks have a base capacity plus a capacity per arc of the database: initially, and
#: at most. An entry takes about 50 bytes.
INITIAL_CAPACITY, INITIAL_CAPACITY_PER_ARC = 1 << 20, 16
MAX_CAPACITY, MAX_CAPACITY_PER_ARC = 1 << 26, 128
#: Stack indices are 32-bit integers.
MAX_INDEX = 2**31 - 2
#: The stack entries per entry of the table of one pattern's extensions.
CAPACITY_PER_COUNTER = 1024

type Workspace = tuple[ProjectionStacks, ClosureWorkspace]


@dataclass(frozen=True)
class SubgraphSearch(PatternSearch):
    """The `PatternSearch` of subgraphs."""

    arc_types: ArcTypes = field(repr=False)

    @property
    def finds_condensed(self) -> bool:
        return True

    def prepare_search(self, block: Block, thread_count: int, is_shard: bool) -> SearchFunction:
        graphs, reverses = build_adjacency(block, self.arc_types), self.arc_types.reverses
        arc_count, max_edge_count = len(graphs.arcs), int(np.diff(block.offsets).max(initial=0))
        if arc_count >= MAX_INDEX:
            raise _make_workspace_error()
        index = GraphIndex(
            graphs, *list_roots(graphs, len(reverses) // 2), reverses, max_edge_count
        )

        @cache
        def get_workspaces(is_condensed: bool) -> GrowableBuffer[Workspace]:
            bridge_parents: Codes = find_bridges(graphs) if is_condensed else np.empty(0, np.int32)

            def allocate_workspace(capacity: int) -> Workspace:
                counter_count = (
                    capacity // CAPACITY_PER_COUNTER + len(reverses) if is_condensed else 0
                )
                closure = allocate_closure_workspace(counter_count, max_edge_count, bridge_parents)
                return allocate_stacks(capacity, len(reverses)), closure

            return GrowableBuffer(
                allocate_workspace,
                INITIAL_CAPACITY + INITIAL_CAPACITY_PER_ARC * arc_count,
                min(MAX_CAPACITY + MAX_CAPACITY_PER_ARC * arc_count, MAX_INDEX),
                _make_workspace_error,
            )

        def run_task(task: SearchTask, out: Trie) -> int:
            return get_workspaces(task.kind != ALL).fill(
                lambda workspace: search_subgraphs(index, *workspace, task, out), WORKSPACE_OVERFLOW
            )

        return run_task

    def filter_condensed(self, frequent: Trie, kind: int) -> Trie:
        return hide_subsumed_patterns(
            frequent, kind, lambda patterns: delete_edges(patterns, self.arc_types.reverses)
        )


def _make_workspace_error() -> LimitError:
    return LimitError(
        "a pattern has too many embeddings in these graphs to search depth-first, as in a dense "
        "graph with few distinct labels: lower max_length, or raise min_support or min_count"
    )
