"""The pivot table result, and its heat map."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dmspark.columns.arrays import combine_chunks
from dmspark.olap.explore.cell_table import to_display_value
from dmspark.olap.explore.member_order import ALL_LABEL
from dmspark.report.terminal import DisplayColumns, format_value
from dmspark.results.result import Result
from dmspark.results.schema import StoredRecord, stored_field
from dmspark.sources.values.number_formats import to_floats
from dmspark.sources.values.numbers import is_numeric_type
lazy from dmspark.report import figures, markup

#: The numbers of rows and columns, without the totals, in an HTML report and in a figure.
MAX_REPORT_SHAPE = (500, 60)
MAX_FIGURE_SHAPE = (30, 20)


@dataclass(frozen=True, kw_only=True)
class PivotSettings(StoredRecord):
    """The settings of a pivot table."""

    row_dimensions: list[str] = stored_field("rows")
    column_dimensions: list[str] = stored_field("columns")
    measure_name: str = stored_field("measure")
    is_truncated: bool = stored_field("cut", default=False)
    filters: list[str] = stored_field("filters", default_factory=list)


class HeatMap(NamedTuple):
    """The displayed part of a pivot table."""

    labels: pa.Table
    values: pa.Table
    #: From 0 to 1, in the shape of `values`; NaN for totals, nulls and non-numeric values.
    intensities: NDArray[np.float64]


class Pivot(Result[PivotSettings]):
    """One measure by row and column members. The totals, labelled ALL, come last.

    Example:
        >>> facts = {"city": ["Oslo", "Oslo", "Rome"], "year": [2025, 2026, 2026]}
        >>> cube = dm.build_cube(facts, dimensions=["city", "year"])
        >>> cube.pivot("city", "year").to_arrow().column_names
        ['city', '2025', '2026', 'ALL']
    """

    name = "pivot rows"

    def format_headline(self) -> str:
        axes = map(", ".join, (self.settings.row_dimensions, self.settings.column_dimensions))
        return f"{self.settings.measure_name} by {' and '.join(filter(None, axes)) or ALL_LABEL}"

    def describe_filters(self) -> list[str]:
        return self.settings.filters

    def get_key_column_count(self) -> int:
        return len(self.settings.row_dimensions)

    def to_display_columns(self, rows: pa.Table) -> DisplayColumns:
        return {
            name: list(map(to_display_value, values)) for name, values in rows.to_pydict().items()
        }

    def build_report_sections(self) -> list[markup.Html]:
        element = markup.render_element
        labels, values, intensities = self._build_heat_map(MAX_REPORT_SHAPE)
        headers = [element("th", name) for name in labels.column_names]
        headers += [element("th", name, class_="number") for name in values.column_names]
        label_columns = labels.to_pydict().values()
        value_columns = self.to_display_columns(values).values()
        rows = [
            element(
                "tr",
                *(element("th", column[index]) for column in label_columns),
                *map(
                    _render_cell,
                    (column[index] for column in value_columns),
                    row_intensities,
                    strict=True,
                ),
            )
            for index, row_intensities in enumerate(intensities)
        ]
        full_shape = len(self), self._table.num_columns - self.get_key_column_count()
        suffix = ", truncated" if self.settings.is_truncated or values.shape != full_shape else ""
        caption = element("p", f"{self.format_heading()}{suffix}.", class_="caption")
        grid = element("table", element("thead", element("tr", *headers)), element("tbody", *rows))
        return [element("section", caption, grid, style="overflow-x: auto; margin-bottom: 2rem")]

    def build_figures(self) -> dict[str, Any]:
        labels, values, intensities = self._build_heat_map(MAX_FIGURE_SHAPE)
        if not np.isfinite(intensities).any():
            return {}
        row_count, column_count = intensities.shape
        text_columns = [
            list(map(format_value, column)) for column in self.to_display_columns(values).values()
        ]
        column_inches = max(
            0.75, 0.075 * max(len(text) for texts in text_columns for text in texts)
        )
        axes = figures.create_axes(3 + column_inches * column_count, 1.5 + 0.3 * row_count)
        axes.imshow(intensities, cmap="Blues", vmin=-0.1, vmax=1.7, aspect="auto")
        row_labels = list(map(" / ".join, zip(*labels.to_pydict().values(), strict=True)))
        axes.set_yticks(
            range(row_count), map(figures.format_figure_label, row_labels or [ALL_LABEL])
        )
        column_labels = map(figures.format_figure_label, values.column_names)
        axes.set_xticks(range(column_count), column_labels, rotation=40, ha="right")
        for x, texts in enumerate(text_columns):
            for y, text in enumerate(texts):
                axes.text(x, y, text, ha="center", va="center", size=8)
        return {self.format_heading(): axes.figure}

    def _build_heat_map(self, max_shape: tuple[int, int]) -> HeatMap:
        """Select the first rows and columns, and the last of each."""
        max_rows, max_columns = max_shape
        key_count, table = self.get_key_column_count(), self._table
        if len(table) > max_rows + 1:
            table = pa.concat_tables([table[:max_rows], table[-1:]])
        indices = range(key_count, table.num_columns)
        labels = table.select(range(key_count))
        values = table.select(list(dict.fromkeys([*indices[:max_columns], *indices[-1:]])))
        intensities = np.full(values.shape, np.nan)
        if values.num_columns and is_numeric_type(values[0].type):
            intensities = np.column_stack(
                [to_floats(combine_chunks(column)) for column in values.columns]
            )
            if key_count and labels[0][-1].as_py() == ALL_LABEL:
                intensities[-1] = np.nan
            if self.settings.column_dimensions and values.column_names[-1].endswith(ALL_LABEL):
                intensities[:, -1] = np.nan
        if (finite := intensities[np.isfinite(intensities)]).size:
            intensities = (intensities - finite.min()) / (np.ptp(finite) or 1)
        return HeatMap(labels, values, intensities)


def _render_cell(value: Any, intensity: float) -> markup.Html:
    style = None
    if np.isfinite(intensity):
        style = f"background: {figures.ACCENT_COLOR}{round(12 + 140 * intensity):02x}"
    return markup.render_element("td", format_value(value), class_="number", style=style)
