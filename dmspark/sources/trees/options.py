"""Options that locate the trees in an input."""

from collections.abc import Sequence
from dataclasses import dataclass

from dmspark.errors import InputError
from dmspark.options import declare_option, ensure_list
from dmspark.sources.item_options import validate_item_options


@dataclass(frozen=True)
class TreeOptions:
    """Tree layout; by default a tree is a line of text, a document, or labels and depths."""

    by: Sequence[str] | None = declare_option(
        "The columns that identify a tree in a table with one row per node."
    )
    node: str | None = declare_option("With by: the column that identifies a node within its tree.")
    parent: str | None = declare_option("With by: the column of parent ids, null for a root.")
    item: str | None = declare_option(
        "The column of node labels; without by, a column of label lists or of trees as text."
    )
    label: str | None = declare_option("With by and item: the column of the items' display names.")
    time: Sequence[str] | None = declare_option(
        "With by: the columns that order siblings; later ones break ties. Default: node."
    )
    record: str | None = declare_option("In XML or JSON: the element or key that is one tree.")
    values: bool = declare_option("In XML or JSON: add attributes and values as leaves.", False)

    def __post_init__(self) -> None:
        for name in ("node", "parent", "item"):
            columns = ensure_list(getattr(self, name))
            if len(columns) > 1:
                raise InputError(f"{name} must be one column, not {len(columns)}")
            object.__setattr__(self, name, str(columns[0]) if columns else None)
        names = ("by", "node", "parent", "item", "time")
        is_set = {name: bool(ensure_list(getattr(self, name))) for name in names}
        unset = [name for name in ("by", "node", "parent", "item") if not is_set[name]]
        if unset and any(is_set[name] for name in ("by", "node", "parent", "time")):
            raise InputError(
                f"one row per node needs by, node, parent and item; add {' and '.join(unset)}"
            )
        validate_item_options(self.by, self.item, self.label)

    def reject_document_options(self) -> None:
        """Raise an InputError if `record` or `values` is set, for input that is not a document."""
        if self.record is not None or self.values:
            raise InputError("record and values apply to XML and JSON, and this input is neither")
