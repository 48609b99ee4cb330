"""The minimum DFS code of a pattern, by branch and bound over its depth-first traversals.

Codes ascend from the rarest edge type, so few arcs can start a traversal, and a traversal branches
only between arcs of one type at one node. Leaves of one node are interchangeable, and a traversal
that reproduces the whole code is an automorphism, which makes the rest of its branch redundant.
"""

from dmspark_kernels.arrays import Symbols
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import inlined
from dmspark_kernels.subgraphs.codes import (
    MIN_FORWARD_KEY,
    NEW_NODE,
    NO_KEY,
    make_arc_symbol,
    make_backward_key,
    make_forward_key,
    unpack_key,
)
from dmspark_kernels.subgraphs.pattern import PatternGraph, get_arc_source


@inlined
def _find_min_arc(pattern: PatternGraph, last_position: int) -> tuple[int, int]:
    """Return the smallest key that continues the traversal, and its first arc; or NO_KEY."""
    position, min_key, min_arc = last_position, NO_KEY, -1
    while min_arc < 0 and position >= 0:
        visit = pattern.visits[unsigned(position)]
        index = pattern.nodes[unsigned(visit["node"])]["first_arc"]
        while index >= 0:
            arc = pattern.arcs[unsigned(index)]
            if not arc["is_used"]:
                target = pattern.nodes[unsigned(arc["target"])]["position"]
                key = make_forward_key(position, arc["type"])
                key = key if target < 0 else make_backward_key(target, arc["type"])
                if key < min_key:
                    min_key, min_arc = key, index
            index = arc["next"]
        position = visit["parent"]
    return min_key, min_arc


@inlined
def _find_tied_arc(pattern: PatternGraph, index: int) -> int:
    """Return the next forward arc with the source and the type of arc `index`, or -1."""
    tried = pattern.arcs[unsigned(index)]
    is_leaf = pattern.nodes[unsigned(tried["target"])]["degree"] == 1
    index = tried["next"]
    while index >= 0:
        arc = pattern.arcs[unsigned(index)]
        if arc["type"] == tried["type"]:
            target = pattern.nodes[unsigned(arc["target"])]
            if target["position"] < 0 and not (is_leaf and target["degree"] == 1):
                break
        index = arc["next"]
    return index


@inlined
def _take_arc(pattern: PatternGraph, step: int, index: int, last_position: int) -> int:
    """Traverse arc `index` as edge `step` of the code, and return the new last position."""
    arc, reverse = pattern.arcs[unsigned(index)], pattern.arcs[unsigned(index ^ 1)]
    arc["is_used"] = reverse["is_used"] = 1
    pattern.steps[unsigned(step)]["arc"] = index
    target = pattern.nodes[unsigned(arc["target"])]
    if target["position"] >= 0:
        return last_position
    target["position"] = last_position + 1
    visit = pattern.visits[unsigned(last_position + 1)]
    visit["node"] = arc["target"]
    visit["parent"] = pattern.nodes[unsigned(reverse["target"])]["position"]
    return last_position + 1


@inlined
def _undo_step(pattern: PatternGraph, step: int, last_position: int) -> int:
    """Undo the traversal's last edge, and return the new last position."""
    entry = pattern.steps[unsigned(step)]
    arc = pattern.arcs[unsigned(entry["arc"])]
    arc["is_used"] = pattern.arcs[unsigned(entry["arc"] ^ 1)]["is_used"] = 0
    if entry["key"] < MIN_FORWARD_KEY:
        return last_position
    pattern.nodes[unsigned(arc["target"])]["position"] = -1
    return last_position - 1


@inlined
def _search_traversals(pattern: PatternGraph, edge_count: int, updates_code: bool) -> bool:
    """Compare the code with every traversal that starts with an arc of its first type.

    With `updates_code`, lower the code to the minimum, and return whether the pattern is connected.
    Otherwise return whether the code is the minimum.
    """
    first_type = pattern.steps[0]["key"] & 0xFFFFFFFF
    # The first step at which the traversal differs from the last one that had the whole code.
    divergence = edge_count
    for first_arc in range(2 * edge_count):
        if pattern.arcs[unsigned(first_arc)]["type"] != first_type:
            continue
        root = get_arc_source(pattern, first_arc)
        pattern.nodes[unsigned(root)]["position"] = 0
        pattern.visits[0]["node"], pattern.visits[0]["parent"] = root, -1
        divergence = edge_count if divergence == edge_count else 0
        step, last_position, index, is_rejected = 0, 0, first_arc, False
        while index >= 0:
            last_position = _take_arc(pattern, step, index, last_position)
            step += 1
            resume_step = edge_count
            if step == edge_count:
                resume_step, divergence = divergence, edge_count - 1
            else:
                key, index = _find_min_arc(pattern, last_position)
                expected_key = pattern.steps[unsigned(step)]["key"]
                if index >= 0 and key == expected_key:
                    continue
                if index >= 0 and key < expected_key and updates_code:
                    pattern.steps[unsigned(step)]["key"] = key
                    pattern.steps[unsigned(step + 1)]["key"] = NO_KEY
                    divergence = edge_count
                    continue
                if index < 0 or key < expected_key:
                    is_rejected, resume_step = True, 0
            index = -1
            while step and index < 0:
                step -= 1
                last_position = _undo_step(pattern, step, last_position)
                entry = pattern.steps[unsigned(step)]
                if 0 < step <= resume_step and entry["key"] >= MIN_FORWARD_KEY:
                    index = _find_tied_arc(pattern, entry["arc"])
            divergence = edge_count if divergence == edge_count else min(divergence, step)
        pattern.nodes[unsigned(root)]["position"] = -1
        if is_rejected:
            return False
    return True


@inlined
def is_min_code(pattern: PatternGraph, edge_count: int) -> bool:
    """Test the code of a pattern that has no arc of a lower type than its first."""
    return _search_traversals(pattern, edge_count, False)


@inlined
def write_min_code(pattern: PatternGraph, edge_count: int, out: Symbols) -> bool:
    """Write the minimum code to `out`, or return False if the edges are not connected."""
    first_type = pattern.arcs[0]["type"]
    for arc in range(2 * edge_count):
        first_type = min(first_type, pattern.arcs[arc]["type"])
    pattern.steps[0]["key"], pattern.steps[1]["key"] = make_forward_key(0, first_type), NO_KEY
    if not _search_traversals(pattern, edge_count, True):
        return False
    last_position = 0
    for step in range(edge_count):
        source, target, arc_type = unpack_key(pattern.steps[step]["key"], last_position)
        out[step] = make_arc_symbol(source, target, arc_type)
        last_position += target == NEW_NODE
    return True
