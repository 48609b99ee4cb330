"""One row per node, with its parent's id, as in traces, threads and bills of materials."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import DictionaryColumn, deduplicate_dictionary, dictionary_encode
from dmspark.columns.lookup import find_indices
from dmspark.columns.nulls import nullify_where
from dmspark.columns.numbering import argsort_within_groups
from dmspark.columns.strings import strip_float_suffix, to_string_scalar, trim_to_null
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.options import deduplicate_names, ensure_list
from dmspark.sources.grouping import RowGroups, group_rows
from dmspark.sources.records import Records
from dmspark.sources.rows import NOTE_PREFIX, sum_counts
from dmspark.sources.sort_columns import create_sort_converter, rank_rows
from dmspark.sources.tables import Table
from dmspark.sources.trees.batch import TreeBatch
from dmspark.sources.trees.options import TreeOptions
from dmspark.sources.values.column_types import ColumnConverter
from dmspark.sources.values.keys import KeyIndex
from dmspark.sources.weights import get_group_weights, read_weighted_rows
from dmspark_kernels.arrays import Codes, Indices, Offsets
from dmspark_kernels.trees.parents import CYCLE, DUPLICATE_ID, NONE, OK, traverse_parent_links

ERROR_MESSAGES = {
    DUPLICATE_ID: "occurs twice in its tree; node must be unique among rows with equal by values",
    CYCLE: "is its own ancestor, so the parents form a cycle; the parent of a root must be null",
}


def read_node_rows(table: Table, options: TreeOptions) -> Dataset[TreeBatch]:
    by, time = deduplicate_names(options.by), deduplicate_names(options.time)
    converters = [create_sort_converter(table, name, not index) for index, name in enumerate(time)]
    if options.label is not None:
        table.resolve_column(options.label)
    node_columns = (
        ensure_list(options.node) + ensure_list(options.parent) + ensure_list(options.item)
    )
    rows = read_weighted_rows(table, by + node_columns + time, coded=True)
    if time:
        rows = rows.map_batches(lambda batch: batch.drop_nulls(time[:1]))
    return group_rows(table, rows, by).map_batches(partial(_build_trees, options, converters))


def _build_trees(
    options: TreeOptions, time_converters: list[ColumnConverter], groups: RowGroups
) -> TreeBatch:
    offsets, rows = groups
    node = str(options.node)
    nodes, parents = _encode_ids(rows.batch[node]), _encode_ids(rows.batch[options.parent])
    for row in np.flatnonzero(nodes.codes < 0)[:1]:
        raise InputError(
            f"{rows.format_location(row)}: column {node} is null; each node needs an id"
        )
    parent_ids = parents.map_to_numpy(_find_node_codes(parents.values, nodes.values), NONE)
    sibling_order = _argsort_siblings(
        offsets, nodes, [convert(rows) for convert in time_converters]
    )
    preorder, depths, status, error_index = traverse_parent_links(
        offsets, nodes.codes[sibling_order], parent_ids[sibling_order], len(nodes.values)
    )
    if status != OK:
        is_invalid = np.arange(len(sibling_order)) == sibling_order[error_index]
        rows.reject_invalid(node, is_invalid, ERROR_MESSAGES[status])
    row_order = sibling_order[preorder]
    orphan_count = int(np.count_nonzero(parents.codes[row_order[depths == 0]] >= 0))
    orphan_note = (
        f"{NOTE_PREFIX}nodes start their own tree, because their {options.parent} is not a node "
        "with the same by values"
    )
    records = Records(
        offsets,
        rows.batch[options.item].take(to_arrow(row_order)),
        depths,
        sum_counts([rows.dropped, {orphan_note: orphan_count}]),
        groups.get_keys(deduplicate_names(options.by)),
        get_group_weights(groups),
    )
    return TreeBatch(records, rows.positions[offsets[:-1]])


def _encode_ids(column: pa.Array) -> DictionaryColumn:
    """Encode ids; in text, a blank id is null, and the ".0" that exports append is removed."""
    values, codes = ids = dictionary_encode(column)
    if not pa.types.is_string(values.type):
        return ids
    normalized = strip_float_suffix(trim_to_null(values))
    return ids if normalized.equals(values) else deduplicate_dictionary(normalized, codes)


def _find_node_codes(parent_values: pa.Array, node_values: pa.Array) -> Codes:
    if parent_values.type == node_values.type:
        return find_indices(parent_values, node_values)
    # pandas stores an integer column as floats once it has a null, as a root's parent is.
    return KeyIndex(node_values).find_rows(parent_values)


def _argsort_siblings(offsets: Offsets, nodes: DictionaryColumn, times: list[pa.Array]) -> Indices:
    """Return the permutation that sorts each tree's rows by `times`, and then by id."""
    order = argsort_within_groups(offsets, _compute_id_keys(nodes.values)[nodes.codes])
    if not times:
        return order
    primary_key = times[0] if len(times) == 1 else to_arrow(rank_rows(times))
    # A unique, stable rank preserves the order by id among equal times.
    time_ranks = to_numpy(pc.rank(primary_key.take(to_arrow(order)), tiebreaker="first"))
    return order[argsort_within_groups(offsets, time_ranks.view(np.int64))]


def _compute_id_keys(ids: pa.Array) -> Indices:
    """Return distinct sort keys; integers in text sort numerically, before other text."""
    is_string = pa.types.is_string(ids.type)
    if is_string and _are_canonical_integers(ids):
        return to_numpy(ids.cast(pa.int64()))
    if pa.types.is_integer(ids.type) and ids.type != pa.uint64():
        return to_numpy(ids).astype(np.int64)
    sort_columns = {"id": ids}
    if is_string:
        is_text = pc.invert(pc.match_substring_regex(ids, r"^-?\d{1,18}$"))
        sort_columns = {"number": nullify_where(ids, is_text).cast(pa.int64())} | sort_columns
    order = pc.sort_indices(pa.table(sort_columns), [(name, "ascending") for name in sort_columns])
    ranks = np.empty(len(order), np.int64)
    ranks[to_numpy(order)] = np.arange(len(ranks))
    return ranks


def _are_canonical_integers(ids: pa.Array) -> bool:
    """Test whether all ids are int64 values without a leading zero, so that no two are equal."""
    if not pc.all(pc.ascii_is_decimal(ids)).as_py() or pc.max(pc.binary_length(ids)).as_py() > 18:
        return False
    is_padded = pc.and_(pc.starts_with(ids, "0"), pc.not_equal(ids, to_string_scalar("0")))
    return not pc.any(is_padded).as_py()
