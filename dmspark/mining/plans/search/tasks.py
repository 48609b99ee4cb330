"""A search task, and its execution on a worker."""

import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmspark.columns.arrays import allocate_array
from dmspark.engine.resources import limit_reservation
from dmspark.mining.core.family import SearchFunction
from dmspark.mining.core.problem import MiningProblem
from dmspark.mining.core.tries import NODE_BYTES, allocate_trie, count_patterns, prepend_stem
from dmspark_kernels.arrays import Flags, Indices, Symbols
from dmspark_kernels.block import Block
from dmspark_kernels.buffers import GrowableBuffer
from dmspark_kernels.cursor import SUSPENDED, UNBOUNDED, SearchCursor, allocate_cursor
from dmspark_kernels.search import UNLIMITED, SearchTask
from dmspark_kernels.splitting.estimates import SplitPoints, find_split_points
from dmspark_kernels.trie import OUTPUT_OVERFLOW, Trie, build_trie_index, compute_parents

#: The bounds on the nodes at which a task's output is cut into a new trie.
MIN_CHUNK_NODES, MAX_CHUNK_NODES = 1 << 16, 1 << 21
#: The memory to allow for each node of a trie while it is decoded.
DECODED_NODE_BYTES = 256
#: The trie nodes, hidden ones included, that a search may write: per pattern of `max_patterns`, and
#: in addition.
MAX_NODES_PER_PATTERN, EXTRA_NODES = 8, 1 << 24
#: The most branches that a probe expands beyond single descents, and that it lists.
MAX_PROBE_EXPANSIONS, SAMPLE_CAPACITY = 2048, 1 << 17
WEIGHT_EXPONENT, DESCENT_FACTOR = 3.0, 3.0
MAX_SPLIT_POINTS = 256
NO_BOUND = NO_STEM = np.empty(0, np.int64)


class TaskRange(NamedTuple):
    """A task: the branches below `first_labels`, from the path `start` up to the path `end`.

    It is suspended after `max_steps`, and then probes the remainder for `probe_steps`. The tasks
    that divide the remainder extend its `key`, so keys sort in the order of the search.
    """

    key: tuple[int, ...]
    first_labels: Indices
    start: Indices = NO_BOUND
    end: Indices = NO_BOUND
    max_steps: int = UNBOUNDED
    probe_steps: int = 0
    #: The estimated work, or 0 if it is unknown.
    estimated_steps: int = 0


class Remainder(NamedTuple):
    """The part of a suspended task that was not searched, and the paths that divide it."""

    task: TaskRange
    split_points: SplitPoints


class TaskReport(NamedTuple):
    """The measurements of one task. `seconds` is CPU time, without preparing the database."""

    key: tuple[int, ...]
    pattern_count: int
    node_count: int
    steps: int
    seconds: float
    database_bytes: int
    remainder: Remainder | None
    #: The task's output, unless a sink received it.
    tries: tuple[Trie, ...] = ()


class Shard(NamedTuple):
    """A projected database, for the visible nodes of `prefixes` and their descendants."""

    key: tuple[int, ...]
    block: Block
    prefixes: Trie
    #: The symbols that precede every pattern of a conditional database, whose rows omit them.
    stem: Symbols = NO_STEM


class OutputLimit:
    """Counts a search's output, and raises LimitError once it exceeds `max_patterns`."""

    def __init__(self, problem: MiningProblem, pattern_count: int = 0, node_count: int = 0) -> None:
        self.pattern_count, self.node_count = pattern_count, node_count
        self._problem, self._lock = problem, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return OutputLimit, (self._problem, self.pattern_count, self.node_count)

    def add_output(self, pattern_count: int, node_count: int) -> None:
        """Add to the totals. It is thread-safe."""
        with self._lock:
            self.pattern_count += pattern_count
            self.node_count += node_count
        max_patterns = self._problem.max_patterns
        max_nodes = MAX_NODES_PER_PATTERN * max_patterns + EXTRA_NODES
        if self.pattern_count > max_patterns or self.node_count > max_nodes:
            raise self._problem.make_limit_error()


