"""The base class of results whose rows are rules."""

from typing import Any

from dmspark.results.result import MAX_REPORT_ROWS, Result
from dmspark.rules.measures import MEASURES
from dmspark.rules.settings import RuleSettings
lazy from dmspark.report.rule_plots import plot_rule_graph, plot_rule_scatter

MAX_GRAPH_RULES = 15


class Rules[Settings: RuleSettings = Any](Result[Settings]):
    """Rules of any pattern family.

    The columns are `antecedent`, `consequent`, `count`, `support`, `confidence`, `lift`, and any
    further measures. With `label`, `antecedent_codes` and `consequent_codes` follow their sides.
    """

    name = "rules"
    unprinted_columns = ("antecedent_codes", "consequent_codes")

    def describe_filters(self) -> list[str]:
        return self.settings.describe_filters()

    def build_figures(self) -> dict[str, Any]:
        top_rules = self.head(MAX_REPORT_ROWS)
        measures = (top_rules[name].to_pylist() for name in ("support", "confidence", "lift"))
        graphed = self.to_display_columns(top_rules.slice(0, MAX_GRAPH_RULES))
        antecedents, consequents = [
            [list(map(str, side)) if isinstance(side, list) else [side] for side in graphed[column]]
            for column in ("antecedent", "consequent")
        ]
        ranking = f"of {len(self):,} rules by {self.settings.sort_by}"
        scatter_caption = f"Support against confidence for the top {len(top_rules):,} {ranking}."
        graph_caption = (
            f"The top {len(antecedents)} {ranking}. Each point joins a rule's two sides."
        )
        return {
            scatter_caption: plot_rule_scatter(*measures),
            graph_caption: plot_rule_graph(antecedents, consequents, graphed["lift"]),
        }

    def get_sort_keys(self) -> list[tuple[str, str]]:
        return self.get_sort_keys_for_measure(self.settings.sort_by)

    @staticmethod
    def get_sort_keys_for_measure(measure: str) -> list[tuple[str, str]]:
        """Return the keys that sort rules by `measure`, then by confidence, count and lift."""
        return [
            (name, "ascending" if MEASURES[name].lower_is_better else "descending")
            for name in dict.fromkeys([measure, "confidence", "count", "lift"])
        ]
