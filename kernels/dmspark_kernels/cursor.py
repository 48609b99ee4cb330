"""The cursor that restricts a depth-first search to one task, for every pattern family.

A *branch* is a node of a kernel's search tree. Its *position* is the number of its later siblings,
and its *path* is the positions of its ancestors and itself. The order of the siblings must depend
only on the database and the path, so that any process finds the same branch by a path.

A task owns the branches from the path `start` up to the path `end`, in preorder. It *replays* the
ancestors of `start`: it expands them, but another task outputs them. Once it has used its budget of
steps or of output nodes, it is *suspended*, and `path` is the `start` of the remainder. A step is
about a nanosecond of work, computed from sizes, so a repeated task is suspended at the same branch.

A *probe* visits a random sample of the task's branches instead, and records their costs.

A kernel calls `reset_cursor` first, `visit_branch` before it expands a branch, and `add_steps`
afterwards.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Flags, Indices
from dmspark_kernels.bits import mix_bits, unsigned
from dmspark_kernels.jit import inlined
from dmspark_kernels.trie import ABSENT, ROOT, TrieIndex, find_child

#: The actions of `visit_branch`: omit the branch; expand it and write it hidden; search it.
SKIP, REPLAY, SEARCH = range(3)
#: The values of the state's `status`.
RUNNING, FINISHED, SUSPENDED = range(3)
#: A budget that is never reached.
UNBOUNDED = 1 << 62
#: The outcomes of a branch in a probe. A BOUNDARY branch is an ancestor of `start` or `end`.
UNSEEN, UNSAMPLED, SAMPLED, BOUNDARY = range(4)
MIN_WEIGHT = 0.01


def _make_dtype(integer_names: tuple[str, ...], float_names: tuple[str, ...]) -> np.dtype[Any]:
    integer_fields = [(name, np.int64) for name in integer_names]
    return np.dtype([*integer_fields, *((name, np.float64) for name in float_names)])


STATE_DTYPE = _make_dtype(
    (
        # Set by the caller:
        "max_steps",  # counted from the first owned branch
        "max_nodes",
        "is_probing",
        "seed",
        # Set by the search:
        "status",
        "steps",
        "step_limit",
        "replay_steps",  # the steps before the first owned branch, or -1 until then
        "path_length",  # of the branch at which the task was suspended
        "guard_depth",  # a deeper branch is owned, with all its descendants
        "start_depth",  # the number of leading positions that `path` shares with `start`, or -1
        "end_depth",  # likewise for `end`
        "scope_depth",  # the length of `scope_node`, or -1 without a scope
        "scope_node",  # the deepest hidden prefix on the path
        "sample_count",
        "last_sample",  # the branch to which the steps since `charged_steps` belong
        "charged_steps",
        "weighed_sample",  # the branch to whose children `weights` belong
    ),
    (
        # Set by the caller, for a probe:
        "weight_exponent",
        "min_sample_steps",  # the least that a sampled branch is charged, which bounds their number
        "descent_factor",  # the cost of a descent from a branch, in multiples of the branch's own
        # Set by the search:
        "spent_steps",
    ),
)
#: A branch that a probe has seen. Its children are `samples[first_child:end_child]`, in order.
SAMPLE_DTYPE = _make_dtype(
    ("position", "outcome", "first_child", "end_child", "steps"), ("weight", "probability")
)
#: The sampling of the children of `samples[parent]`, which may last until `spent_steps` is `limit`.
PROBE_LEVEL_DTYPE = _make_dtype(
    ("parent", "last_sample"), ("limit", "credit", "interior_weight", "remaining_weight")
)


class SearchCursor(NamedTuple):
    """The bounds and the progress of one task. `state` has one element.

    An empty `start` or `end` is no bound. Unless `scope` is empty, only its nodes with
    `is_in_scope` and their descendants are owned. `samples[0]` is the empty pattern.
    """

    state: NDArray[Any]
    start: Indices
    end: Indices
    path: Indices
    stop_flag: Flags
    scope: TrieIndex
    is_in_scope: Flags
    samples: NDArray[Any]
    levels: NDArray[Any]
    weights: NDArray[np.float64]


def allocate_cursor(max_depth: int, sample_capacity: int = 1) -> SearchCursor:
    """Allocate an unrestricted cursor for a search tree of at most `max_depth` levels."""
    state, empty = np.zeros(1, STATE_DTYPE), np.empty(0, np.int64)
    state["max_steps"] = state["max_nodes"] = UNBOUNDED
    return SearchCursor(
        state,
        empty,
        empty,
        np.empty(max_depth + 1, np.int64),
        np.zeros(1, np.bool_),
        TrieIndex(empty, empty, np.full(1, ABSENT, np.int64)),
        np.empty(0, np.bool_),
        np.empty(sample_capacity, SAMPLE_DTYPE),
        np.empty(max_depth + 2, PROBE_LEVEL_DTYPE),
        np.empty(sample_capacity, np.float64),
    )


@inlined
def reset_cursor(cursor: SearchCursor) -> None:
    """Move the cursor before the first branch."""
    state, root, level = cursor.state[0], cursor.samples[0], cursor.levels[0]
    state["status"], state["steps"], state["replay_steps"] = RUNNING, 0, -1
    state["step_limit"] = state["guard_depth"] = UNBOUNDED
    state["start_depth"] = 0 if len(cursor.start) else -1
    state["end_depth"] = 0 if len(cursor.end) else -1
    state["scope_depth"], state["scope_node"] = 0 if len(cursor.is_in_scope) else -1, ROOT
    state["sample_count"], state["last_sample"], state["charged_steps"] = 1, 0, 0
    state["spent_steps"], state["weighed_sample"] = 0.0, -1
    root["outcome"], root["steps"], root["first_child"], root["end_child"] = BOUNDARY, 0, 0, 0
    level["parent"], level["limit"] = 0, state["max_steps"]


@inlined
def add_steps(cursor: SearchCursor, step_count: int) -> None:
    """Charge work to the branch that was visited last."""
    cursor.state[0]["steps"] += step_count


@inlined
def is_probing(cursor: SearchCursor) -> bool:
    """Return whether the search is a probe, whose output is discarded."""
    return cursor.state[0]["is_probing"] != 0


@inlined
def set_branch_weight(cursor: SearchCursor, position: int, weight: float) -> None:
    """Tell a probe which children of the branch just expanded are likely to be large.

    It must be called for all of them or for none. The probe raises `weight` to the power
    `weight_exponent`.
    """
    cursor.state[0]["weighed_sample"] = cursor.state[0]["last_sample"]
    if position < len(cursor.weights):
        cursor.weights[position] = weight


@inlined
def owns_descendants(cursor: SearchCursor, depth: int) -> bool:
    """Return whether the task owns the entire subtree of the branch just visited at `depth`."""
    return depth >= cursor.state[0]["guard_depth"]


@inlined
def visit_branch(
    cursor: SearchCursor, depth: int, symbol: int, position: int, node_count: int
) -> int:
    """Return SKIP, REPLAY or SEARCH for the next branch, given the output nodes so far.

    A first label has `depth` 0. `position` must decrease among siblings, and not be negative.
    """
    state = cursor.state[0]
    has_budget = (state["steps"] < state["step_limit"]) & (node_count < state["max_nodes"])
    if has_budget & (depth > state["guard_depth"]) & (not cursor.stop_flag[0]):
        cursor.path[unsigned(depth)] = position
        return SEARCH
    state["guard_depth"] = UNBOUNDED
    if state["status"] != RUNNING or cursor.stop_flag[0]:
        return SKIP
    cursor.path[depth] = position
    if is_probing(cursor):
        _charge_last_sample(cursor)
        if cursor.samples[cursor.levels[depth]["parent"]]["end_child"] == 0:
            _list_samples(cursor, depth, position)
    action = _check_range(cursor, depth, position)
    if action != SKIP and depth <= state["scope_depth"]:
        action = min(action, _check_scope(cursor, depth, symbol))
    if action != SKIP and is_probing(cursor):
        return action if _sample_branch(cursor, depth, position, action) else SKIP
    if action != SEARCH:
        return action
    if state["replay_steps"] < 0:
        state["replay_steps"] = state["steps"]
        state["step_limit"] = state["steps"] + state["max_steps"]
    elif not has_budget:
        state["status"], state["path_length"] = SUSPENDED, depth + 1
        return SKIP
    state["guard_depth"] = max(state["end_depth"], state["scope_depth"])
    return SEARCH


@inlined
def _check_range(cursor: SearchCursor, depth: int, position: int) -> int:
    """Return the action that `start` and `end` imply for a branch."""
    state = cursor.state[0]
    if depth <= state["end_depth"]:
        if _has_reached(cursor.end, state["end_depth"], depth, position):
            state["status"] = FINISHED
            return SKIP
        state["end_depth"] += position == cursor.end[depth]
    if state["start_depth"] < 0 or _has_reached(
        cursor.start, state["start_depth"], depth, position
    ):
        state["start_depth"] = -1
        return SEARCH
    state["start_depth"] += position == cursor.start[depth]
    return REPLAY if position == cursor.start[depth] else SKIP


@inlined
def _has_reached(bound: Indices, shared_depth: int, depth: int, position: int) -> bool:
    """Return whether a branch is `bound` or follows it; `depth` is at most `shared_depth`."""
    return depth < shared_depth or position < bound[depth] + (depth == len(bound) - 1)


@inlined
def _check_scope(cursor: SearchCursor, depth: int, symbol: int) -> int:
    """Return the action that `scope` implies for a child of a hidden prefix."""
    state = cursor.state[0]
    while state["scope_depth"] > depth:
        state["scope_depth"] -= 1
        state["scope_node"] = cursor.scope.parents[state["scope_node"]]
    node = find_child(cursor.scope, state["scope_node"], symbol)
    if node == ABSENT:
        return SKIP
    if cursor.is_in_scope[node]:
        return SEARCH
    state["scope_depth"], state["scope_node"] = depth + 1, node
    return REPLAY


@inlined
def _charge_last_sample(cursor: SearchCursor) -> None:
    state = cursor.state[0]
    sample, steps = cursor.samples[state["last_sample"]], state["steps"] - state["charged_steps"]
    sample["steps"] += steps
    state["charged_steps"] = state["steps"]
    state["spent_steps"] += steps * (sample["outcome"] == SAMPLED)


@inlined
def _list_samples(cursor: SearchCursor, depth: int, first_position: int) -> None:
    """Append a sample for each child within the task's range, or none if they do not fit."""
    state, level = cursor.state[0], cursor.levels[depth]
    parent = cursor.samples[level["parent"]]
    high, low = first_position, 0
    interior_high, interior_low = high, low
    if depth == state["start_depth"]:
        high = min(high, cursor.start[depth])
        interior_high = cursor.start[depth] - (depth < len(cursor.start) - 1)
    if depth == state["end_depth"]:
        interior_low = cursor.end[depth] + 1
        low = interior_low - (depth < len(cursor.end) - 1)
    if state["sample_count"] + high - low >= len(cursor.samples):
        low = high + 1
    has_weights = state["weighed_sample"] == level["parent"] and high < len(cursor.weights)
    parent["first_child"] = state["sample_count"]
    level["interior_weight"] = level["remaining_weight"] = 0.0
    for position in range(high, low - 1, -1):
        weight = (
            max(cursor.weights[position], MIN_WEIGHT) ** state["weight_exponent"]
            if has_weights
            else 1.0
        )
        sample = cursor.samples[state["sample_count"]]
        sample["position"], sample["outcome"], sample["weight"] = position, UNSEEN, weight
        sample["first_child"] = sample["end_child"] = sample["steps"] = 0
        level["remaining_weight"] += weight
        level["interior_weight"] += weight * (interior_low <= position <= interior_high)
        state["sample_count"] += 1
    parent["end_child"], level["last_sample"] = state["sample_count"], level["parent"]
    digest = mix_bits(mix_bits(unsigned(state["seed"])) + unsigned(state["sample_count"]))
    level["credit"] = (np.int64(digest & unsigned(0xFFFF)) + 0.5) / 0x10000


