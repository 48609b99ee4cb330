"""The decision tree model, and its rules."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import combine_chunks, to_arrow, to_numpy
from dmspark.columns.lookup import find_indices
from dmspark.columns.strings import to_string_array
from dmspark.learn.data.attributes import Attribute, to_bins
from dmspark.learn.data.filtered_result import FilteredResult, InputFilterSettings
from dmspark.learn.models.base import Classifier, format_rule_columns
from dmspark.learn.models.matrices import lists_to_matrix, normalize_rows
from dmspark.learn.models.settings import ClassifierSettings
from dmspark.learn.models.tree import node_table
from dmspark.learn.models.tree.traversal import find_leaves
from dmspark.report.terminal import escape_control_characters
from dmspark.results.schema import stored_field
from dmspark_kernels.arrays import Counts
from dmspark_kernels.learn.rows import FloatArray, TreeArrays
lazy from dmspark.learn.models.tree.drawing import draw_tree

MAX_REPR_NODES = 40


@dataclass(frozen=True, kw_only=True)
class DecisionTreeSettings(ClassifierSettings):
    #: The number of pseudo-rows, distributed as in its parent, that a node's probabilities include.
    shrinkage: float = stored_field("shrinkage", default=0.0)


@dataclass(frozen=True, kw_only=True)
class TreeRulesSettings(InputFilterSettings):
    target: str | None = stored_field("target")


class TreeRules(FilteredResult[TreeRulesSettings]):
    """One rule per leaf: `antecedent`, `prediction`, `count`, `coverage` and `accuracy`.

    Example:
        >>> tree = dm.train({"x": [1, 2, 8], "y": list("ppq")}, target="y")
        >>> tree.rules().head(2)["count"].to_pylist()
        [2, 1]
    """

    name = "tree rules"

    def get_sort_keys(self) -> list[tuple[str, str]]:
        return [("count", "descending")]

    def to_display_columns(self, rows: pa.Table) -> dict[str, list[Any]]:
        return format_rule_columns(rows.to_pydict())


class DecisionTree(Classifier[DecisionTreeSettings]):
    """One row per node, in preorder. `print` shows the entire tree, and `plot` draws its top.

    Example:
        >>> tree = dm.train({"x": [1, 2, 8, 9], "y": list("ppqq")}, target="y")
        >>> tree.leaves, tree.depth
        (2, 1)
    """

    name = "decision tree"

    @cached_property
    def counts(self) -> Counts:
        """The training row counts by node and class."""
        return lists_to_matrix(self._table["counts"])

    @property
    def leaves(self) -> int:
        """The number of leaves."""
        return int(node_table.get_leaf_mask(self._table).sum())

    @property
    def depth(self) -> int:
        """The number of tests above the deepest leaf."""
        return int(to_numpy(self._table["depth"]).max())

    def rules(self) -> TreeRules:
        """Convert the tree to if-then rules.

        Returns:
            One rule per leaf, with its coverage and accuracy on the training rows.

        Example:
            >>> tree = dm.train({"x": [1, 2, 8, 9], "y": list("ppqq")}, target="y")
            >>> tree.rules().to_arrow()["antecedent"].to_pylist()
            [['x <= 5'], ['x > 5']]
        """
        leaves = self._select_leaves()
        row_counts, correct_counts = self._count_outcomes(leaves)
        conditions = node_table.iterate_leaf_conditions(self._table, self._attributes_by_name)
        columns = {
            "antecedent": node_table.format_condition_lists(conditions),
            "prediction": leaves["prediction"],
            "count": to_arrow(row_counts),
            "coverage": to_arrow(row_counts / row_counts.sum()),
            "accuracy": to_arrow(correct_counts / row_counts),
        }
        settings = TreeRulesSettings(target=self.settings.target, filters=self.settings.filters)
        return TreeRules(pa.table(columns), self.stats, settings)

    def pessimistic_error(self, leaf_penalty: float = 0.5) -> float:
        """Return the training error rate, with `leaf_penalty` errors added for each leaf."""
        row_counts, correct_counts = self._count_outcomes(self._select_leaves())
        return float(1 + (leaf_penalty * len(row_counts) - correct_counts.sum()) / row_counts.sum())

    def compute_scores(self, batch: pa.RecordBatch) -> FloatArray:
        tree, probabilities = self._compiled_tree
        return probabilities[find_leaves(tree, to_bins(self.attributes, batch))]

    def describe_model(self) -> str:
        return f"A tree of {self.leaves:,} leaves and depth {self.depth}"

    def to_display_columns(self, rows: pa.Table) -> dict[str, list[Any]]:
        row_counts, correct_counts = self._count_outcomes(rows)
        nodes = rows.to_pylist()
        return {
            "test": ["│ " * (node["depth"] - 1) + self._format_test(node) for node in nodes],
            "prediction": rows["prediction"].to_pylist(),
            "rows": row_counts.tolist(),
            "errors": (row_counts - correct_counts).tolist(),
        }

    def build_figures(self) -> dict[str, Any]:
        figure = draw_tree(self._table, self.counts.sum(axis=1), self._format_test)
        return {"The top levels of the tree": figure}

    def __str__(self) -> str:
        return self._format_nodes(None)

    def __repr__(self) -> str:
        return self._format_nodes(MAX_REPR_NODES)

    @cached_property
    def _attributes_by_name(self) -> dict[str, Attribute]:
        return {attribute.name: attribute for attribute in self.attributes}

    @cached_property
    def _compiled_tree(self) -> tuple[TreeArrays, FloatArray]:
        tree, node_rows = node_table.compile_node_table(self._table, self.attributes)
        return tree, estimate_probabilities(self._table, self.settings.shrinkage)[node_rows]

    def _select_leaves(self) -> pa.Table:
        return self._table.filter(to_arrow(node_table.get_leaf_mask(self._table)))

    def _count_outcomes(self, nodes: pa.Table) -> tuple[Counts, Counts]:
        """Return the training rows of each of `nodes`, and those that it classifies correctly."""
        counts = lists_to_matrix(nodes["counts"]) if len(nodes) else self.counts[:0]
        labels = find_indices(combine_chunks(nodes["prediction"]), to_string_array(self.classes))
        return counts.sum(axis=1), counts[np.arange(len(counts)), labels]

    def _format_test(self, node: dict[str, Any]) -> str:
        if not node["depth"]:
            return "all rows"
        return str(node_table.build_condition(node, self._attributes_by_name))

    def _format_nodes(self, max_nodes: int | None) -> str:
        nodes = zip(*self.to_display_columns(self._table[:max_nodes]).values(), strict=True)
        lines = [
            f"{test}: {prediction} ({row_count:,} rows, {error_count:,} wrong)" if is_leaf else test
            for (test, prediction, row_count, error_count), is_leaf in zip(
                nodes, node_table.get_leaf_mask(self._table), strict=False
            )
        ]
        omitted_count = len(self) - len(lines)
        lines = [self.format_heading(), *(lines[1:] or lines)]
        if omitted_count:
            lines.append(f"… and {omitted_count:,} more nodes")
        return "\n".join(map(escape_control_characters, lines))


def estimate_probabilities(table: pa.Table, shrinkage: float) -> FloatArray:
    """Return the class probabilities of each row of a node table, shrunk toward its parent's.

    Shrinkage orders leaves whose training rows all have one class by their size and context.
    """
    counts = lists_to_matrix(table["counts"])
    probabilities = normalize_rows(counts)
    if shrinkage and len(table) > 1:
        depths, parent_rows = to_numpy(table["depth"]), to_numpy(table["parent"])
        level_ends = np.cumsum(np.bincount(depths))
        for rows in np.split(np.argsort(depths), level_ends[:-1])[1:]:
            priors = probabilities[parent_rows[rows]]
            probabilities[rows] = normalize_rows(counts[rows] + shrinkage * priors)
    return probabilities
