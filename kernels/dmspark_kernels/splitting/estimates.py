"""From the samples of a probe to the paths that divide a task into parts of similar work."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Counts, Indices, Offsets
from dmspark_kernels.cursor import BOUNDARY, SAMPLED, UNSAMPLED
from dmspark_kernels.jit import kernel

#: Estimates are clipped to this, so that their sums fit in 64 bits.
MAX_ESTIMATE = 1e15


class SplitPoints(NamedTuple):
    """Paths inside a task's range, in preorder: path i is `positions[offsets[i]:offsets[i + 1]]`.

    `steps_before[i]` of the task's estimated `total_steps` precede path i. Replaying the ancestors
    of a path takes `replay_steps` on average.
    """

    offsets: Offsets
    positions: Indices
    steps_before: Counts
    total_steps: int
    replay_steps: int


@kernel
def _estimate_subtrees(samples: NDArray[Any]) -> NDArray[np.float64]:
    """Return the estimated steps of each branch with its descendants.

    An unsampled branch is assumed to have the steps per weight of the siblings that represent it.
    """
    estimates = np.zeros(len(samples), np.float64)
    for index in range(len(samples) - 1, -1, -1):
        sample = samples[index]
        sampled_steps = sampled_weight = 0.0
        for child in range(sample["first_child"], sample["end_child"]):
            if samples[child]["outcome"] == SAMPLED:
                # A certain sample represents no sibling, but counts if there is no other.
                represented_count = 1 / samples[child]["probability"] - 0.99
                sampled_steps += represented_count * estimates[child]
                sampled_weight += represented_count * samples[child]["weight"]
        estimates[index] = sample["steps"] * (sample["outcome"] != BOUNDARY)
        for child in range(sample["first_child"], sample["end_child"]):
            if samples[child]["outcome"] == UNSAMPLED and sampled_weight:
                estimates[child] = samples[child]["weight"] * sampled_steps / sampled_weight
            estimates[index] += estimates[child]
    return estimates


@kernel
def _count_subtree_nodes(samples: NDArray[Any]) -> Counts:
    sizes = np.ones(len(samples), np.int64)
    for index in range(len(samples) - 1, -1, -1):
        for child in range(samples[index]["first_child"], samples[index]["end_child"]):
            sizes[index] += sizes[child]
    return sizes


@kernel
def find_split_points(samples: NDArray[Any], max_count: int) -> SplitPoints:
    """Return at most `max_count` paths, the shallowest in each equal share of the estimate."""
    estimates, sizes = _estimate_subtrees(samples), _count_subtree_nodes(samples)
    total = max(estimates[0], 1.0)
    parents, depths = np.zeros(len(samples), np.int64), np.zeros(len(samples), np.int64)
    steps_before, ranks = np.zeros(len(samples), np.float64), np.zeros(len(samples), np.int64)
    chosen = np.zeros(max_count + 1, np.int64)
    for index in range(len(samples)):
        sample, rank = samples[index], ranks[index] + 1
        steps = steps_before[index] + sample["steps"] * (sample["outcome"] != BOUNDARY)
        for child in range(sample["first_child"], sample["end_child"]):
            parents[child], depths[child] = index, depths[index] + 1
            steps_before[child], ranks[child] = steps, rank
            window = min(int(steps / total * max_count + 0.5), max_count)
            is_shallower = chosen[window] == 0 or depths[child] < depths[chosen[window]]
            if is_shallower and samples[child]["outcome"] != BOUNDARY and estimates[child] > 0:
                chosen[window] = child
            steps, rank = steps + estimates[child], rank + sizes[child]

    # Window 0 has the task's start. The preorder ranks keep the paths ordered despite rounding.
    offsets = np.zeros(max_count + 1, np.int64)
    point_count = last_rank = 0
    for window in range(1, max_count + 1):
        if ranks[chosen[window]] > last_rank:
            chosen[point_count], last_rank = chosen[window], ranks[chosen[window]]
            offsets[point_count + 1] = offsets[point_count] + depths[chosen[window]]
            point_count += 1
    positions = np.empty(offsets[point_count], np.int64)
    point_steps = np.empty(point_count, np.int64)
    scale, replay_steps = min(1.0, MAX_ESTIMATE / total), 0
    for point in range(point_count):
        index = chosen[point]
        point_steps[point] = scale * steps_before[index]
        for i in range(offsets[point + 1] - 1, offsets[point] - 1, -1):
            positions[i], index = samples[index]["position"], parents[index]
            replay_steps += samples[index]["steps"]
    return SplitPoints(
        offsets[: point_count + 1],
        positions,
        point_steps,
        int(scale * total),
        replay_steps // max(point_count, 1),
    )