@inlined
def _sample_branch(cursor: SearchCursor, depth: int, position: int, action: int) -> bool:
    """Decide whether a probe expands a branch, by systematic sampling among its siblings.

    A branch gets a fraction of its parent's remaining steps. If one descent costs more than that,
    its probability is reduced instead, but not below that of Knuth's single random descent.
    """
    state, level = cursor.state[0], cursor.levels[depth]
    parent = cursor.samples[level["parent"]]
    if parent["first_child"] == parent["end_child"]:
        return False
    index = parent["first_child"] + cursor.samples[parent["first_child"]]["position"] - position
    sample = cursor.samples[index]
    fraction = sample["weight"] / max(level["remaining_weight"], sample["weight"])
    level["remaining_weight"] -= sample["weight"]
    # The task was suspended inside a replayed branch, which is therefore likely to be large.
    fraction = max(fraction, 0.5) if action == REPLAY else fraction
    allotted_steps = fraction * max(level["limit"] - state["spent_steps"], 0.0)
    if action == REPLAY or depth < state["end_depth"]:
        sample["outcome"], sample["probability"] = BOUNDARY, 1.0
    else:
        sibling_steps = cursor.samples[level["last_sample"]]["steps"] + state["min_sample_steps"]
        sample["probability"] = min(
            1.0,
            max(
                allotted_steps / (state["descent_factor"] * sibling_steps),
                sample["weight"] / level["interior_weight"],
            ),
        )
        level["credit"] += sample["probability"]
        if level["credit"] < 1:
            sample["outcome"] = UNSAMPLED
            return False
        level["credit"] -= 1
        sample["outcome"], level["last_sample"] = SAMPLED, index
    child_level = cursor.levels[depth + 1]
    child_level["parent"] = state["last_sample"] = index
    child_level["limit"] = state["spent_steps"] + allotted_steps / sample["probability"]
    state["spent_steps"] += state["min_sample_steps"]
    return True
