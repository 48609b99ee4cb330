"""Conversion between TreeArrays and the stored table, which has one row per node in preorder.

A row has the test that leads from its `parent` to its node: `attribute` is `above` one number and
`up_to` another, or is one of `values`. Input that passes no sibling's test goes to the sibling
marked `otherwise`. `counts` has the node's training rows by class.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import combine_chunks, to_arrow, to_list_array, to_numpy
from dmspark.columns.lookup import find_indices
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.columns.strings import to_string_array
from dmspark.learn.data.attributes import Attribute, AttributeCondition, compute_item_offsets
from dmspark.learn.models.matrices import matrix_to_lists
from dmspark.learn.models.tree.traversal import (
    accumulate_subtrees,
    allocate_leaves,
    concatenate_ranges,
    filter_inner_nodes,
    list_children,
    list_levels,
)
from dmspark_kernels.arrays import Counts, Flags, Indices, lengths_to_offsets
from dmspark_kernels.learn.rows import TreeArrays


class PreorderLayout(NamedTuple):
    """The node, parent node and depth of each table row, and the table row of each node."""

    nodes: Indices
    parents: Indices
    depths: Indices
    node_rows: Indices


def build_node_table(
    tree: TreeArrays, class_counts: Counts, attributes: Sequence[Attribute]
) -> pa.Table:
    """Convert the reachable nodes of `tree` to a table."""
    layout = _arrange_in_preorder(tree)
    nodes, parents, depths, node_rows = layout
    has_test = nodes > 0
    tested, cuts = tree.attribute[parents], tree.cut[parents]
    branches = nodes - tree.first_child[parents]
    item_offsets = compute_item_offsets(attributes)
    is_numeric = has_test & (cuts >= 0)
    edges = np.concatenate([np.resize(a.bin_edges, a.bin_count) for a in attributes])
    items = np.minimum(item_offsets[tested] + cuts, item_offsets[tested + 1] - 1)
    thresholds = edges[np.where(is_numeric, items, 0)]
    names = to_string_array(attribute.name for attribute in attributes)
    return pa.table(
        {
            "parent": to_nullable_arrow(node_rows[parents], has_test),
            "depth": to_arrow(depths),
            "attribute": names.take(to_nullable_arrow(tested, has_test)),
            "above": to_nullable_arrow(thresholds, is_numeric & (branches == 1)),
            "up_to": to_nullable_arrow(thresholds, is_numeric & (branches == 0)),
            "values": _list_category_values(tree, layout, attributes),
            "otherwise": to_arrow(has_test & (branches == tree.default_branch[parents])),
            "counts": matrix_to_lists(class_counts[nodes]),
        }
    )


def _arrange_in_preorder(tree: TreeArrays) -> PreorderLayout:
    subtree_sizes = np.ones(len(tree.attribute), np.int64)
    accumulate_subtrees(tree, subtree_sizes)
    node_rows, parents, depths = np.zeros((3, len(subtree_sizes)), np.int64)
    nodes = np.zeros(subtree_sizes[0], np.int64)
    for depth, level in enumerate(list_levels(tree)[:-1], 1):
        inner_nodes = filter_inner_nodes(tree, level)
        children, child_counts = list_children(tree, inner_nodes), tree.child_count[inner_nodes]
        preceding = np.cumsum(subtree_sizes[children]) - subtree_sizes[children]
        bases = node_rows[inner_nodes] + 1 - preceding[np.cumsum(child_counts) - child_counts]
        node_rows[children] = preceding + np.repeat(bases, child_counts)
        parents[children], depths[children] = np.repeat(inner_nodes, child_counts), depth
        nodes[node_rows[children]] = children
    return PreorderLayout(nodes, parents[nodes], depths[nodes], node_rows)


def _list_category_values(
    tree: TreeArrays, layout: PreorderLayout, attributes: Sequence[Attribute]
) -> pa.Array:
    """Return the `values` column: the categories that lead to each node."""
    split_nodes = filter_inner_nodes(tree, layout.nodes)
    split_nodes = split_nodes[tree.cut[split_nodes] < 0]
    categories = [attribute.categories or [] for attribute in attributes]
    category_offsets = lengths_to_offsets(list(map(len, categories)))
    tested = tree.attribute[split_nodes]
    lengths = np.diff(category_offsets)[tested]
    branches = tree.routes[concatenate_ranges(~tree.cut[split_nodes] + 1, lengths)]
    is_routed = branches >= 0
    children = np.repeat(tree.first_child[split_nodes], lengths) + branches
    value_rows = layout.node_rows[children[is_routed]]
    codes = concatenate_ranges(category_offsets[tested], lengths)[is_routed]
    dictionary = to_string_array(value for values in categories for value in values)
    offsets = lengths_to_offsets(np.bincount(value_rows, minlength=len(layout.nodes)))
    order = np.argsort(value_rows, kind="stable")
    return to_list_array(offsets, dictionary.take(to_arrow(codes[order])))


def compile_node_table(
    table: pa.Table, attributes: Sequence[Attribute]
) -> tuple[TreeArrays, Indices]:
    """Return the tree that `table` describes, and the table row of each of its nodes."""
    parent_rows = np.concatenate([[-1], to_numpy(table["parent"])[1:]])
    node_rows = np.argsort(parent_rows, kind="stable")
    row_nodes = np.argsort(node_rows)
    tree = allocate_leaves(len(table))
    tree.child_count[:] = np.bincount(parent_rows[1:], minlength=len(table))[node_rows]
    inner_nodes = np.flatnonzero(tree.child_count)
    tree.first_child[inner_nodes] = np.searchsorted(parent_rows[node_rows], node_rows[inner_nodes])
    names = to_string_array(attribute.name for attribute in attributes)
    tested = find_indices(combine_chunks(table["attribute"]), names)
    tree.attribute[inner_nodes] = tested[node_rows[tree.first_child[inner_nodes]]]
    parent_nodes = row_nodes[parent_rows]
    branches = row_nodes - tree.first_child[parent_nodes]
    is_default = to_numpy(table["otherwise"])
    tree.default_branch[parent_nodes[is_default]] = branches[is_default]

    values, thresholds = combine_chunks(table["values"]), to_numpy(table["up_to"])
    value_rows = np.repeat(np.arange(len(table)), np.diff(to_numpy(values.offsets)))
    routes, route_count = [tree.routes], len(tree.routes)
    for index, attribute in enumerate(attributes):
        nodes = np.flatnonzero(tree.attribute == index)
        if attribute.is_numeric:
            node_thresholds = thresholds[node_rows[tree.first_child[nodes]]]
            tree.cut[nodes] = np.searchsorted(attribute.bin_edges, node_thresholds)
            continue
        tree.cut[nodes] = ~(route_count + np.arange(len(nodes)) * attribute.bin_count)
        mask = tested[value_rows] == index
        bins = attribute.bin_categories(values.flatten().filter(to_arrow(mask)))
        node_routes = np.full((len(nodes), attribute.bin_count), -1, np.int32)
        rows = value_rows[mask]
        node_routes[np.searchsorted(nodes, parent_nodes[rows]), bins] = branches[rows]
        routes.append(node_routes.ravel())
        route_count += node_routes.size
    return tree._replace(routes=np.concatenate(routes)), node_rows


def build_condition(
    node: dict[str, Any], attributes_by_name: Mapping[str, Attribute]
) -> AttributeCondition:
    """Return the test of a table row other than the root."""
    attribute = attributes_by_name[node["attribute"]]
    return AttributeCondition(
        attribute.name,
        -np.inf if node["above"] is None else node["above"],
        np.inf if node["up_to"] is None else node["up_to"],
        None if attribute.is_numeric else node["values"],
        node["otherwise"] and attribute.has_missing,
    )


def get_leaf_mask(table: pa.Table) -> Flags:
    return np.diff(to_numpy(table["depth"]), append=0) <= 0


def iterate_leaf_conditions(
    table: pa.Table, attributes_by_name: Mapping[str, Attribute]
) -> Iterator[list[AttributeCondition]]:
    """Yield the tests on the path to each leaf, merged into one condition per attribute."""
    path: list[dict[str, AttributeCondition]] = [{}]
    for node, is_leaf in zip(table.to_pylist(), get_leaf_mask(table), strict=True):
        if depth := node["depth"]:
            test, inherited = build_condition(node, attributes_by_name), path[depth - 1]
            path[depth:] = [inherited | {test.name: inherited.get(test.name, test) & test}]
        if is_leaf:
            yield list(path[-1].values())


def format_condition_lists(condition_lists: Iterable[list[AttributeCondition]]) -> pa.Array:
    """Return a column with each list of conditions as a list of strings."""
    text_lists = [list(map(str, conditions)) for conditions in condition_lists]
    offsets = lengths_to_offsets(list(map(len, text_lists)))
    return to_list_array(offsets, to_string_array(text for texts in text_lists for text in texts))
