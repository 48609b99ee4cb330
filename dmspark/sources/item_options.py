"""Validation that the option groups of baskets, sequences and trees have in common."""

from typing import Any

from dmspark.errors import InputError
from dmspark.options import ensure_list


def validate_item_options(by: Any, item: Any, label: Any, item_separator: Any = None) -> None:
    """Raise an InputError if `by`, `item`, `label` and `item_separator` are inconsistent."""
    if ensure_list(by) and item is None:
        raise InputError("by needs item, the column that contains the items")
    if len(ensure_list(item)) > 1:
        raise InputError(f"item must be one column, not {len(ensure_list(item))}")
    if label is not None and not ensure_list(by):
        raise InputError("label needs by and item")
    if not isinstance(item_separator, str | None):
        raise InputError(f'item_separator must be a string such as "|", not {item_separator!r}')
    if label is not None and item_separator:
        raise InputError("label needs one item per row, so it excludes item_separator")
