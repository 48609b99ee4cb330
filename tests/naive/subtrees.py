"""Reference implementation of subtrees, by node deletion.

A tree is a tuple of (label, depth) pairs in preorder.
"""

from collections import Counter
from functools import cache
from itertools import product

from hypothesis import strategies as st


def parse_tree(text):
    """Parse bracket text with one-letter labels, such as `A(B(C), D)`."""
    nodes, depth = [], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character.isalnum():
            nodes.append((character, depth))
    return tuple(nodes)


def list_deletions(nodes, induced):
    """Yield every tree that results from replacing one node by its children."""
    for index, (_, depth) in enumerate(nodes):
        end = index + 1
        while end < len(nodes) and nodes[end][1] > depth:
            end += 1
        descendants = tuple((label, old_depth - 1) for label, old_depth in nodes[index + 1 : end])
        remaining = nodes[:index] + descendants + nodes[end:]
        has_one_root = sum(new_depth == 0 for _, new_depth in remaining) == 1
        if has_one_root and not (induced and index and descendants):
            yield remaining


@cache
def list_subtrees(nodes, induced):
    return frozenset({nodes}).union(
        *(list_subtrees(smaller, induced) for smaller in list_deletions(nodes, induced))
    )


def mine_subtrees(trees, min_count, induced=False, kind="all"):
    counts = Counter(pattern for nodes in trees for pattern in list_subtrees(nodes, induced))
    frequent = {pattern: count for pattern, count in counts.items() if count >= min_count}
    subsumed = {
        subtree
        for pattern, count in frequent.items()
        if kind != "all"
        for subtree in list_subtrees(pattern, induced) - {pattern}
        if kind == "maximal" or frequent[subtree] == count
    }
    return {pattern: count for pattern, count in frequent.items() if pattern not in subsumed}


def list_all_trees(labels, max_nodes):
    shapes = [(0,)]
    for shape in shapes:
        if len(shape) < max_nodes:
            shapes += [(*shape, depth) for depth in range(1, shape[-1] + 2)]
    return [
        tuple(zip(node_labels, shape, strict=True))
        for shape in shapes
        for node_labels in product(labels, repeat=len(shape))
    ]


@st.composite
def tree_strategy(draw, labels="ABC", max_nodes=9):
    depths = [0]
    for _ in range(draw(st.integers(0, max_nodes - 1))):
        depths.append(draw(st.integers(1, depths[-1] + 1)))
    return tuple((draw(st.sampled_from(labels)), depth) for depth in depths)


def forest_strategy(max_trees=6):
    """Generate databases over alphabets so small that labels repeat on a path."""
    alphabets = st.sampled_from(["AB", "ABC", "AAABBCDE"])
    return alphabets.flatmap(
        lambda labels: st.lists(tree_strategy(labels), min_size=1, max_size=max_trees)
    )
