"""Embedding lists, in which each embedding carries the arcs that can extend it.

A child's embedding inherits the later *sites* of its parent's embedding, if their extensions are
frequent, so only the arcs of the new node are read from the graph. An inherited site that leads to
the new node becomes a backward arc. The sites of one extension form a linked list, which is the
occurrence list from which that extension is projected.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Indices, Offsets
from dmspark_kernels.bits import prefetch, unsigned
from dmspark_kernels.jit import inlined
from dmspark_kernels.subgraphs.codes import (
    MIN_FORWARD_KEY,
    make_backward_key,
    make_forward_key,
    unpack_key,
)
from dmspark_kernels.subgraphs.rows import Adjacency, unpack_arc

#: `node` is the image of the last position, and `parent` the embedding of the earlier positions.
#: Bit `n % MASK_BITS` of the two masks is set for each node n. The sites end before `end_site`.
EMBEDDING_DTYPE = np.dtype(
    [(name, np.uint64) for name in ("low_mask", "high_mask")]
    + [(name, np.int32) for name in ("node", "parent", "row", "end_site")]
)
#: An arc that extends `embedding`, to `node` if it is forward. An embedding's forward sites ascend
#: by key, and precede its backward sites. `next` is the previous site of `extension`, or -1.
SITE_DTYPE = np.dtype([(name, np.int32) for name in ("extension", "node", "next", "embedding")])
#: `successor` is the same extension of the child that is being projected, or DISCARDED. The
#: backward arc that it may become is `successor + 1`.
EXTENSION_DTYPE = np.dtype(
    [("key", np.int64), ("count", np.int64)]
    + [(name, np.int32) for name in ("last_site", "successor")]
)
#: The tops of the stacks after a pattern's projection. Its frequent extensions that remain to be
#: searched are `children[next_child:child_end]`.
FRAME_DTYPE = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("embedding_end", "site_end", "extension_end", "child_end"),
            *("next_child", "node_count", "trie_node"),
        )
    ]
)
#: The extension that receives the sites which are dropped. Writing them avoids a branch.
DISCARDED = 0
MASK_BITS = 128


class GraphIndex(NamedTuple):
    """A database for searching. `roots` is from `list_roots`, `reverses` from `ArcTypes`."""

    graphs: Adjacency
    root_offsets: Offsets
    roots: Indices
    reverses: Codes
    max_edge_count: int


class ProjectionStacks(NamedTuple):
    """The projections of the patterns on the search path.

    `extension_by_type` is zero, except for the arcs of the new node during a projection.
    """

    embeddings: NDArray[Any]
    sites: NDArray[Any]
    extensions: NDArray[Any]
    children: Codes
    extension_by_type: Codes


def allocate_stacks(capacity: int, type_count: int) -> ProjectionStacks:
    """Allocate stacks for `capacity` embeddings and sites. Unwritten pages use no memory."""
    extension_capacity = capacity // 8 + 2 * type_count + 2
    return ProjectionStacks(
        np.empty(capacity, EMBEDDING_DTYPE),
        np.empty(capacity, SITE_DTYPE),
        np.empty(extension_capacity, EXTENSION_DTYPE),
        np.empty(extension_capacity, np.int32),
        np.zeros(type_count, np.int32),
    )


@inlined
def _get_bits(node: int) -> tuple[Any, Any]:
    """Return the low and the high mask of a single node."""
    is_high, shift = unsigned(node >> 6 & 1), unsigned(node & 63)
    return (is_high ^ unsigned(1)) << shift, is_high << shift


@inlined
def _is_on_chain(stacks: ProjectionStacks, embedding: int, node: int) -> bool:
    while embedding >= 0 and stacks.embeddings[unsigned(embedding)]["node"] != node:
        embedding = stacks.embeddings[unsigned(embedding)]["parent"]
    return embedding >= 0


@inlined
def _uses_node(stacks: ProjectionStacks, embedding: int, node: int, is_large: bool) -> bool:
    """Test whether an embedding maps a position to `node`. In a small graph the mask is exact."""
    entry, (low_bit, high_bit) = stacks.embeddings[unsigned(embedding)], _get_bits(node)
    has_bit = (entry["low_mask"] & low_bit) | (entry["high_mask"] & high_bit) != 0
    if is_large:
        return has_bit and _is_on_chain(stacks, embedding, node)
    return has_bit


@inlined
def _create_extension(stacks: ProjectionStacks, index: int, key: int) -> None:
    extension = stacks.extensions[unsigned(index)]
    extension["key"], extension["count"] = key, 0
    extension["last_site"], extension["successor"] = -1, DISCARDED


@inlined
def _append_site(
    stacks: ProjectionStacks, index: int, extension_index: int, node: int, context: Any
) -> int:
    """Write site `index`, count it once per row, and return the next free index.

    `context` is the embedding, the first site of its row, and the row's weight.
    """
    embedding, row_start, weight = context
    site, extension = stacks.sites[unsigned(index)], stacks.extensions[unsigned(extension_index)]
    last_site = extension["last_site"]
    site["extension"], site["node"] = extension_index, node
    site["next"], site["embedding"] = last_site, embedding
    extension["count"] += weight & -np.int64(last_site < row_start)
    extension["last_site"] = index
    return index + (extension_index != DISCARDED)


@inlined
def _append_node_sites(
    graphs: Adjacency, stacks: ProjectionStacks, frame: Any, top: int, context: Any, limits: Any
) -> int:
    """Append the arcs from the embedding's last node to unused nodes; return the next free site.

    `limits` is the lowest arc type, and whether the graph has more than MASK_BITS nodes.
    """
    embedding, (min_type, is_large) = context[0], limits
    node = unsigned(stacks.embeddings[unsigned(embedding)]["node"])
    for index in range(graphs.arc_offsets[node], graphs.arc_offsets[node + unsigned(1)]):
        arc_type, target = unpack_arc(graphs.arcs[unsigned(index)])
        extension = stacks.extension_by_type[unsigned(arc_type)]
        if extension == DISCARDED:
            extension = stacks.extension_by_type[unsigned(arc_type)] = frame["extension_end"]
            key = make_forward_key(frame["node_count"] - 1, arc_type)
            _create_extension(stacks, extension, key)
            frame["extension_end"] += 1
        is_free = (arc_type >= min_type) & (not _uses_node(stacks, embedding, target, is_large))
        top = _append_site(stacks, top, extension & -np.int64(is_free), target, context)
    return top


@inlined
def _inherit_sites(
    stacks: ProjectionStacks, top: int, context: Any, inherited: tuple[Any, Any, int], new_node: int
) -> int:
    """Append the successors of a range of the parent's sites, and return the next free site.

    `inherited` is that range and the extension that is being projected. `new_node` may be -1.
    """
    sites, extensions = stacks.sites, stacks.extensions
    first_site, end_site, projected_extension = inherited
    arrival_count = 0
    for index in range(unsigned(first_site), unsigned(end_site)):
        target = sites[index]["node"]
        successor = extensions[unsigned(sites[index]["extension"])]["successor"]
        arrival_count += target == new_node
        top = _append_site(stacks, top, successor & -np.int64(target != new_node), target, context)
    # One of the sites that arrive at the new node is the projected one.
    if arrival_count > 1:
        for index in range(unsigned(first_site), unsigned(end_site)):
            if (
                sites[index]["node"] == new_node
                and sites[index]["extension"] != projected_extension
            ):
                successor = extensions[unsigned(sites[index]["extension"])]["successor"]
                if successor != DISCARDED:
                    parent = stacks.embeddings[unsigned(sites[index]["embedding"])]
                    top = _append_site(stacks, top, successor + 1, parent["node"], context)
    return top


@inlined
def _prefetch_site(graphs: Adjacency, stacks: ProjectionStacks, index: int) -> None:
    """Prefetch what projecting a site reads; the sites of a list are scattered in memory."""
    site = stacks.sites[unsigned(index)]
    prefetch(stacks.sites, np.int64(site["next"]))
    prefetch(stacks.embeddings, np.int64(site["embedding"]))
    prefetch(graphs.equivalent_nodes, np.int64(site["node"]))
    prefetch(graphs.arcs, graphs.arc_offsets[unsigned(site["node"])])


@inlined
def _list_children(
    stacks: ProjectionStacks, parent: Any, frame: Any, first_new: int, min_count: int
) -> None:
    """List the frequent extensions, and reset `extension_by_type` for those from `first_new`."""
    frame["next_child"] = child_end = parent["child_end"]
    for index in range(parent["extension_end"], frame["extension_end"]):
        stacks.children[unsigned(child_end)] = index
        child_end += stacks.extensions[unsigned(index)]["count"] >= min_count
    frame["child_end"] = child_end
    for index in range(first_new, frame["extension_end"]):
        stacks.extension_by_type[stacks.extensions[unsigned(index)]["key"] & 0xFFFFFFFF] = DISCARDED


@inlined
def project_root(
    index: GraphIndex, stacks: ProjectionStacks, frames: NDArray[Any], code: int, min_count: int
) -> int:
    """Project the source node of the edge type `code` into `frames[1]`.

    Return that edge's extension, DISCARDED if it is infrequent, or -1 if the stacks are full.
    """
    graphs, base, frame = index.graphs, frames[0], frames[1]
    base["embedding_end"], base["site_end"], base["extension_end"], base["child_end"] = 0, 1, 1, 0
    _create_extension(stacks, DISCARDED, 0)
    # A sentinel that ends the backward scan for the first site of an embedding.
    stacks.sites[0]["extension"], stacks.sites[0]["embedding"] = DISCARDED, -1
    stacks.sites[0]["node"] = stacks.sites[0]["next"] = 0
    frame["extension_end"] = frame["node_count"] = 1
    roots = index.roots[index.root_offsets[code] : index.root_offsets[code + 1]]
    top, row_start, last_row = 1, 1, -1
    for embedding in range(len(roots)):
        row, node = roots[embedding] >> 32, roots[embedding] & 0xFFFFFFFF
        if top + graphs.arc_offsets[node + 1] - graphs.arc_offsets[node] >= len(stacks.sites):
            return -1
        row_start, last_row = row_start if row == last_row else top, row
        entry = stacks.embeddings[embedding]
        entry["low_mask"], entry["high_mask"] = _get_bits(node)
        entry["node"], entry["parent"], entry["row"] = node, -1, row
        context = (embedding, row_start, graphs.weights[row])
        top = _append_node_sites(graphs, stacks, frame, top, context, (2 * code, True))
        entry["end_site"] = top
    frame["embedding_end"], frame["site_end"] = len(roots), top
    extension = stacks.extension_by_type[2 * code]
    _list_children(stacks, base, frame, 1, min_count)
    return extension if stacks.extensions[extension]["count"] >= min_count else DISCARDED


@inlined
def _inherit_extensions(
    index: GraphIndex, stacks: ProjectionStacks, frames: NDArray[Any], level: int, key: int
) -> None:
    """Create the successors of the parent's frequent extensions that may follow `key`."""
    parent, frame = frames[level - 1], frames[level]
    top = parent["extension_end"]
    for child in range(frames[level - 2]["child_end"], parent["child_end"]):
        extension = stacks.extensions[unsigned(stacks.children[unsigned(child)])]
        extension["successor"] = DISCARDED
        if extension["key"] >= key + (key < MIN_FORWARD_KEY):
            source, _, arc_type = unpack_key(extension["key"], 0)
            _create_extension(stacks, top, extension["key"])
            _create_extension(stacks, top + 1, make_backward_key(source, index.reverses[arc_type]))
            extension["successor"] = top
            top += 2
    frame["extension_end"] = top


