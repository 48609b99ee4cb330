"""Options that locate the graphs in an input."""

from collections.abc import Sequence
from dataclasses import dataclass

from dmspark.errors import InputError
from dmspark.options import declare_option, ensure_list

EDGE_ROW_OPTIONS = ("by", "source", "target", "source_label", "target_label")


@dataclass(frozen=True)
class GraphOptions:
    """Graph layout; by default gSpan text, an SD file, or columns `nodes` and `edges`."""

    by: Sequence[str] | None = declare_option(
        "The columns that identify a graph in a table with one row per edge."
    )
    source: str | None = declare_option("With by: the column that identifies an edge's first node.")
    target: str | None = declare_option("With by: the column that identifies its second node.")
    source_label: str | None = declare_option(
        "With by: the column of the first node's label. Default: source."
    )
    target_label: str | None = declare_option(
        "With by: the column of the second node's label. Default: target."
    )
    edge_label: str | None = declare_option(
        "With by: the column of edge labels, by default none. Otherwise the attribute of an edge "
        "that is its label, by default label."
    )
    node_label: str | None = declare_option(
        "Without by: the attribute of a node that is its label. Default: label."
    )

    def __post_init__(self) -> None:
        for name in (*EDGE_ROW_OPTIONS[1:], "edge_label", "node_label"):
            columns = ensure_list(getattr(self, name))
            if len(columns) > 1:
                raise InputError(f"{name} must be one name, not {len(columns)}")
            object.__setattr__(self, name, str(columns[0]) if columns else None)
        given = [name for name in EDGE_ROW_OPTIONS if ensure_list(getattr(self, name))]
        if given and (unset := [name for name in EDGE_ROW_OPTIONS[:3] if name not in given]):
            raise InputError(
                f"one row per edge needs by, source and target; add {' and '.join(unset)}"
            )
        if (self.source_label is None) != (self.target_label is None):
            raise InputError("source_label and target_label must be set together")
        if given and self.node_label is not None:
            raise InputError(
                "node_label does not apply to one row per edge; set source_label and target_label"
            )
