"""The result of `summarize`."""

from dataclasses import dataclass

import pyarrow as pa

from dmspark.olap.explore.cell_table import to_category_sort_column
from dmspark.olap.explore.member_order import format_member
from dmspark.report.terminal import DisplayColumns, escape_control_characters
from dmspark.results.result import Result
from dmspark.results.schema import StoredRecord, stored_field
lazy from dmspark.report import markup


@dataclass(frozen=True, kw_only=True)
class SummarySettings(StoredRecord):
    """The settings of a summary."""

    attributes: list[str] = stored_field("attributes")
    where: list[str] = stored_field("where")
    contrast: list[str] = stored_field("contrast")
    rule: str = stored_field("rule", default="")
    #: The name of the level that each attribute was generalized to.
    level_names: dict[str, str] = stored_field("levels", default_factory=dict)


class Summary(Result[SummarySettings]):
    """The generalized relation of the target class. Column `share` is a row's t-weight.

    Example:
        >>> dm.summarize({"size": ["S", "S", "S", "L"]}).head(1).to_pylist()
        [{'size': 'S', 'count': 3, 'share': 0.75}]
    """

    name = "generalised rows"

    @property
    def rule(self) -> str:
        """The relation as a rule, with one line per disjunct.

        Example:
            >>> print(dm.summarize({"size": ["S", "S", "S", "L"]}).rule)
            In every row,
              size is S (75%)
              or size is L (25%).
        """
        return self.settings.rule

    def __repr__(self) -> str:
        rule_lines = map(escape_control_characters, self.rule.split("\n"))
        return "\n".join([super().__repr__(), *rule_lines])

    def _repr_html_(self) -> str:
        return super()._repr_html_() + self._render_rule()

    def format_headline(self) -> str:
        return f"{len(self):,} {self.name} from {self.stats.rows:,} rows"

    def describe_filters(self) -> list[str]:
        return self.settings.where

    def get_key_column_count(self) -> int:
        return len(self.settings.attributes)

    def to_display_columns(self, rows: pa.Table) -> DisplayColumns:
        columns = rows.to_pydict()
        for name in self.settings.attributes:
            columns[name] = list(map(format_member, columns[name]))
        return {self.settings.level_names.get(name, name): columns[name] for name in columns}

    def get_sort_keys(self) -> list[tuple[str, str]]:
        return [
            ("count", "descending"),
            *((name, "ascending") for name in self.settings.attributes),
        ]

    def get_sort_column(self, name: str) -> pa.Array:
        return to_category_sort_column(super().get_sort_column(name), None)

    def build_report_sections(self) -> list[markup.Html]:
        return [self._render_rule(), *super().build_report_sections()]

    def _render_rule(self) -> markup.Html:
        lines = (markup.render_element("div", line) for line in self.rule.split("\n"))
        return markup.render_element("blockquote", *lines)
