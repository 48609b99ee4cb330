"""Synthetic graphs, as chains of copies of seed graphs (after Kuramochi and Karypis, 2001)."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_list_array, to_numpy
from dmspark.columns.lists import flatten_lists
from dmspark.errors import LimitError
from dmspark.performance.generators.dataset import SyntheticDataset, parse_spec
from dmspark_kernels.arrays import Indices, Offsets, lengths_to_offsets

EDGES_PER_BATCH = 1 << 19
MAX_EDGES, MAX_SEED_EDGES, MAX_LABELS = 100_000, 1000, 2**31 - 1
SEED_COUNT, EDGE_LABEL_COUNT = 100, 3
#: The probability that an edge of a seed closes a cycle, if it can.
CYCLE_PROBABILITY = 0.15


def generate_graphs(spec: str, seed: int = 0) -> SyntheticDataset:
    """Generate connected graphs for a `spec` such as T20I5L10D10K.

    T is the mean number of edges in a graph, I that in a seed graph, L the number of node labels
    and D the number of graphs.
    """
    edge_count, seed_size, label_count, row_count = parse_spec(spec, "TILD", "T20I5L10D10K")
    if edge_count > MAX_EDGES or seed_size > MAX_SEED_EDGES or label_count > MAX_LABELS:
        raise LimitError(
            f"{spec}: T must be at most {MAX_EDGES:,}, I at most {MAX_SEED_EDGES:,} and L at most "
            f"{MAX_LABELS:,}"
        )
    rng = np.random.default_rng(seed)
    sizes = 1 + rng.poisson(max(seed_size - 1, 0), SEED_COUNT)
    seeds = pa.Table.from_pylist(
        [_create_seed(rng, size, math.ceil(label_count)) for size in sizes]
    )
    batch_size = max(1, int(EDGES_PER_BATCH / max(edge_count, seed_size, 1)))
    copy_count = max((edge_count + 1) / (seed_size + 1), 1)

    def generate_batches() -> Iterator[pa.RecordBatch]:
        weights = rng.exponential(size=SEED_COUNT)
        for start in range(0, math.ceil(row_count), batch_size):
            ids = np.arange(start, min(start + batch_size, math.ceil(row_count)))
            offsets = lengths_to_offsets(1 + rng.poisson(copy_count - 1, len(ids)))
            copies = seeds.take(rng.choice(SEED_COUNT, offsets[-1], p=weights / weights.sum()))
            columns = {"graph": to_arrow(ids), **_chain_copies(rng, copies, offsets)}
            yield pa.RecordBatch.from_pydict(columns)

    return SyntheticDataset(generate_batches(), format_gspan_text)


def _create_seed(rng: np.random.Generator, edge_count: int, label_count: int) -> dict[str, list]:
    """Return a random connected simple graph, whose `edges` are flat triples."""
    node_count, pairs = 1, set[tuple[int, int]]()
    while len(pairs) < edge_count:
        source, target = sorted(rng.integers(node_count, size=2).tolist())
        if source == target or (source, target) in pairs or rng.random() >= CYCLE_PROBABILITY:
            target, node_count = node_count, node_count + 1
        pairs.add((source, target))
    triples = [(*pair, int(rng.integers(EDGE_LABEL_COUNT))) for pair in sorted(pairs)]
    nodes = rng.integers(label_count, size=node_count).tolist()
    return {"nodes": nodes, "edges": [value for triple in triples for value in triple]}


def _chain_copies(
    rng: np.random.Generator, copies: pa.Table, offsets: Offsets
) -> dict[str, pa.Array]:
    """Make a graph of each range of `copies`, with a random edge between consecutive copies."""
    node_offsets, nodes = flatten_lists(copies["nodes"])
    triple_offsets, values = flatten_lists(copies["edges"])
    graph_by_copy = _list_owners(offsets)
    first_nodes = node_offsets[:-1] - node_offsets[offsets[graph_by_copy]]
    edge_copies, edges = _list_owners(triple_offsets // 3), to_numpy(values).reshape(-1, 3).copy()
    edges[:, :2] += first_nodes[edge_copies, None]
    linked_copies = np.flatnonzero(first_nodes)
    endpoints = [
        first_nodes[indices] + rng.integers(np.diff(node_offsets)[indices])
        for indices in (linked_copies - 1, linked_copies)
    ]
    links = np.stack([*endpoints, rng.integers(EDGE_LABEL_COUNT, size=len(linked_copies))], axis=1)
    graph_indices = graph_by_copy[np.concatenate([edge_copies, linked_copies])]
    edges = np.concatenate([edges, links])[np.argsort(graph_indices, kind="stable")]
    fields = [to_arrow(column.astype(np.int32)) for column in edges.T]
    return {
        "nodes": to_list_array(node_offsets[offsets], nodes.cast(pa.int32())),
        "edges": to_list_array(
            lengths_to_offsets(np.bincount(graph_indices)),
            pa.StructArray.from_arrays(fields, ["source", "target", "label"]),
        ),
    }


def _list_owners(offsets: Offsets) -> Indices:
    """Return the list that contains each element of a CSR layout."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def format_gspan_text(batch: pa.RecordBatch | pa.Table) -> pa.Array:
    """Format each graph as its lines of gSpan text."""

    def join_words(*words: pa.Array | str) -> pa.Array:
        texts = [word if isinstance(word, str) else word.cast(pa.string()) for word in words]
        return pc.binary_join_element_wise(*texts, " ")

    node_offsets, nodes = flatten_lists(batch["nodes"])
    edge_offsets, edges = flatten_lists(batch["edges"])
    node_ids = np.arange(len(nodes)) - node_offsets[_list_owners(node_offsets)]
    node_lines = to_list_array(node_offsets, join_words("v", to_arrow(node_ids), nodes))
    edge_lines = to_list_array(edge_offsets, join_words("e", *edges.flatten()))
    sections = [pc.binary_join(lines, "\n") for lines in (node_lines, edge_lines)]
    return pc.binary_join_element_wise(join_words("t #", batch["graph"]), *sections, "\n")