def choose_chunk_nodes(problem: MiningProblem, memory_bytes: int) -> int:
    """Return the number of nodes at which a task's output is cut into a new trie."""
    node_count = min(memory_bytes // DECODED_NODE_BYTES, problem.max_patterns + 1)
    return min(max(node_count, MIN_CHUNK_NODES), MAX_CHUNK_NODES)


class SearchableDatabase:
    """A database that each process prepares once, on first use, for all its threads.

    Preparation uses `thread_count` threads, since the other tasks are blocked meanwhile. An
    unpickled copy uses one. With `prefixes`, the database is a shard. The search tree of itemsets
    depends on `chunk_nodes`, so paths are valid only for one value of it.
    """

    def __init__(
        self,
        problem: MiningProblem,
        block: Block,
        chunk_nodes: int,
        prefixes: Trie | None = None,
        stem: Symbols = NO_STEM,
        thread_count: int = 1,
    ) -> None:
        self.problem, self.block, self.chunk_nodes = problem, block, chunk_nodes
        self.size_bytes = sum(array.nbytes for array in block)
        self._prefixes, self._stem, self._thread_count = prefixes, stem, thread_count
        self._search: SearchFunction | None = None
        self._prepare_lock, self._thread_state = threading.Lock(), threading.local()
        #: The cursor states of the running tasks, and the tasks that were preempted, by key.
        self._running_states: dict[tuple[int, ...], Any] = {}
        self._preempted_keys: set[tuple[int, ...]] = set()
        # A kernel checks its budget between branches, so it may write beyond `chunk_nodes`.
        self._output = GrowableBuffer(
            allocate_trie,
            limit_reservation(2 * chunk_nodes, NODE_BYTES),
            MAX_NODES_PER_PATTERN * problem.max_patterns + EXTRA_NODES,
            problem.make_limit_error,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.problem, self.block, self.chunk_nodes, self._prefixes, self._stem
        return SearchableDatabase, arguments

    def prepare_thread(self) -> SearchCursor:
        """Index the database and load the kernels, if need be; return this thread's cursor."""
        if hasattr(self._thread_state, "cursor"):
            return self._thread_state.cursor
        with self._prepare_lock:
            if self._search is None:
                self._search = self.problem.family.search.prepare_search(
                    self.block, self._thread_count, self._prefixes is not None
                )
                self._max_depth = int(np.diff(self.block.offsets).max(initial=0)) + 1
        cursor = allocate_cursor(self._max_depth, SAMPLE_CAPACITY)
        if (prefixes := self._prefixes) is not None:
            scope = build_trie_index(compute_parents(prefixes), prefixes.symbols)
            cursor = cursor._replace(scope=scope, is_in_scope=prefixes.counts > 0)
        # Probing a task without labels fills the workspace's root, and loads every kernel.
        self._probe_task(TaskRange((), NO_BOUND), cursor)
        self._thread_state.cursor = cursor
        return cursor

    def run_task(
        self, task: TaskRange, limit: OutputLimit, stop_flag: Flags
    ) -> Iterator[Trie | TaskReport]:
        """Yield the task's patterns in tries of bounded size, and then its report."""
        cursor = self.prepare_thread()._replace(stop_flag=stop_flag)
        state = self._running_states[task.key] = cursor.state[0]
        pattern_count = node_count = steps = 0
        seconds, is_suspended = 0.0, True
        while is_suspended and steps < task.max_steps:
            start_time = time.thread_time()
            state["is_probing"], state["max_steps"] = False, task.max_steps - steps
            size = self._run_kernel(task, cursor)
            if stop_flag[0]:
                is_suspended = False
                break
            steps += int(state["steps"] - state["replay_steps"]) * int(state["replay_steps"] >= 0)
            if is_suspended := bool(state["status"] == SUSPENDED):
                task = task._replace(start=cursor.path[: state["path_length"]].copy())
            trie = Trie._make(_copy_array(array[:size]) for array in self._output.storage)
            trie = self.problem.apply_constraints(prepend_stem(self._stem, trie))
            visible_count = count_patterns(trie)
            limit.add_output(visible_count, size)
            pattern_count, node_count = pattern_count + visible_count, node_count + size
            seconds += time.thread_time() - start_time
            if visible_count:
                yield trie
            if task.key in self._preempted_keys:
                self._preempted_keys.remove(task.key)
                task = task._replace(probe_steps=min(task.probe_steps, steps // 8))
                break
        del self._running_states[task.key]
        start_time = time.thread_time()
        remainder = Remainder(task, self._probe_task(task, cursor)) if is_suspended else None
        seconds += time.thread_time() - start_time
        yield TaskReport(
            task.key, pattern_count, node_count, steps, seconds, self.size_bytes, remainder
        )

    def preempt_task(self, key: tuple[int, ...], max_steps: int) -> None:
        """Lower the budget of a task that another thread is running, if it has started."""
        if (state := self._running_states.get(key)) is not None:
            self._preempted_keys.add(key)
            state["step_limit"] = max_steps

    def _probe_task(self, task: TaskRange, cursor: SearchCursor) -> SplitPoints:
        state = cursor.state[0]
        state["is_probing"], state["max_steps"] = True, task.probe_steps
        state["seed"] = hash(task.key)
        state["min_sample_steps"] = 1 + task.probe_steps / MAX_PROBE_EXPANSIONS
        state["weight_exponent"], state["descent_factor"] = WEIGHT_EXPONENT, DESCENT_FACTOR
        self._run_kernel(task, cursor)
        cursor.samples[state["last_sample"]]["steps"] += state["steps"] - state["charged_steps"]
        return find_split_points(cursor.samples[: state["sample_count"]], MAX_SPLIT_POINTS)

    def _run_kernel(self, task: TaskRange, cursor: SearchCursor) -> int:
        """Search `task` into this thread's output buffer, and return the node count."""
        assert self._search
        problem, cursor.state["max_nodes"] = self.problem, self.chunk_nodes
        min_length, max_length = max(problem.min_length - len(self._stem), 1), problem.max_length
        if max_length < UNLIMITED:
            max_length -= len(self._stem)
        thresholds = problem.min_count, min_length, max_length, problem.kind
        cursor = cursor._replace(start=task.start, end=task.end)
        kernel_task = SearchTask(*thresholds, task.first_labels, cursor)
        return self._output.fill(partial(self._search, kernel_task), OUTPUT_OVERFLOW)


def _copy_array(array: np.ndarray) -> np.ndarray:
    copy = allocate_array(len(array), array.dtype)
    copy[:] = array
    return copy
