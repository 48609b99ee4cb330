"""The division of a search into tasks, and their budgets. A step is about a nanosecond."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from dmspark.mining.plans.search.tasks import Remainder, TaskRange
from dmspark_kernels.arrays import Counts, Indices
from dmspark_kernels.cursor import UNBOUNDED

#: A range's start, end and estimated steps.
type RangeBounds = tuple[Indices, Indices, int]

MAX_ROUNDS = 5
#: The budget of the first tasks on MANY_WORKERS or more. Fewer workers need fewer splits, and gain
#: less from one, so their budget is larger.
FIRST_BUDGET_STEPS, MANY_WORKERS = 1 << 21, 128
#: The tasks per worker: at the start of a queue, and into which remaining work is divided.
FIRST_TASKS_PER_WORKER, TASKS_PER_WORKER = 8, 2
#: A task's budget, and its probe's, as multiples of its estimated work.
BUDGET_FACTOR, PROBE_FACTOR = 2.0, 0.25
#: A task's estimated work is at least this multiple of the replay of its start.
MIN_WORK_PER_REPLAY = 5
#: Above this multiple, a round has up to MAX_EXTRA_SPLITS times as many tasks.
CHEAP_WORK_PER_REPLAY, MAX_EXTRA_SPLITS = 25, 3
#: The fraction of the workers that a round's budget should keep busy.
MIN_UTILIZATION = 0.75
#: Queued tasks are limited to this, so that progress is reported regularly.
MAX_QUEUED_STEPS = 1 << 30
#: Work of more steps per worker is spread over the rounds, so that each reports progress.
LONG_ROUND_STEPS = 1 << 35


def get_task_count(worker_count: int) -> int:
    """Return the number of tasks with which a queue starts."""
    if worker_count == 1:
        return 1
    return min(FIRST_TASKS_PER_WORKER * worker_count, max(worker_count, MANY_WORKERS))


def get_min_split_steps() -> int:
    """Return the work below which a task is never worth dividing."""
    return FIRST_BUDGET_STEPS


def create_queued_tasks(labels: Indices, worker_count: int) -> list[TaskRange]:
    """Return the tasks with which a queue starts."""
    max_steps = int(FIRST_BUDGET_STEPS * max(1.0, MANY_WORKERS / 4 / worker_count) ** 2)
    return _distribute_labels(labels, get_task_count(worker_count), max_steps)


def split_queued_task(remainder: Remainder, worker_count: int) -> list[TaskRange]:
    """Divide a remainder by its own estimate alone, since the others' depend on timing."""
    task_steps = remainder.split_points.total_steps // (TASKS_PER_WORKER * worker_count)
    is_first_task = len(remainder.task.key) == 1
    min_budget = FIRST_BUDGET_STEPS if is_first_task else remainder.task.max_steps
    task_steps = max(task_steps, int(min_budget / BUDGET_FACTOR))
    task_steps = min(task_steps, MAX_QUEUED_STEPS)
    max_steps, probe_steps = int(BUDGET_FACTOR * task_steps), int(PROBE_FACTOR * task_steps)
    return _create_tasks(remainder, _split_remainder(remainder, task_steps), max_steps, probe_steps)


def create_first_round(labels: Indices, worker_count: int) -> list[TaskRange]:
    """Return one task per worker, with a budget that lets a small job finish in one round."""
    return _distribute_labels(labels, worker_count, _get_min_round_steps(worker_count))


