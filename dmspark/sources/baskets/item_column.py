"""Baskets from one column: a list per row, or the items of all rows with equal `by` values."""

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_list_array
from dmspark.columns.labels import normalize_labels
from dmspark.columns.lists import flatten_lists
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.options import deduplicate_names
from dmspark.sources.baskets.options import BasketOptions
from dmspark.sources.grouping import RowGroups, group_rows
from dmspark.sources.list_fields import ListParser, find_list_parser
from dmspark.sources.records import Records
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table
from dmspark.sources.weights import get_group_weights, get_row_weights, read_weighted_rows


def read_item_column(table: Table, options: BasketOptions, keys: bool) -> Dataset[Records]:
    by, separator = deduplicate_names(options.by), options.item_separator
    (item,) = deduplicate_names(options.item) or [_find_item_column(table, separator)]
    parse_lists = find_list_parser(table, item, by, separator)
    if options.label is not None:
        table.resolve_column(options.label)
    if by:
        rows = read_weighted_rows(table, [*by, item], coded=True)
        return group_into_baskets(table, rows, by, item, parse_lists, keys)
    if parse_lists is None and separator != "":
        raise InputError(
            f"column {item} contains single values, not lists; set by, the column that identifies "
            "a row's basket, or item_separator, the string between the items of a field"
        )
    if table.get_type(item) == pa.list_(pa.bool_()):
        # There are only two boolean items, so a longer list is a row of a matrix.
        offsets, _ = flatten_lists(table.read_sample([item]).batch[item])
        if (np.diff(offsets) > 2).any():
            raise InputError(f"column {item} has lists of booleans; for indicators, set matrix")
    rows = read_weighted_rows(table, [item], coded=False)
    return convert_rows_to_baskets(table, rows, item, parse_lists or _wrap_in_lists, keys)


def group_into_baskets(
    table: Table,
    rows: Dataset[RowBatch],
    by: list[str],
    item: str,
    parse_lists: ListParser | None,
    keys: bool,
) -> Dataset[Records]:
    """Build one basket from the items, or lists of items, of all rows with the same key."""
    missing, ignore_case = table.options.missing, table.options.ignore_case

    def build_records(groups: RowGroups) -> Records:
        offsets, labels = groups.offsets, groups.rows.batch[item]
        if parse_lists:
            list_offsets, labels = flatten_lists(parse_lists(labels))
            offsets = list_offsets[offsets]
        return Records(
            offsets,
            normalize_labels(labels, missing, ignore_case),
            dropped=groups.rows.dropped,
            keys=groups.get_keys(by) if keys else None,
            weights=get_group_weights(groups),
        )

    return group_rows(table, rows, by, as_sets=parse_lists is None).map_batches(build_records)


def convert_rows_to_baskets(
    table: Table, rows: Dataset[RowBatch], item: str, parse_lists: ListParser, keys: bool
) -> Dataset[Records]:
    """Build one basket from each row's list of items; a null list is not a basket."""
    missing, ignore_case = table.options.missing, table.options.ignore_case

    def build_records(rows: RowBatch) -> Records:
        rows = rows.drop_nulls([item])
        offsets, labels = flatten_lists(parse_lists(rows.batch[item]))
        return Records(
            offsets,
            normalize_labels(labels, missing, ignore_case),
            dropped=rows.dropped,
            keys=rows.origin.build_record_keys(rows.positions) if keys else None,
            weights=get_row_weights(rows),
        )

    return rows.map_batches(build_records)


def _wrap_in_lists(column: pa.Array) -> pa.Array:
    return to_list_array(np.arange(len(column) + 1), column)


def _find_item_column(table: Table, separator: str | None) -> str:
    """Return the only list column or, with `item_separator`, the only column."""
    list_columns = table.find_list_columns()
    if len(list_columns) > 1:
        raise InputError(
            f"{table.name} has the list columns {', '.join(list_columns)}; select one with item"
        )
    if list_columns or (separator is not None and len(table.names) == 1):
        return (list_columns or table.names)[0]
    sample = table.read_sample(table.names).batch
    if all(column.null_count == len(column) for column in sample.columns):
        raise InputError(f"{table.name} contains no records")
    raise InputError(
        f"{table.name} has no list column among {', '.join(table.names[:12])}. For one row per "
        "item, set by and item; for a column of lists as text, item; for a basket of each row's "
        'values, columns="all"; for a column per item, matrix'
    )
