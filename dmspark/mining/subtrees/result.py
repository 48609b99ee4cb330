"""The result of `mine_subtrees`."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dmspark.engine import ExecutionOptions
from dmspark.engine.output.options import OutputOptions
from dmspark.mining.apply.match import Matches, MatchOptions
from dmspark.mining.core.settings import PatternSettings
from dmspark.mining.result import PatternResult
from dmspark.mining.subtrees.family import SubtreeFamily
from dmspark.mining.subtrees.reader import TreeReader
from dmspark.options import forward_option_groups
from dmspark.results.schema import stored_field
from dmspark.sources.options import ReadOptions
from dmspark.sources.trees import TreeOptions
from dmspark.sources.trees.brackets import format_tree
lazy from dmspark.report.pattern_plots import plot_trees


@dataclass(frozen=True, kw_only=True)
class SubtreeSettings(PatternSettings):
    """The stored settings of `Subtrees`."""

    induced: bool = stored_field("induced")


class Subtrees(PatternResult[SubtreeSettings]):
    """Frequent subtrees.

    The columns are `labels` and `depths` (the nodes in preorder, with the root at depth 0), `count`
    and `support`. With `label`, `labels` contains the names and `label_codes` the codes.

    Example:
        >>> dm.mine_subtrees(["A(B)"], min_count=1, min_length=2).to_arrow().to_pylist()
        [{'labels': ['A', 'B'], 'depths': [0, 1], 'count': 1, 'support': 1.0}]
    """

    name = "subtrees"
    record_options_type = TreeOptions
    unprinted_columns = (SubtreeFamily.code_column,)

    @forward_option_groups(MatchOptions, ReadOptions, TreeOptions, OutputOptions, ExecutionOptions)
    def match(self, data: Any, **options: Any) -> Matches:
        """Count these subtrees in other trees, as embedded or induced as in the mining job.

        Args:
            data: The trees. They are read as the mined input was, except as `options` specify.

        Returns:
            The new counts or, with `records=True`, one row per tree and subtree.

        Example:
            >>> subtrees = dm.mine_subtrees(["A(B)"], min_count=1, min_length=2)
            >>> subtrees.match(["A(C(B))", "B(A)"]).to_arrow()["count"].to_pylist()
            [1]
        """
        return self._match_data(data, options)

    def create_matcher(
        self, read_options: ReadOptions, record_options: TreeOptions
    ) -> tuple[SubtreeFamily, TreeReader]:
        reader = TreeReader(read_options, record_options, True, self.settings.display_names)
        return SubtreeFamily(self.settings.induced), reader

    def to_display_columns(self, rows: pa.Table) -> dict[str, list[Any]]:
        columns = rows.to_pydict()
        subtrees = map(format_tree, columns.pop("labels"), columns.pop("depths"), strict=True)
        return {"subtree": list(subtrees), **columns}

    def build_figures(self) -> dict[str, Any]:
        rows = self._select_plotted_rows("labels")
        caption = "Frequent subtrees, those of several labels first, with their counts."
        return {caption: plot_trees(rows["labels"], rows["depths"], rows["count"])}
