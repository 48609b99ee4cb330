"""Lists of NetworkX graphs, read through their public methods without importing NetworkX."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dmspark.engine import Dataset, Engine
from dmspark.errors import InputError
from dmspark.sources.graphs.batch import GraphBatch
from dmspark.sources.graphs.edge_types import EdgeList, to_label_array
from dmspark.sources.graphs.lists import DEFAULT_ATTRIBUTE
from dmspark.sources.graphs.options import GraphOptions
from dmspark_kernels.arrays import lengths_to_offsets


def is_networkx_graph(value: Any) -> bool:
    return all(hasattr(value, name) for name in ("is_directed", "nodes", "edges"))


def read_networkx_graphs(
    engine: Engine, graphs: Sequence[Any], options: GraphOptions, directed: bool
) -> Dataset[GraphBatch]:
    node_attribute = options.node_label or DEFAULT_ATTRIBUTE
    edge_attribute = options.edge_label or DEFAULT_ATTRIBUTE
    node_labels: list[Any] = []
    edge_labels, endpoints, edge_counts = [], [], []
    for number, graph in enumerate(graphs, 1):
        if not is_networkx_graph(graph):
            raise InputError(f"element {number} is a {type(graph).__name__}, not a NetworkX graph")
        if directed and not graph.is_directed():
            raise InputError(f"graph {number} is undirected, so directed=True does not apply")
        indices = {}
        for node, attributes in graph.nodes(data=True):
            indices[node] = len(node_labels)
            node_labels.append(attributes.get(node_attribute))
        edges = list(graph.edges(data=True))
        endpoints += [(indices[source], indices[target]) for source, target, _ in edges]
        edge_labels += [attributes.get(edge_attribute) for _, _, attributes in edges]
        edge_counts.append(len(edges))
    _require_attribute(node_labels, "node", node_attribute)
    if options.edge_label is not None:
        _require_attribute(edge_labels, "edge", edge_attribute)
    sources, targets = np.array(endpoints, np.int64).reshape(-1, 2).T
    edge_list = EdgeList(to_label_array(node_labels), sources, targets, to_label_array(edge_labels))
    positions = np.arange(1, len(graphs) + 1)
    return engine.parallelize([GraphBatch(lengths_to_offsets(edge_counts), edge_list, positions)])


def _require_attribute(labels: list[Any], element_name: str, attribute: str) -> None:
    if labels and all(label is None for label in labels):
        raise InputError(
            f"no {element_name} has the attribute {attribute!r}; set {element_name}_label to the "
            "attribute that has the labels"
        )
