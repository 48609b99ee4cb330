"""Any input as a table: selected columns, in Arrow batches."""

from dmspark.sources.tables.opening import (
    evaluate_conditions,
    open_table,
    read_joins,
    read_small_table,
    read_table,
)
from dmspark.sources.tables.table import Table

__all__ = [
    "Table",
    "evaluate_conditions",
    "open_table",
    "read_joins",
    "read_small_table",
    "read_table",
]
