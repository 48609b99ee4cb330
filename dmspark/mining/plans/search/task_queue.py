"""The queue from which the threads of one process take tasks, and to which they add splits."""

import threading
from collections import deque
from collections.abc import Callable, Iterator

from dmspark.mining.plans.search.budget import split_queued_task
from dmspark.mining.plans.search.progress import SearchProgress
from dmspark.mining.plans.search.tasks import TaskRange, TaskReport
from dmspark_kernels.arrays import Flags

#: An idle thread checks for cancellation, and for a task to preempt, this often.
POLL_SECONDS = 0.01


class TaskQueue:
    """Yields tasks to any number of threads, until all are complete or `stop_flag` is set.

    An idle thread calls `preempt_task`, if given, with the key of each running first task.
    """

    def __init__(
        self,
        tasks: list[TaskRange],
        worker_count: int,
        progress: SearchProgress,
        stop_flag: Flags,
        preempt_task: Callable[[tuple[int, ...]], None] | None,
    ) -> None:
        self._pending, self._preempt_task = deque(tasks), preempt_task
        self._worker_count, self._progress, self._stop_flag = worker_count, progress, stop_flag
        self._incomplete = {task.key: task for task in tasks}
        self._first_task_count = len(tasks)
        self._pattern_count = self._completed_steps = 0
        self._condition = threading.Condition()

    def __iter__(self) -> Iterator[TaskRange]:
        while task := self._take_task():
            yield task

    def _take_task(self) -> TaskRange | None:
        with self._condition:
            while self._incomplete and not self._stop_flag[0]:
                if self._pending:
                    return self._pending.popleft()
                for key in self._incomplete:
                    if self._preempt_task and len(key) == 1:
                        self._preempt_task(key)
                self._condition.wait(POLL_SECONDS)
            return None

    def complete_task(self, report: TaskReport) -> None:
        """Record a task's report, and enqueue the parts of its remainder."""
        parts = split_queued_task(report.remainder, self._worker_count) if report.remainder else []
        with self._condition:
            del self._incomplete[report.key]
            self._incomplete |= {task.key: task for task in parts}
            self._pending.extend(parts)
            self._pattern_count += report.pattern_count
            self._completed_steps += report.steps
            self._condition.notify_all()
            if self._incomplete and self._progress.is_due():
                self._progress.log_progress(
                    self._pattern_count, self._completed_steps, self._estimate_remaining_steps()
                )

    def _estimate_remaining_steps(self) -> float:
        """Assume that a first task that has not reported is as large as those that have."""
        estimated_steps = sum(task.estimated_steps for task in self._incomplete.values())
        unknown_count = sum(len(key) == 1 for key in self._incomplete)
        known_count = self._first_task_count - unknown_count
        mean_steps = (self._completed_steps + estimated_steps) / known_count
        return estimated_steps + unknown_count * mean_steps
