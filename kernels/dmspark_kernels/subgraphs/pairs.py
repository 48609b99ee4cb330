"""Counting of two-edge patterns by index.

The counters of a first edge form three segments, each indexed by `ArcTypes.ranks`: forward arcs
from its target, backward arcs from its target to its source, and forward arcs from its source.
"""

import numpy as np

from dmspark_kernels.arrays import Counts, Indices, Offsets, Symbols
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.subgraphs.codes import NEW_NODE, ArcTypes, get_target_label, make_arc_symbol
from dmspark_kernels.subgraphs.rows import Adjacency, unpack_arc


@inlined
def _count_types(types: ArcTypes, label: int) -> int:
    return types.offsets[label + 1] - types.offsets[label]


@kernel
def compute_pair_offsets(types: ArcTypes) -> Offsets:
    """Return the index of each code's first counter."""
    offsets = np.zeros(len(types.is_loop) + 1, np.int64)
    for code in range(len(types.is_loop)):
        offsets[code + 1] = offsets[code] + _count_types(types, types.source_labels[2 * code])
        offsets[code + 1] += 2 * _count_types(types, get_target_label(types, 2 * code))
    return offsets


@kernel
def count_pairs(
    graphs: Adjacency, types: ArcTypes, offsets: Offsets, code_range: tuple[int, int], out: Counts
) -> None:
    """Count the minimum codes of two edges whose first code is in `range(*code_range)`."""
    (start_code, stop_code), arcs, arc_offsets = code_range, graphs.arcs, graphs.arc_offsets
    last_rows = np.zeros(len(out), np.int32)
    for row in range(len(graphs.weights)):
        for source in range(graphs.node_offsets[row], graphs.node_offsets[row + 1]):
            for first_arc in range(arc_offsets[source], arc_offsets[source + 1]):
                first_type, target = unpack_arc(arcs[first_arc])
                if (
                    first_type % 2
                    or not start_code <= first_type // 2 < stop_code
                    or max(graphs.equivalent_nodes[source], graphs.equivalent_nodes[target]) >= 0
                ):
                    continue
                base = offsets[first_type // 2] - offsets[start_code]
                segment_size = _count_types(types, get_target_label(types, first_type))
                reverse = types.reverses[first_type]
                for node in (target, source):
                    for arc in arcs[arc_offsets[node] : arc_offsets[node + 1]]:
                        arc_type, neighbour = unpack_arc(arc)
                        if node == target:
                            segment = int(neighbour == source)
                            is_minimum = not (segment and arc_type == reverse)
                        else:
                            # Otherwise the pair is also a path from the other edge's far end.
                            segment = 2
                            is_minimum = neighbour != target and reverse != first_type
                            is_minimum &= arc_type != reverse
                        index = base + segment * segment_size + types.ranks[arc_type]
                        if is_minimum and arc_type >= first_type and last_rows[index] != row + 1:
                            last_rows[index] = row + 1
                            out[index] += graphs.weights[row]


@kernel
def decode_pairs(types: ArcTypes, first_codes: Indices, counter_indices: Indices) -> Symbols:
    """Return each pair's second symbol, given its counter index relative to its first code."""
    symbols = np.empty(len(first_codes), np.int64)
    for row, code in enumerate(first_codes):
        rank, label = counter_indices[row], get_target_label(types, 2 * code)
        segment_size, source, target = _count_types(types, label), 1, NEW_NODE
        if rank >= 2 * segment_size:
            rank, label, source = rank - 2 * segment_size, types.source_labels[2 * code], 0
        elif rank >= segment_size:
            rank, target = rank - segment_size, 0
        symbols[row] = make_arc_symbol(source, target, types.by_label[types.offsets[label] + rank])
    return symbols
