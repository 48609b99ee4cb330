"""The parallel depth-first search of every family, on a shared queue or in rounds.

A task that exhausts its budget returns its remainder, which is divided into new tasks. Threads of
one process take those from a queue. On a cluster, or with a checkpoint, they form the next round.
"""

import time
from collections.abc import Generator, Iterable, Iterator
from copy import copy
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from dmspark.engine import Broadcast, Dataset, Engine, PartitionSummary
from dmspark.engine.resources import get_cpu_count
from dmspark.mining.core.problem import MiningProblem
from dmspark.mining.core.trie_sinks import TrieSink
from dmspark.mining.core.tries import NODE_BYTES, allocate_trie
from dmspark.mining.plans.checkpoint import Checkpoint
from dmspark.mining.plans.search.budget import (
    create_first_round,
    create_queued_tasks,
    get_min_split_steps,
    plan_next_round,
)
from dmspark.mining.plans.search.progress import SearchProgress
from dmspark.mining.plans.search.saved_rounds import (
    canonicalize_block,
    decode_reports,
    encode_reports,
)
from dmspark.mining.plans.search.task_queue import TaskQueue
from dmspark.mining.plans.search.tasks import (
    OutputLimit,
    SearchableDatabase,
    Shard,
    TaskRange,
    TaskReport,
    choose_chunk_nodes,
)
from dmspark.results.stats import RoundStats, Stats
from dmspark_kernels.arrays import Flags, Indices
from dmspark_kernels.block import Block
from dmspark_kernels.trie import Trie

type TaskOutput = Trie | PartitionSummary


def search_database(
    engine: Engine,
    problem: MiningProblem,
    block: Block,
    stats: Stats | None = None,
    sink: TrieSink | None = None,
    checkpoint: Checkpoint | None = None,
) -> list[Trie]:
    """Broadcast `block` and search it. Return at least one trie, or none if `sink` takes them.

    The order of the patterns depends only on the arguments, not on timing.
    """
    if sink or not (checkpoint and checkpoint.is_enabled):
        checkpoint = None
    else:
        block = canonicalize_block(block)
        checkpoint.validate_fingerprint("input", *block, scope=_identify_search(problem))
    database = SearchableDatabase(
        problem,
        block,
        choose_chunk_nodes(problem, engine.memory),
        thread_count=min(engine.workers, get_cpu_count()),
    )
    labels = np.arange(problem.family.label_count)
    scheduler = SearchScheduler(engine, problem, stats, sink)
    if engine.shares_driver_memory and not checkpoint:
        return scheduler.run_queue(database, labels)
    return scheduler.run_rounds(database, labels, checkpoint)


