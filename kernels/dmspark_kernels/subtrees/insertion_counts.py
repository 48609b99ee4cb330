"""Counts of the insertions that a tree pattern's occurrences allow.

Insertions are counted in *groups*, once per *unit*: a row, or an occurrence of part of the pattern.
An insertion is *viable* while the units that it has missed weigh no more than the `slack`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.bits import mix_bits, unsigned
from dmspark_kernels.jit import inlined

#: Tokens only increase, so an entry or label whose token precedes `first_token` is unused.
#: `token` belongs to the current unit, and `weight` to the current row.
STATE_DTYPE = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("first_token", "row_token", "token", "slack", "weight", "seen_weight"),
            *("entry_count", "steps", "has_overflowed"),
        )
    ]
)
#: `key` packs the group and the label.
ENTRY_DTYPE = np.dtype([(name, np.int64) for name in ("key", "position", "token", "count")])
#: The weight of the finished units, and the highest count of an insertion.
GROUP_DTYPE = np.dtype([("seen_weight", np.int64), ("max_count", np.int64)])
#: The weight of the rows with a viable insertion of a label.
LABEL_COUNT_DTYPE = np.dtype([("token", np.int64), ("count", np.int64)])
#: The labels of one position are adjacent in the table, so a probe jumps by this odd distance.
PROBE_STRIDE = 0x85EBCA77


class InsertionCounts(NamedTuple):
    """One thread's counters. `entries` is an open-addressing table, and `state` has one element."""

    state: NDArray[Any]
    entries: NDArray[Any]
    groups: NDArray[Any]
    labels: NDArray[Any]


def allocate_insertion_counts(capacity: int, label_count: int, group_count: int) -> InsertionCounts:
    """Allocate counters for at least `capacity` insertions."""
    return InsertionCounts(
        np.zeros(1, STATE_DTYPE),
        np.zeros(2 << capacity.bit_length(), ENTRY_DTYPE),
        np.empty(group_count, GROUP_DTYPE),
        np.zeros(label_count, LABEL_COUNT_DTYPE),
    )


@inlined
def reset_counts(counts: InsertionCounts, group_count: int, slack: int) -> None:
    """Invalidate all counts."""
    state = counts.state[0]
    state["first_token"], state["slack"] = state["token"] + 1, slack
    state["seen_weight"] = state["entry_count"] = 0
    for group in range(group_count):
        counts.groups[group]["seen_weight"] = counts.groups[group]["max_count"] = 0


@inlined
def finish_unit(counts: InsertionCounts, group: int) -> None:
    """Add the current unit to `group`, and start the next."""
    counts.groups[group]["seen_weight"] += counts.state[0]["weight"]
    counts.state[0]["token"] += 1


@inlined
def is_group_viable(counts: InsertionCounts, group: int) -> bool:
    """Return whether `group` can have a viable insertion."""
    record = counts.groups[unsigned(group)]
    return record["seen_weight"] - record["max_count"] <= counts.state[0]["slack"]


@inlined
def is_label_viable(counts: InsertionCounts, code: int) -> bool:
    """Return whether an insertion of the label `code`, which may be negative, can be viable."""
    if code < 0:
        return False
    state, label = counts.state[0], counts.labels[unsigned(code)]
    count = label["count"] * (label["token"] >= state["first_token"])
    return state["seen_weight"] - count <= state["slack"]


@inlined
def count_insertion(counts: InsertionCounts, group: int, position: int, code: int) -> None:
    """Count the insertion of the label `code` at `position`, once for the current unit."""
    state, record, key = counts.state[0], counts.groups[unsigned(group)], group << 32 | code
    mask, state["steps"] = len(counts.entries) - 1, state["steps"] + 10
    index = (np.int64(mix_bits(position ^ group << 40) & unsigned(mask)) + code) & mask
    entry = counts.entries[unsigned(index)]
    while entry["token"] >= state["first_token"] and (
        entry["key"] != key or entry["position"] != position
    ):
        index = (index + PROBE_STRIDE) & mask
        entry = counts.entries[unsigned(index)]
    count = entry["count"] * (entry["token"] >= state["first_token"])
    if entry["token"] == state["token"] or record["seen_weight"] - count > state["slack"]:
        return
    if count == 0 and 2 * state["entry_count"] > mask:
        state["has_overflowed"] = True
        return
    state["entry_count"] += count == 0
    entry["key"], entry["position"], entry["token"] = key, position, state["token"]
    entry["count"] = count + state["weight"]
    record["max_count"] = max(record["max_count"], entry["count"])
    label = counts.labels[unsigned(code)]
    if label["token"] != state["row_token"]:
        label["count"] = label["count"] * (label["token"] >= state["first_token"]) + state["weight"]
        label["token"] = state["row_token"]
