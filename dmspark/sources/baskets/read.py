"""Selection of the basket reader for an input."""

from typing import Any

from dmspark.engine import Dataset, Engine
from dmspark.options import deduplicate_names, ensure_list
from dmspark.sources.baskets.options import BasketOptions
from dmspark.sources.options import ReadOptions
from dmspark.sources.records import Records
from dmspark.sources.tables import open_table
from dmspark.sources.text.files import resolve_input_files
lazy from dmspark.sources.baskets.attributes import read_attribute_baskets
lazy from dmspark.sources.baskets.item_column import read_item_column
lazy from dmspark.sources.baskets.lines import LINE_FORMATS, read_basket_lines
lazy from dmspark.sources.baskets.matrix import read_matrix_baskets, reject_indicator_array
lazy from dmspark.sources.baskets.negation import add_negations
lazy from dmspark.sources.tables.workbook import WorkbookFiles


def read_baskets(
    engine: Engine,
    data: Any,
    read_options: ReadOptions,
    basket_options: BasketOptions,
    keys: bool = False,
) -> Dataset[Records]:
    """Read the baskets in `data`, whose items may be duplicated or null.

    With `keys`, each basket has its `by` values, or else its line or row number.
    """
    files = resolve_input_files(engine, data, read_options)
    by, item, columns = map(
        deduplicate_names, (basket_options.by, basket_options.item, basket_options.columns)
    )
    needs_table = bool(item or columns or basket_options.matrix)
    if files and files.format == "xlsx" and not needs_table:
        files = WorkbookFiles(files, read_options, [])
    if files and not needs_table and files.format in LINE_FORMATS:
        records = read_basket_lines(files, read_options, basket_options, keys)
    else:
        if not needs_table:
            reject_indicator_array(data)
        expected_columns = by + item + ([] if columns == ["all"] else columns)
        table = open_table(engine, files or data, read_options, expected_columns)
        if basket_options.matrix:
            records = read_matrix_baskets(table, basket_options, keys)
        elif columns:
            records = read_attribute_baskets(table, basket_options, keys)
        else:
            records = read_item_column(table, basket_options, keys)
    if negated_items := ensure_list(basket_options.negate):
        return add_negations(records, negated_items, read_options.ignore_case, validate=not keys)
    return records