class SearchScheduler:
    """Runs the tasks of one search, and records its rounds."""

    def __init__(
        self,
        engine: Engine,
        problem: MiningProblem,
        stats: Stats | None = None,
        sink: TrieSink | None = None,
    ) -> None:
        self._engine, self._problem, self._stats, self._sink = engine, problem, stats, sink
        self._limit, self._progress = OutputLimit(problem), SearchProgress(problem.family.name)
        self._reports: list[TaskReport] = []
        self._restored_steps = 0

    def run_queue(self, database: SearchableDatabase, labels: Indices) -> list[Trie]:
        """Search below `labels` on threads of this process, as one round."""
        engine = self._engine
        tasks, preempt_task = create_queued_tasks(labels, engine.workers), None
        # Workers beyond the cores are never idle, and their tasks should not depend on timing.
        if engine.workers <= get_cpu_count() and self._problem.family.search.has_stable_order:
            preempt_task = partial(database.preempt_task, max_steps=get_min_split_steps())
        queue = TaskQueue(tasks, engine.workers, self._progress, engine.stop_flag, preempt_task)
        threads = engine.broadcast_to_tasks(queue, min(engine.workers, get_cpu_count()))
        drain_queue = partial(self._create_runner().drain_queue, database)
        self._add_reports(self._run_job(threads.map_partitions(drain_queue)))
        return self._list_tries()

    def run_rounds(
        self, database: SearchableDatabase, labels: Indices, checkpoint: Checkpoint | None
    ) -> list[Trie]:
        """Search below `labels` in at most MAX_ROUNDS jobs."""
        engine, handle = self._engine, self._engine.broadcast(database)
        tasks, round_number = create_first_round(labels, engine.workers), 1
        driver_seconds = 0.0
        while True:
            reports = self._run_round(handle, tasks, round_number, driver_seconds, checkpoint)
            start_time = time.thread_time()
            self._add_reports(reports)
            remainders = [report.remainder for report in reports if report.remainder]
            if not remainders:
                return self._list_tries()
            round_number += 1
            completed_steps = sum(report.steps for report in self._reports)
            tasks = plan_next_round(
                remainders, round_number, completed_steps, engine.workers, bool(checkpoint)
            )
            remaining_steps = sum(task.estimated_steps for task in tasks)
            self._progress.log_progress(
                self._limit.pattern_count, completed_steps, remaining_steps, self._restored_steps
            )
            driver_seconds = time.thread_time() - start_time

    def add_driver_patterns(self, pattern_count: int) -> None:
        """Count toward `max_patterns` the patterns that no task lists."""
        self._limit.add_output(pattern_count, pattern_count)

    def run_shards(self, shards: Dataset[Shard]) -> list[Trie]:
        """Search each shard as one task without a budget; return the tries of all calls so far."""
        chunk_nodes = choose_chunk_nodes(self._problem, self._engine.memory)
        search_shards = partial(self._create_runner().search_shards, self._problem, chunk_nodes)
        with self._engine.describe_jobs(f"searching shards for {self._problem.family.name}"):
            self._add_reports(self._run_job(shards.map_partitions(search_shards)))
        return self._list_tries()

    def _run_round(
        self,
        handle: Broadcast[SearchableDatabase],
        tasks: list[TaskRange],
        round_number: int,
        driver_seconds: float,
        checkpoint: Checkpoint | None,
    ) -> list[TaskReport]:
        """Run `tasks` as one job, unless the checkpoint has the reports of this round."""
        computed: list[TaskReport] = []

        def run_job() -> list[TaskReport]:
            indexed_tasks = self._engine.broadcast_to_tasks(tasks, len(tasks), len(tasks))
            run_tasks = partial(self._create_runner().run_indexed_tasks, handle)
            description = f"searching for {self._problem.family.name}, round {round_number}"
            with self._engine.describe_jobs(description):
                computed[:] = self._run_job(indexed_tasks.map_partitions(run_tasks), driver_seconds)
            return computed

        if not checkpoint:
            return run_job()
        # The reports cover what the earlier rounds left, however this run would divide it.
        request = [*_identify_search(self._problem), handle.get_value().chunk_nodes, round_number]
        saved = checkpoint.get_or_compute(request, lambda: encode_reports(run_job()))
        reports = computed or decode_reports(saved)
        self._restored_steps += 0 if computed else sum(report.steps for report in reports)
        return reports

    def _create_runner(self) -> TaskRunner:
        return TaskRunner(copy(self._limit), self._engine.stop_flag, self._sink is not None)

    def _run_job(
        self, outputs: Dataset[TaskOutput], driver_seconds: float = 0.0
    ) -> list[TaskReport]:
        start_time = time.perf_counter()
        if self._sink:
            reports: list[TaskReport] = self._sink(outputs)
        else:
            summaries: list[Any] = outputs.collect()
            reports = [summary.value for summary in summaries]
        reports.sort(key=attrgetter("key"))
        if self._stats:
            round_stats = RoundStats(
                candidates=sum(report.pattern_count for report in reports),
                rows=self._stats.rows,
                seconds=time.perf_counter() - start_time,
                bytes_sent=max((report.database_bytes for report in reports), default=0),
                bytes_returned=NODE_BYTES
                * sum(len(trie.counts) for report in reports for trie in report.tries),
                kernel_seconds=sum(report.seconds for report in reports),
                slowest_task=_measure_critical_path(reports),
                driver_seconds=driver_seconds,
            )
            self._stats.add_round(round_stats)
        return reports

    def _add_reports(self, reports: list[TaskReport]) -> None:
        self._reports += reports
        self._limit.add_output(
            sum(report.pattern_count for report in reports),
            sum(report.node_count for report in reports),
        )

    def _list_tries(self) -> list[Trie]:
        reports = sorted(self._reports, key=attrgetter("key"))
        tries = [trie for report in reports for trie in report.tries]
        return tries if tries or self._sink else [allocate_trie(0)]


class TaskRunner:
    """The worker's side of a job. Its methods map a partition to tries and reports."""

    def __init__(self, limit: OutputLimit, stop_flag: Flags, has_sink: bool) -> None:
        self._limit, self._stop_flag, self._has_sink = limit, stop_flag, has_sink

    def drain_queue(
        self, database: SearchableDatabase, queues: Iterable[tuple[TaskQueue, int]]
    ) -> Iterator[TaskOutput]:
        """Run the tasks of a queue until it is exhausted."""
        for queue, _ in queues:
            for task in queue:
                queue.complete_task((yield from self._run_task(database, task)))

    def run_indexed_tasks(
        self, handle: Broadcast[SearchableDatabase], pairs: Iterable[tuple[list[TaskRange], int]]
    ) -> Iterator[TaskOutput]:
        """Run `tasks[task_index]` for each pair."""
        for tasks, task_index in pairs:
            yield from self._run_task(handle.get_value(), tasks[task_index])

    def search_shards(
        self, problem: MiningProblem, chunk_nodes: int, shards: Iterable[Shard]
    ) -> Iterator[TaskOutput]:
        """Search each shard below its prefixes."""
        for key, block, prefixes, stem in shards:
            database = SearchableDatabase(problem, block, chunk_nodes, prefixes, stem)
            task = TaskRange(key, prefixes.symbols[prefixes.lengths == 1])
            yield from self._run_task(database, task)

    def _run_task(
        self, database: SearchableDatabase, task: TaskRange
    ) -> Generator[TaskOutput, None, TaskReport]:
        tries: list[Trie] = []
        for output in database.run_task(task, self._limit, self._stop_flag):
            if isinstance(output, TaskReport):
                report = output._replace(tries=tuple(tries))
            elif self._has_sink:
                yield output
            else:
                tries.append(output)
        yield PartitionSummary(report)
        return report


def _identify_search(problem: MiningProblem) -> tuple[Any, ...]:
    """Return what determines the search tree of a database. `max_patterns` does not."""
    return problem.family, problem.min_count, problem.min_length, problem.max_length, problem.kind


def _measure_critical_path(reports: list[TaskReport]) -> float:
    """Return the CPU seconds of the longest chain of tasks, each a part of the one before.

    `reports` are sorted by key.
    """
    finish_times: dict[tuple[int, ...], float] = {}
    for report in reports:
        finish_times[report.key] = finish_times.get(report.key[:-1], 0.0) + report.seconds
    return max(finish_times.values(), default=0.0)