@inlined
def project_extension(
    index: GraphIndex,
    stacks: ProjectionStacks,
    frames: NDArray[Any],
    level: int,
    extension_index: int,
    limits: tuple[int, int],
) -> bool:
    """Project an extension of `frames[level - 1]` into `frames[level]`; False if there is no room.

    `limits` is the lowest arc type and the minimum count.
    """
    graphs, sites, embeddings = index.graphs, stacks.sites, stacks.embeddings
    extensions, parent, frame = stacks.extensions, frames[level - 1], frames[level]
    (min_type, min_count), key = limits, extensions[extension_index]["key"]
    inherited_count = 2 * (parent["child_end"] - frames[level - 2]["child_end"])
    if parent["extension_end"] + inherited_count + len(index.reverses) > len(extensions):
        return False
    _inherit_extensions(index, stacks, frames, level, key)
    first_new, is_forward = frame["extension_end"], key >= MIN_FORWARD_KEY
    top, embedding = parent["site_end"], parent["embedding_end"]
    row_start, last_row = top, -1
    next_site = extensions[extension_index]["last_site"]
    while next_site >= 0:
        first_site, site = np.int64(next_site), sites[unsigned(next_site)]
        next_site, node, source_index = site["next"], site["node"], site["embedding"]
        _prefetch_site(graphs, stacks, max(next_site, 0))
        source = embeddings[unsigned(source_index)]
        row, end_site = unsigned(source["row"]), source["end_site"]
        is_large = graphs.node_offsets[row + unsigned(1)] - graphs.node_offsets[row] > MASK_BITS
        if is_forward:
            equivalent_node = graphs.equivalent_nodes[unsigned(node)]
            if equivalent_node >= 0 and not _uses_node(
                stacks, source_index, equivalent_node, is_large
            ):
                continue
            while (sites[unsigned(first_site - 1)]["embedding"] == source_index) & (
                sites[unsigned(first_site - 1)]["extension"] == extension_index
            ):
                first_site -= 1
        else:
            while sites[unsigned(first_site - 1)]["embedding"] == source_index:
                first_site -= 1
        degree = graphs.arc_offsets[unsigned(node + 1)] - graphs.arc_offsets[unsigned(node)]
        if max(top + degree + end_site - first_site, embedding) >= len(sites):
            return False
        row_start, last_row = row_start if source["row"] == last_row else top, source["row"]
        context = (embedding, row_start, graphs.weights[row])
        entry = embeddings[unsigned(embedding)]
        (low_bit, high_bit), entry["row"] = _get_bits(node), source["row"]
        entry["low_mask"] = source["low_mask"] | low_bit
        entry["high_mask"] = source["high_mask"] | high_bit
        if is_forward:
            entry["node"], entry["parent"] = node, source_index
            top = _append_node_sites(graphs, stacks, frame, top, context, (min_type, is_large))
        else:
            entry["node"], entry["parent"], node = source["node"], source["parent"], -1
        inherited = (first_site, end_site, extension_index)
        top = _inherit_sites(stacks, top, context, inherited, node)
        entry["end_site"] = top
        embedding += 1
    frame["embedding_end"], frame["site_end"] = embedding, top
    _list_children(stacks, parent, frame, first_new, min_count)
    return True