def plan_next_round(
    remainders: Sequence[Remainder],
    round_number: int,
    completed_steps: int,
    worker_count: int,
    is_checkpointed: bool,
) -> list[TaskRange]:
    """Return the tasks of round `round_number`, largest first. The last round has no budget."""
    remaining_steps = sum(remainder.split_points.total_steps for remainder in remainders)
    task_count = TASKS_PER_WORKER * worker_count
    # Tasks that are much smaller than those of the earlier rounds would not shorten the job.
    task_steps = max(remaining_steps, completed_steps // 4, 1) / task_count
    sizes = [_choose_part_steps(remainder, task_steps) for remainder in remainders]
    parts = list(map(_split_remainder, remainders, sizes, strict=True))
    estimates = np.array([steps for ranges in parts for _, _, steps in ranges])
    max_steps = min(BUDGET_FACTOR * task_steps, _find_saturating_budget(estimates, worker_count))
    if round_number > 2:
        # An estimate far above the completed work is unreliable: leave room for another split.
        max_steps = min(max_steps, max(1.5 * completed_steps / worker_count, task_steps / 4))
    if is_checkpointed or remaining_steps > LONG_ROUND_STEPS * worker_count:
        max_steps = min(max_steps, task_steps / (MAX_ROUNDS - round_number + 1))
    min_steps = max(_get_min_round_steps(worker_count), completed_steps / (8 * worker_count))
    tasks = []
    for remainder, part_steps, ranges in zip(remainders, sizes, parts, strict=True):
        budget = max(min(max_steps, BUDGET_FACTOR * part_steps), min_steps)
        probe_steps = int(PROBE_FACTOR * min(part_steps, budget))
        budget = UNBOUNDED if round_number >= MAX_ROUNDS else int(budget)
        tasks += _create_tasks(remainder, ranges, budget, probe_steps)
    return sorted(tasks, key=lambda task: -task.estimated_steps)


def _choose_part_steps(remainder: Remainder, task_steps: float) -> int:
    """Return `task_steps`, or less if replays are so cheap that more tasks cost little."""
    cheap_steps = CHEAP_WORK_PER_REPLAY * remainder.split_points.replay_steps + FIRST_BUDGET_STEPS
    return math.ceil(min(task_steps, max(task_steps / MAX_EXTRA_SPLITS, cheap_steps)))


def _find_saturating_budget(estimates: Counts, worker_count: int) -> float:
    """Return the largest budget under which the tasks keep most workers busy for that long.

    With a larger one, the round would wait for the few tasks that could not be divided.
    """
    descending = np.sort(estimates)[::-1].astype(np.float64)
    busy_count = MIN_UTILIZATION * worker_count
    if len(descending) < busy_count:
        return 0.0
    # If the i largest tasks exhaust the budget, the others must occupy the remaining workers.
    other_steps = np.cumsum(descending[::-1])[::-1][: math.ceil(busy_count)]
    return float((other_steps / (busy_count - np.arange(len(other_steps)))).min())


def _get_min_round_steps(worker_count: int) -> int:
    return int(FIRST_BUDGET_STEPS * max(1.0, MANY_WORKERS / worker_count) ** 2)


def _distribute_labels(labels: Indices, task_count: int, max_steps: int) -> list[TaskRange]:
    """Assign ascending `labels` round-robin, the most frequent first."""
    probe_steps = min(max_steps, max(FIRST_BUDGET_STEPS, max_steps // 16))
    return [
        TaskRange(
            (index,),
            labels[::-1][index::task_count].copy(),
            max_steps=max_steps,
            probe_steps=probe_steps,
        )
        for index in range(min(task_count, max(len(labels), 1)))
    ]


def _split_remainder(remainder: Remainder, task_steps: int) -> list[RangeBounds]:
    """Divide `remainder` into ranges of about `task_steps`, or more if replays would dominate."""
    task, (offsets, positions, steps_before, total_steps, replay_steps) = remainder
    task_steps = max(task_steps, MIN_WORK_PER_REPLAY * replay_steps, 1)
    bounds = [(task.start, 0)]
    part_count = min(-(-total_steps // task_steps), len(steps_before) + 1)
    if part_count > 1:
        targets = np.arange(1, part_count) * (total_steps / part_count)
        midpoints = (steps_before[:-1] + steps_before[1:]) // 2
        for point in dict.fromkeys(midpoints.searchsorted(targets).tolist()):
            path = positions[offsets[point] : offsets[point + 1]]
            bounds.append((path, int(steps_before[point])))
    bounds.append((task.end, total_steps))
    pairs = itertools.pairwise(bounds)
    return [(start, end, stop - first) for (start, first), (end, stop) in pairs]


def _create_tasks(
    remainder: Remainder, ranges: list[RangeBounds], max_steps: int, probe_steps: int
) -> list[TaskRange]:
    key, labels = remainder.task.key, remainder.task.first_labels
    max_steps = max(max_steps, MIN_WORK_PER_REPLAY * remainder.split_points.replay_steps, 1)
    return [
        TaskRange((*key, index), labels, start, end, max_steps, probe_steps, estimated_steps)
        for index, (start, end, estimated_steps) in enumerate(ranges)
    ]
