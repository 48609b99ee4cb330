"""The symbols and the order of DFS codes (Yan and Han, 2002).

An *arc* is an edge seen from one endpoint. Its *type* is `2 * code` from the edge's source, and
`2 * code + 1` from its target unless the edge type is symmetric. A pattern's nodes are numbered by
*position*, in order of discovery. Each symbol is an arc from a position: a *forward* arc to a new
node, or a *backward* arc to an earlier position.
"""

from typing import NamedTuple

from dmspark_kernels.arrays import Codes, Flags, Offsets
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import inlined
from dmspark_kernels.trie import get_code, get_mark, make_symbol

#: The target of a forward arc.
NEW_NODE = -1
#: A symbol has 15 bits for each position.
MAX_PATTERN_EDGES = 32_765
#: The smallest key of a forward arc. Backward arcs have smaller keys.
MIN_FORWARD_KEY = 0x8000 << 32
#: A key above that of every arc.
NO_KEY = 1 << 62


class ArcTypes(NamedTuple):
    """The arc types of a set of edge types.

    `reverses[t]` is the type of the opposite arc, and `source_labels[t]` numbers the label of the
    node that arcs of type t leave. The types that leave label n are
    `by_label[offsets[n]:offsets[n + 1]]`, ascending, and t has the index `ranks[t]` among them. The
    private leaf of a self-loop has a label that no type leaves.
    """

    reverses: Codes
    source_labels: Codes
    offsets: Offsets
    by_label: Codes
    ranks: Codes
    is_loop: Flags


@inlined
def make_arc_symbol(source: int, target: int, arc_type: int) -> int:
    """Pack an arc into a symbol. The first edge of a pattern has the mark 0."""
    return make_symbol(arc_type >> 1, source << 16 | (target + 1) << 1 | arc_type & 1)


@inlined
def unpack_symbol(symbol: int) -> tuple[int, int, int]:
    """Return the source, the target and the arc type."""
    mark = get_mark(symbol)
    return mark >> 16, (mark >> 1 & 0x7FFF) - 1, 2 * get_code(symbol) + (mark & 1)


@inlined
def make_forward_key(source: int, arc_type: int) -> int:
    """Return the sort key of a forward arc: deeper sources first, then by type."""
    return (0xFFFF - source) << 32 | arc_type


@inlined
def make_backward_key(target: int, arc_type: int) -> int:
    """Return the sort key of a backward arc, whose source is the last position."""
    return target << 32 | arc_type


@inlined
def unpack_key(key: int, last_position: int) -> tuple[int, int, int]:
    """Return the source, the target and the arc type."""
    if key >= MIN_FORWARD_KEY:
        return 0xFFFF - (key >> 32), NEW_NODE, key & 0xFFFFFFFF
    return last_position, key >> 32, key & 0xFFFFFFFF


@inlined
def get_target_label(types: ArcTypes, arc_type: int) -> int:
    """Return the label of the node that arcs of `arc_type` enter."""
    return types.source_labels[unsigned(types.reverses[unsigned(arc_type)])]
