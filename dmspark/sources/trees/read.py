"""Selection of the tree reader for an input."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.engine import Dataset, Engine
from dmspark.errors import InputError
from dmspark.options import deduplicate_names, ensure_list
from dmspark.sources.options import ReadOptions
from dmspark.sources.record_lines import reject_table_options, strip_decorations
from dmspark.sources.records import Records
from dmspark.sources.rows import RowBatch, RowOrigin, get_batch_value_count
from dmspark.sources.tables import Table, open_table
from dmspark.sources.text.files import InputFiles, resolve_input_files
from dmspark.sources.text.layout import normalize_column_name
from dmspark.sources.trees.batch import TreeBatch, convert_to_records
from dmspark.sources.trees.brackets import parse_bracket_fields, parse_bracket_lines
from dmspark.sources.trees.depths import DEPTHS_COLUMN, LABELS_COLUMN, read_depth_lists
from dmspark.sources.trees.json import parse_json_fields, read_json_files, read_json_objects
from dmspark.sources.trees.options import TreeOptions
from dmspark.sources.trees.parents import read_node_rows
from dmspark.sources.trees.xml import parse_xml_fields, read_xml_file
from dmspark.sources.trees.zaki import read_zaki_lines
from dmspark.sources.weights import get_row_weights, read_weighted_rows


def read_trees(
    engine: Engine,
    data: Any,
    read_options: ReadOptions,
    tree_options: TreeOptions,
    keys: bool = False,
) -> Dataset[Records]:
    """Read the trees in `data`; with `keys`, each has its `by` values, or else its number."""
    files = resolve_input_files(engine, data, read_options)
    notation = None
    if not tree_options.item:
        notation = _detect_notation(files) if files else "json" if _is_object_list(data) else None
    if notation:
        reject_table_options(read_options, "set item, the column to read")
    if notation in ("zaki", "brackets"):
        tree_options.reject_document_options()
    if notation and files:
        origin, batches = files.origin, _read_files(files, notation, read_options, tree_options)
    elif notation:
        origin, batches = RowOrigin(), read_json_objects(engine, data, tree_options)
    else:
        columns = (tree_options.by, tree_options.node, tree_options.parent, tree_options.item)
        expected_columns = [name for names in columns for name in deduplicate_names(names)]
        table = open_table(engine, files or data, read_options, expected_columns)
        origin, batches = table.origin, _read_table(table, tree_options)
    return batches.map_batches(partial(convert_to_records, read_options, origin if keys else None))


def _detect_notation(files: InputFiles) -> str | None:
    """Return "zaki", "brackets", "xml" or "json", or None if the files contain a table."""
    if files.format in ("zaki", "brackets", "xml"):
        return files.format
    if files.format == "xes":
        return "xml"
    if files.format not in ("text", "json", "jsonl"):
        return None
    head = strip_decorations(files.head)[0].data
    if files.format != "text" or re.match(rb'[\s\[]*\{\s*"', head):
        has_list_columns = all(
            re.search(rf'"{name}"\s*:\s*\['.encode(), head)
            for name in (LABELS_COLUMN, DEPTHS_COLUMN)
        )
        return None if files.format != "text" and has_list_columns else "json"
    if re.match(rb"\s*<(\?xml|!)", head):
        return "xml"
    if re.search(rb"[ \t]-1\s*\n", head) or not re.search(rb'[("]', head):
        return "zaki"
    return "brackets"


def _is_object_list(data: Any) -> bool:
    """Test whether `data` is a list of dicts other than rows with labels and depths."""
    if not (isinstance(data, list) and data and isinstance(data[0], dict)):
        return False
    return not {LABELS_COLUMN, DEPTHS_COLUMN} <= data[0].keys()


def _read_files(
    files: InputFiles, notation: str, read_options: ReadOptions, options: TreeOptions
) -> Dataset[TreeBatch]:
    is_inferred = files.format != notation
    if notation == "zaki":
        return read_zaki_lines(files, is_inferred)
    if notation == "brackets":
        return files.scan_chunks().map_batches(partial(parse_bracket_lines, is_inferred))
    if notation == "json":
        return read_json_files(files, read_options, options)
    is_only_file, node_count = (
        not files.origin.has_multiple_files,
        get_batch_value_count(files.engine),
    )
    return files.scan_streams(
        partial(read_xml_file, options, read_options.encoding, is_only_file, node_count)
    )


def _read_table(table: Table, options: TreeOptions) -> Dataset[TreeBatch]:
    if ensure_list(options.by):
        options.reject_document_options()
        return read_node_rows(table, options)
    item = options.item or _find_tree_column(table)
    item_type = table.get_type(item)
    if pa.types.is_list(item_type):
        options.reject_document_options()
        return read_depth_lists(table, item)
    if item_type != pa.string():
        raise InputError(
            f"column {item} has type {item_type}, which is not a tree; "
            "for one row per node, set by, node and parent"
        )
    parse_rows = partial(_parse_text_rows, _choose_field_parser(table, item, options), item)
    return read_weighted_rows(table, [item], coded=False).map_batches(parse_rows)


def _choose_field_parser(
    table: Table, item: str, options: TreeOptions
) -> Callable[[str, RowBatch], TreeBatch]:
    fields = table.read_sample([item]).batch[item].to_pylist()
    first_field = next(filter(None, fields), "").lstrip()
    if re.match(r"[\s\[]*\{", first_field):
        return partial(parse_json_fields, options)
    if re.fullmatch(r"<[^/?]*[/?].*>\s*", first_field, re.DOTALL):
        return partial(parse_xml_fields, options)
    has_depths = DEPTHS_COLUMN in map(normalize_column_name, table.names)
    if table.is_text and has_depths and re.fullmatch(r"\[.*\]", first_field):
        raise InputError(f"{table.name} has lists as text; store them as Parquet or JSON Lines")
    options.reject_document_options()
    return parse_bracket_fields


def _parse_text_rows(
    parse_fields: Callable[[str, RowBatch], TreeBatch], item: str, rows: RowBatch
) -> TreeBatch:
    """Parse column `item`, and give each tree the weight of its row; a row may have several."""
    rows = rows.drop_nulls([item])
    batch, row_weights = parse_fields(item, rows), get_row_weights(rows)
    if row_weights is None:
        return batch
    order = np.argsort(rows.positions)
    weights = row_weights[order[np.searchsorted(rows.positions, batch.positions, sorter=order)]]
    return batch._replace(records=batch.records._replace(weights=weights))


def _find_tree_column(table: Table) -> str:
    if {LABELS_COLUMN, DEPTHS_COLUMN} <= set(map(normalize_column_name, table.names)):
        return LABELS_COLUMN
    if (
        len(table.names) == 1
        and not table.is_text
        and table.get_type(table.names[0]) == pa.string()
    ):
        return table.names[0]
    raise InputError(
        f"{table.name} has no columns {LABELS_COLUMN} and {DEPTHS_COLUMN} among "
        f"{', '.join(table.names[:12])}. For one row per node, set by, node, parent and item; for "
        'a column of trees such as A(B, C), item alone; for one per line, format="brackets"'
    )
