"""The index of a tree database for the depth-first search."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Counts, Indices, Offsets
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block, count_labels, slice_rows
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.parallel import map_in_threads, plan_list_offsets, split_row_ranges

#: `end` is the position after the node's last descendant, and `ends_tree` whether its tree ends
#: there too. The nodes that can be its child in a pattern are `child_sites[first:stop]`.
NODE_DTYPE = np.dtype(
    [(name, np.int32) for name in ("end", "row", "first", "stop")] + [("ends_tree", np.bool_)],
    align=True,
)
#: A data node at which a pattern can grow, with its host and its extension. `code` and `end` are
#: copied from the node, so that a deep search reads only its own stacks.
SITE_DTYPE = np.dtype([(name, np.int32) for name in ("node", "code", "end", "host", "extension")])


class ForestIndex(NamedTuple):
    """Nodes by position and by label.

    Code c occurs at `label_nodes[starts[c]:starts[c + 1]]`, in `counts[c]` records.
    """

    nodes: NDArray[Any]
    child_sites: NDArray[Any]
    weights: Counts
    starts: Offsets
    label_nodes: Codes
    counts: Counts
    induced: bool


@inlined
def _write_site(site: Any, node: int, code: int, end: int) -> None:
    site["node"], site["code"], site["end"], site["extension"] = node, code, end, -1


def build_forest_index(
    block: Block, label_count: int, induced: bool, thread_count: int
) -> ForestIndex:
    """Index the encoded trees of `block` on up to `thread_count` threads."""
    nodes = np.empty(len(block.codes), NODE_DTYPE)
    child_sites = np.empty(len(block.codes), SITE_DTYPE)
    chunks = [
        slice_rows(block, *row_range) for row_range in split_row_ranges(block.offsets, thread_count)
    ]
    first_rows = np.cumsum([0, *(len(chunk.weights) for chunk in chunks[:-1])])
    write_nodes = partial(_write_nodes, label_count, induced, nodes, child_sites)
    sizes = map_in_threads(write_nodes, chunks, first_rows.tolist())
    starts, cursors = plan_list_offsets(sizes)
    label_nodes = np.empty(starts[-1], np.int32)
    map_in_threads(partial(_write_label_nodes, label_nodes), chunks, cursors)
    counts = np.sum(map_in_threads(lambda chunk: count_labels(chunk, label_count), chunks), axis=0)
    return ForestIndex(nodes, child_sites, block.weights, starts, label_nodes, counts, induced)


@kernel
def _write_nodes(
    label_count: int,
    induced: bool,
    nodes: NDArray[Any],
    child_sites: NDArray[Any],
    chunk: Block,
    first_row: int,
) -> Counts:
    """Write the nodes of `chunk`, whose rows are numbered from `first_row`.

    Return each label's node count, with shape (label_count,).
    """
    offsets, codes, depths, weights = chunk
    sizes = np.zeros(label_count, np.int64)
    site_count, tree_end = offsets[0], 0
    for row in range(len(weights)):
        for position in range(offsets[row + 1] - 1, offsets[row] - 1, -1):
            end = position + 1
            while end < offsets[row + 1] and depths[unsigned(end)] > depths[unsigned(position)]:
                end = nodes[unsigned(end)]["end"]
            nodes[unsigned(position)]["end"] = end
        for position in range(offsets[row], offsets[row + 1]):
            node = nodes[unsigned(position)]
            code = codes[unsigned(position)]
            end = nodes[unsigned(position)]["end"]
            tree_end = end if depths[unsigned(position)] == 0 else tree_end
            node["row"], node["ends_tree"] = first_row + row, end == tree_end
            if induced:
                node["first"], child = site_count, position + 1
                while child < end:
                    _write_site(
                        child_sites[unsigned(site_count)],
                        child,
                        codes[unsigned(child)],
                        nodes[unsigned(child)]["end"],
                    )
                    site_count += codes[unsigned(child)] >= 0
                    child = nodes[unsigned(child)]["end"]
                node["stop"] = site_count
            else:
                _write_site(child_sites[unsigned(position)], position, code, end)
                node["first"], node["stop"] = position + 1, end
            if code >= 0:
                sizes[unsigned(code)] += 1
    return sizes


@kernel
def _write_label_nodes(label_nodes: Codes, chunk: Block, cursors: Indices) -> None:
    for position in range(unsigned(chunk.offsets[0]), unsigned(chunk.offsets[-1])):
        if chunk.codes[position] >= 0:
            label_nodes[unsigned(cursors[unsigned(chunk.codes[position])])] = position
            cursors[unsigned(chunk.codes[position])] += 1
