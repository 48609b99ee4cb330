"""Reference implementations of the learners. A row is a dict with its class under "y"."""

import itertools
import math
from collections import Counter


def compute_impurity(rows, criterion, class_weights=None):
    """Return the impurity of `rows`, multiplied by their total weight."""
    class_counts = Counter(row["y"] for row in rows)
    masses = [count * (class_weights or {}).get(name, 1) for name, count in class_counts.items()]
    total = sum(masses)
    if criterion == "gini":
        return sum(mass * (1 - mass / total) for mass in masses)
    if criterion == "error":
        return total - max(masses, default=0)
    return -sum(mass * math.log2(mass / total) for mass in masses)


def enumerate_splits(rows, name, is_multiway):
    """Yield every split of `rows` on a column that has all missing values in one branch."""
    values = sorted({row[name] for row in rows} - {None})
    if values and not isinstance(values[0], str):
        groupings = [[values[:size], values[size:]] for size in range(1, len(values) + 1)]
    elif is_multiway and len(values) > 1:
        groupings = [[[value] for value in values]]
    else:
        subsets = [s for n in range(len(values)) for s in itertools.combinations(values, n + 1)]
        groupings = [[list(subset), [v for v in values if v not in subset]] for subset in subsets]
    for grouping in groupings:
        for missing_branch in range(len(grouping)):
            groups = [[*g, None] if i == missing_branch else g for i, g in enumerate(grouping)]
            branches = [[row for row in rows if row[name] in group] for group in groups]
            if all(branches):
                yield branches


def compute_min_impurity(rows, criterion, is_multiway, class_weights=None):
    """Return the impurity after the best split, or None if there is no split."""
    impurities = [
        sum(compute_impurity(branch, criterion, class_weights) for branch in branches)
        for name in rows[0].keys() - {"y"}
        for branches in enumerate_splits(rows, name, is_multiway)
    ]
    return min(impurities, default=None)


def nest_nodes(table):
    """Return the root of a node table, with a list of `children` in each node."""
    nodes = [node | {"children": []} for node in table.to_pylist()]
    for node in nodes[1:]:
        nodes[node["parent"]]["children"].append(node)
    return nodes[0]


def select_child(node, row):
    for child in node["children"]:
        value = row[child["attribute"]]
        if isinstance(value, str):
            passes_test = value in child["values"]
        elif value is not None:
            passes_test = (
                value > child["above"] if child["up_to"] is None else value <= child["up_to"]
            )
        if value is not None and passes_test:
            return child
    return next(child for child in node["children"] if child["otherwise"])


def route_rows(node, rows):
    """Return the rows that go to each child of `node`."""
    return [[row for row in rows if select_child(node, row) is child] for child in node["children"]]


def walk_tree(node, rows):
    """Yield each node with the rows that reach it."""
    yield node, rows
    for child, child_rows in zip(node["children"], route_rows(node, rows), strict=True):
        yield from walk_tree(child, child_rows)


def compute_min_pruned_loss(node, rows, criterion, leaf_penalty, split_penalty=0):
    """Return the minimum of impurity plus penalties over all prunings of the tree at `node`."""
    leaf_loss = compute_impurity(rows, criterion) + leaf_penalty
    if not node["children"]:
        return leaf_loss
    subtree_loss = split_penalty + sum(
        compute_min_pruned_loss(child, child_rows, criterion, leaf_penalty, split_penalty)
        for child, child_rows in zip(node["children"], route_rows(node, rows), strict=True)
    )
    return min(leaf_loss, subtree_loss)


def compute_distance(first, second, names):
    differences = [
        first[name] != second[name] if isinstance(first[name], str) else first[name] - second[name]
        for name in names
    ]
    return math.sqrt(sum(difference**2 for difference in differences))


def find_nearest(rows, target, names, k):
    """Return the k nearest rows, and those tied with the last."""
    radius = sorted(compute_distance(row, target, names) for row in rows)[:k][-1]
    return [row for row in rows if compute_distance(row, target, names) <= radius]
