"""Frequent subgraphs by enumeration of edge subsets, and canonical forms by permutation.

A graph is `(node_labels, edges)`, where an edge is `(source, target, label)`.
"""

import itertools
from collections import Counter
from functools import cache


def normalize_edges(edges, directed):
    """Return the distinct edges; the endpoints of an undirected edge ascend."""
    return frozenset(
        (source, target, label) if directed or source <= target else (target, source, label)
        for source, target, label in edges
    )


@cache
def canonicalize_graph(labels, edges, directed):
    """Return the smallest renumbering of the nodes that `edges` touch."""
    nodes = sorted({node for edge in edges for node in edge[:2]}, key=labels.__getitem__)
    groups = [list(group) for _, group in itertools.groupby(nodes, labels.__getitem__)]
    renumbered = []
    for orders in itertools.product(*map(itertools.permutations, groups)):
        numbers = {node: number for number, node in enumerate(itertools.chain(*orders))}
        mapped = [(numbers[source], numbers[target], label) for source, target, label in edges]
        renumbered.append(tuple(sorted(normalize_edges(mapped, directed))))
    return tuple(labels[node] for node in nodes), min(renumbered)


def is_connected(edges):
    reached = set(edges[0][:2])
    for _ in edges:
        reached.update(node for edge in edges if reached & {*edge[:2]} for node in edge[:2])
    return all(edge[0] in reached for edge in edges)


@cache
def list_subgraphs(graph, directed):
    """Return the canonical form of every connected subgraph with at least one edge."""
    labels, edges = graph[0], sorted(normalize_edges(graph[1], directed))
    return {
        canonicalize_graph(labels, subset, directed)
        for size in range(1, len(edges) + 1)
        for subset in itertools.combinations(edges, size)
        if is_connected(subset)
    }


def mine_subgraphs(graphs, min_count, directed=False, kind="all"):
    """Return the count of each frequent canonical form."""
    counts = Counter(pattern for graph in graphs for pattern in list_subgraphs(graph, directed))
    frequent = {pattern: count for pattern, count in counts.items() if count >= min_count}
    subsumed = {
        subgraph
        for pattern, count in frequent.items()
        if kind != "all"
        for subgraph in list_subgraphs(pattern, directed) - {pattern}
        if kind == "maximal" or frequent[subgraph] == count
    }
    return {pattern: count for pattern, count in frequent.items() if pattern not in subsumed}
