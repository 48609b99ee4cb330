"""Options that locate the baskets in an input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dmspark.errors import InputError
from dmspark.options import declare_option, ensure_list
from dmspark.sources.item_options import validate_item_options


@dataclass(frozen=True)
class BasketOptions:
    """Basket layout; by default a basket is a line of text or a row of the only list column."""

    by: Sequence[str] | None = declare_option(
        "The columns that identify a basket in a table with one row per item."
    )
    item: str | None = declare_option("The item column; without by, a column of lists.")
    item_separator: str | None = declare_option(
        "Split each field of item at this string, such as |. An empty string disables splitting."
    )
    columns: Sequence[str] | None = declare_option(
        "Read each row as a basket of column=value items from these columns, or from all."
    )
    matrix: bool = declare_option(
        "Read each row as a basket of the names of its columns that are not zero, false or null.",
        False,
    )
    complete: bool = declare_option("With columns: drop the rows that have a null value.", False)
    label: str | None = declare_option("With by and item: the column of the items' display names.")
    bins: Mapping[str, Any] | None = declare_option(
        "With columns: discretize a numeric column at its median, into width:4 or frequency:4 "
        "bins, or at edges such as 18,40,65."
    )
    hierarchy: Mapping[str, Any] | None = declare_option(
        "With columns: replace a column's values by the next level of this hierarchy table."
    )
    negate: Sequence[str] | None = declare_option(
        'For each of these items x, add "not x" to the baskets that lack it.'
    )

    def __post_init__(self) -> None:
        has_columns = bool(ensure_list(self.columns))
        if self.matrix:
            for name in ("item", "item_separator", "label", "complete", "bins", "hierarchy"):
                if getattr(self, name):
                    raise InputError(f"matrix takes its items from column names; omit {name}")
            return
        if has_columns and (ensure_list(self.by) or self.item is not None):
            raise InputError("set columns, or by and item, not both")
        if has_columns and self.item_separator:
            raise InputError("item_separator needs item, not columns")
        validate_item_options(self.by, self.item, self.label, self.item_separator)
        for name in ("complete", "bins", "hierarchy"):
            if getattr(self, name) and not has_columns:
                raise InputError(f"{name} needs columns")
        for name in ("bins", "hierarchy"):
            if not isinstance(getattr(self, name) or {}, Mapping):
                raise InputError(f"{name} must be a dict with column names as its keys")
