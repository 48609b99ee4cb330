"""Selection of the items of a row that the patterns of a target can use.

A *follower* of an item is an item in its scope with which it forms a frequent pair. A frequent
pattern that starts at an anchor uses only the anchor's followers or, if scopes are transitive,
the items that chains of followers reach.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Flags, Indices, Offsets
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.shards.pair_filter import PairFilter, may_be_frequent
from dmspark_kernels.shards.routes import get_anchor, get_target

#: A label's progress in the projection `stamp`: its scopes are scanned up to `end`, so that
#: overlapping scopes of a repeated label are scanned once.
SCAN_DTYPE = np.dtype([(name, np.int64) for name in ("stamp", "end", "last_follower")])
#: The capacity of one selection, in items, beyond the size of the block.
EXTRA_CAPACITY = 1 << 16


class ItemScopes(NamedTuple):
    """The scope of item i is `range(i + 1, ends[i])`, within its row."""

    ends: Indices
    #: Whether followers of followers are selected too.
    is_transitive: bool = False
    #: Whether a scope excludes the scopes of its items, as a node's children exclude theirs.
    excludes_nested: bool = False


class SelectionRule(NamedTuple):
    """The items to select besides anchors with followers, and those followers."""

    pair_filter: PairFilter
    #: Anchors without followers, which contribute to the count of the anchor's label alone.
    keeps_all_anchors: bool
    #: Items that an anchor follows, which can extend a pattern backward.
    keeps_predecessors: bool


class ItemSelection(NamedTuple):
    """Projection i has `items[offsets[i]:offsets[i + 1]]` of `rows[i]`, for `targets[i]`."""

    offsets: Offsets
    items: Codes
    rows: Indices
    targets: Indices


class SelectionWorkspace(NamedTuple):
    """A flag for each item, which is clear between projections, and a scan for each label."""

    is_selected: Flags
    scans: NDArray[Any]


@inlined
def _mark_followers(
    codes: Codes,
    scopes: ItemScopes,
    pair_filter: PairFilter,
    workspace: SelectionWorkspace,
    item: int,
    stamp: int,
) -> bool:
    """Flag the followers of `item`, and return whether it may have any."""
    code, end = codes[unsigned(item)], scopes.ends[unsigned(item)]
    scan, i, last_follower = workspace.scans[unsigned(code)], item + 1, -1
    if scan["stamp"] == stamp and not scopes.excludes_nested:
        i, last_follower = max(i, scan["end"]), scan["last_follower"]
    while i < end:
        is_follower = may_be_frequent(pair_filter, code, codes[unsigned(i)])
        workspace.is_selected[unsigned(i)] |= is_follower
        last_follower = i if is_follower else last_follower
        i = scopes.ends[unsigned(i)] if scopes.excludes_nested else i + 1
    scan["stamp"], scan["end"], scan["last_follower"] = stamp, i, last_follower
    return last_follower > item


@inlined
def _mark_predecessors(
    codes: Codes,
    scopes: ItemScopes,
    pair_filter: PairFilter,
    workspace: SelectionWorkspace,
    routes: Indices,
    row_start: int,
    stamp: int,
) -> None:
    """Flag the items that an anchor of `routes` may follow. `stamp` must be unique to this call."""
    for route in routes:
        anchor = get_anchor(route)
        code = codes[unsigned(anchor)]
        scan = workspace.scans[unsigned(code)]
        for i in range(scan["end"] if scan["stamp"] == stamp else row_start, anchor):
            if scopes.ends[unsigned(i)] > anchor and codes[unsigned(i)] >= 0:
                workspace.is_selected[unsigned(i)] |= may_be_frequent(
                    pair_filter, codes[unsigned(i)], code
                )
        scan["stamp"], scan["end"] = stamp, anchor


@inlined
def _select_row(
    codes: Codes,
    scopes: ItemScopes,
    rule: SelectionRule,
    workspace: SelectionWorkspace,
    routes: Indices,
    row_start: int,
    stamp: int,
    out: Codes,
) -> int:
    """Write the items that the anchors of one row and target select; return their number."""
    item = end = row_start
    if rule.keeps_predecessors:
        _mark_predecessors(codes, scopes, rule.pair_filter, workspace, routes, row_start, -stamp)
        end = get_anchor(routes[-1])
    size = route_index = 0
    next_anchor = get_anchor(routes[0])
    while item < end or next_anchor >= 0:
        item = item if item < end else next_anchor
        is_selected, is_anchor = workspace.is_selected[unsigned(item)], item == next_anchor
        if is_anchor or (scopes.is_transitive and is_selected):
            has_followers = _mark_followers(codes, scopes, rule.pair_filter, workspace, item, stamp)
            is_selected |= has_followers or rule.keeps_all_anchors
            end = max(end, workspace.scans[unsigned(codes[unsigned(item)])]["last_follower"] + 1)
            route_index += is_anchor
            next_anchor = get_anchor(routes[route_index]) if route_index < len(routes) else -1
        workspace.is_selected[unsigned(item)] = False
        out[unsigned(size)] = item
        size += is_selected
        item += 1
    return size


@kernel
def _select_rows(
    block: Block,
    scopes: ItemScopes,
    rule: SelectionRule,
    workspace: SelectionWorkspace,
    routes: Indices,
    start: int,
    out: ItemSelection,
) -> tuple[int, int]:
    """Project `routes[start:]` until `out` is full. Return the next route and the row count."""
    row = row_count = size = out.offsets[0] = 0
    while start < len(routes):
        target = get_target(routes[unsigned(start)])
        while block.offsets[unsigned(row + 1)] <= get_anchor(routes[unsigned(start)]):
            row += 1
        row_start, row_end = block.offsets[unsigned(row)], block.offsets[unsigned(row + 1)]
        if size + row_end - row_start >= len(out.items):
            break
        stop = start + 1
        while stop < len(routes) and target << 32 <= routes[stop] < (target << 32 | row_end):
            stop += 1
        row_routes, free_items = routes[start:stop], out.items[size:]
        item_count = _select_row(
            block.codes, scopes, rule, workspace, row_routes, row_start, start + 1, free_items
        )
        if item_count:
            size += item_count
            out.rows[unsigned(row_count)], out.targets[unsigned(row_count)] = row, target
            row_count += 1
            out.offsets[unsigned(row_count)] = size
        start = stop
    return start, row_count


def select_items(
    block: Block, scopes: ItemScopes, rule: SelectionRule, routes: Indices
) -> Iterator[ItemSelection]:
    """Yield the non-empty projections of `routes`, in batches about as large as `block`.

    Each batch overwrites the arrays of the previous one.
    """
    workspace = SelectionWorkspace(
        np.zeros(len(block.codes), np.bool_),
        np.zeros(len(rule.pair_filter.offsets), SCAN_DTYPE),
    )
    capacity = len(block.codes) + EXTRA_CAPACITY
    offsets, rows, targets = np.empty((3, capacity), np.int64)
    out, start = ItemSelection(offsets, np.empty(capacity, np.int32), rows, targets), 0
    while start < len(routes):
        start, row_count = _select_rows(block, scopes, rule, workspace, routes, start, out)
        items = out.items[: offsets[row_count]]
        yield ItemSelection(offsets[: row_count + 1], items, rows[:row_count], targets[:row_count])
