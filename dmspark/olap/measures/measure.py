"""A cube's measure: an aggregate function, its argument, and the states that it requires."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.columns.labels import normalize_labels
from dmspark.olap.measures.categories import add_rank_prefixes, remove_rank_prefixes
from dmspark.olap.measures.cuboid import Cuboid
from dmspark.olap.measures.functions import AGGREGATE_FUNCTIONS, STATE_FACTORIES
from dmspark.olap.measures.states import AggregateState, CountState
from dmspark.results.schema import StoredRecord, stored_field
from dmspark.sources.tables import Table
from dmspark.sources.values.column_types import ColumnConverter
from dmspark.sources.values.numbers import create_number_converter
from dmspark.sources.values.times import create_time_of_day_converter, create_timestamp_converter


class StateSpec(NamedTuple):
    """One state of one column. Measures share the states that have equal specs."""

    kind: str
    column: str
    value_form: str
    limit: int = 0

    @property
    def name(self) -> str:
        """The state's key in a cuboid, and in a saved cube."""
        return f"{self.kind}{self.limit or ''} of {self.value_form} {self.column}"

    def create_state(self, values: pa.Array) -> AggregateState:
        """Create one cell per value."""
        return STATE_FACTORIES[self.kind](values, self.limit)


@dataclass(frozen=True, kw_only=True)
class CubeMeasure(StoredRecord):
    """A result column of a cube."""

    name: str = stored_field("name")
    function: str = stored_field("function")
    #: A column or an inline expression; None for count(*).
    column: str | None = stored_field("column", default=None)
    #: How the column is read: "number", "time", "time of day", "category" or "label".
    value_form: str = stored_field("form", default="label")
    parameter: Any = stored_field("parameter", default=None)
    categories: list[str] | None = stored_field("categories", default=None, omit_default=True)

    def get_state_specs(self) -> list[StateSpec]:
        """Return the specs of the null count and of the function's own state."""
        if self.column is None:
            return []
        kind = AGGREGATE_FUNCTIONS[self.function].state_kind
        limit = self.parameter if kind in ("top", "bottom") else 0
        return [
            StateSpec("nulls", self.column, self.value_form),
            StateSpec(kind, self.column, self.value_form, limit),
        ]

    def create_converter(self, table: Table, infer_from_sample: bool) -> ColumnConverter:
        """Create the function that reads the measure's argument from a batch."""
        assert self.column is not None
        match self.value_form:
            case "number":
                return create_number_converter(
                    table, self.column, exact=True, infer_from_sample=infer_from_sample
                )
            case "time":
                return create_timestamp_converter(table, self.column)
            case "time of day":
                convert = create_time_of_day_converter(table, self.column)
                return lambda rows: convert(rows).cast(pa.int64()).cast(pa.time64("us"))
            case "category":
                return partial(add_rank_prefixes, self.column, self.categories or [])
        return create_label_converter(table, self.column)

    def compute_values(self, cuboid: Cuboid) -> pa.Array:
        """Finalize the measure for every cell."""
        value_counts = cuboid.row_counts
        if self.column is None:
            return to_arrow(value_counts)
        nulls, state = (cuboid.states[spec.name] for spec in self.get_state_specs())
        assert isinstance(nulls, CountState)
        if len(nulls.counts):
            value_counts = value_counts - nulls.counts
        values = AGGREGATE_FUNCTIONS[self.function].finalize(state, value_counts, self.parameter)
        return remove_rank_prefixes(values) if self.value_form == "category" else values


def collect_state_specs(measures: Iterable[CubeMeasure]) -> list[StateSpec]:
    """Return the distinct state specs of `measures`, in order."""
    return list(dict.fromkeys(spec for measure in measures for spec in measure.get_state_specs()))


def create_label_converter(table: Table, column: str) -> ColumnConverter:
    """Create a function that returns a column as stored, or lowercased under `ignore_case`."""
    if table.options.ignore_case and table.get_type(column) == pa.string():
        return lambda rows: normalize_labels(
            rows.batch[column], None, ignore_case=True, retain_blank=True
        )
    return lambda rows: rows.batch[column]
