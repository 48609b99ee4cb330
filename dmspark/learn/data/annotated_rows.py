"""Input rows as a result, with the columns that a job computed for them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.dictionary import dictionary_decode
from dmspark.engine.output.tables import LazyTable
from dmspark.learn.data.filtered_result import FilteredResult, InputFilterSettings
from dmspark.results.deferred import DeferrableResult
from dmspark.results.result import take_rows
from dmspark.results.schema import stored_field
from dmspark.results.stats import Stats
from dmspark.sources.rows import RowBatch


@dataclass(frozen=True, kw_only=True)
class AnnotatedRowsSettings(InputFilterSettings):
    headline: str | None = stored_field("headline", default=None, omit_default=True)


class AnnotatedRows(FilteredResult[AnnotatedRowsSettings], DeferrableResult[AnnotatedRowsSettings]):
    """The input's columns, followed by those that a job added.

    Attributes:
        model: The model that computed the added columns. It is None for a similarity search, and
            for rows that were loaded from a file.

    Example:
        >>> rows = dm.find_similar({"height": [160, 170, 180]}, target={"height": 168}, k=1)
        >>> rows.to_arrow().to_pylist()
        [{'height': 170, 'distance': 2.0}]
    """

    name = "rows"

    def __init__(
        self,
        table: pa.Table | LazyTable,
        stats: Stats,
        settings: AnnotatedRowsSettings,
        model: Any = None,
    ) -> None:
        super().__init__(table, stats, settings)
        self.model: Any = model

    def format_headline(self) -> str:
        return self.settings.headline or f"{len(self):,} rows with predictions"


def build_annotated_table(
    parts: Sequence[tuple[RowBatch, Mapping[str, pa.Array]]], stats: Stats
) -> pa.Table:
    """Concatenate batches and their added columns in input order."""
    first_rows, first_added_columns = parts[0]
    names = name_columns(first_rows.batch.schema.names, first_added_columns, stats)
    ordered_parts = sorted(parts, key=lambda part: part[0].positions[:1].sum())
    table = pa.Table.from_batches(annotate_rows(*part, names) for part in ordered_parts)
    positions = np.concatenate([rows.positions for rows, _ in ordered_parts])
    is_sorted = (positions[1:] >= positions[:-1]).all()
    return table if is_sorted else take_rows(table, np.argsort(positions))


def name_columns(input_names: Sequence[str], added_names: Iterable[str], stats: Stats) -> list[str]:
    """Return the input's names followed by the added ones, renaming a name that is taken."""
    names, used_names = list(input_names), set(input_names)
    for name in added_names:
        unique_name = name
        while unique_name in used_names:
            unique_name = f"new_{unique_name}"
        if unique_name != name:
            stats.add_note(f"the input has a column {name}, so the new column is {unique_name}")
        names.append(unique_name)
        used_names.add(unique_name)
    return names


def annotate_rows(
    rows: RowBatch, added_columns: Mapping[str, pa.Array], names: list[str]
) -> pa.RecordBatch:
    """Return the columns of `rows` followed by `added_columns`, under `names`."""
    columns = [*map(dictionary_decode, rows.batch.columns), *added_columns.values()]
    return pa.record_batch(columns, names)
