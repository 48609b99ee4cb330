"""dense_regions: generalised association rules, from a tree against a reference sample."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.engine import ExecutionOptions
from dmspark.learn.data.attributes import Attribute, AttributeCondition
from dmspark.learn.data.filtered_result import FilteredResult, InputFilterSettings, get_filters
from dmspark.learn.data.training_data import open_training_data
from dmspark.learn.models.matrices import lists_to_matrix
from dmspark.learn.models.tree import node_table
from dmspark.learn.options import FeatureOptions
from dmspark.learn.similarity.reference_tree import DATA, DenseRegionOptions, grow_reference_tree
from dmspark.options import expand_option_groups, parse_fraction
from dmspark.results.schema import stored_field
from dmspark.sources.options import ReadOptions
from dmspark_kernels.learn.rows import FloatArray


@dataclass(frozen=True, kw_only=True)
class DenseRegionSettings(InputFilterSettings):
    reference: str = stored_field("reference")


class DenseRegions(FilteredResult[DenseRegionSettings]):
    """Columns: `conditions`, `count`, `support`, the reference's `expected` support, and `lift`.

    Example:
        >>> regions = dm.dense_regions({"a": list("xy" * 50), "b": list("uv" * 50)})
        >>> regions.to_arrow()["lift"].to_pylist()
        [2.0, 2.0]
    """

    name = "dense regions"

    def get_sort_keys(self) -> list[tuple[str, str]]:
        return [("lift", "descending")]

    def to_display_columns(self, rows: pa.Table) -> dict[str, list[Any]]:
        columns = rows.to_pydict()
        return columns | {"conditions": list(map(" and ".join, columns["conditions"]))}


@expand_option_groups(DenseRegionOptions, FeatureOptions, ReadOptions, ExecutionOptions)
def dense_regions(
    data: Any,
    options: DenseRegionOptions,
    feature_options: FeatureOptions,
    read_options: ReadOptions,
    execution_options: ExecutionOptions,
) -> DenseRegions:
    """Find combinations of ranges and categories that contain more rows than expected by chance.

    Args:
        data: A file, directory, glob or URI, or a pandas, Polars, Arrow or Spark table.

    Returns:
        Disjoint regions, by descending lift.

    Example:
        >>> regions = dm.dense_regions({"a": list("xy" * 50), "b": list("uv" * 50)})
        >>> sorted(regions.to_arrow()["conditions"].to_pylist())
        [['a = x', 'b = u'], ['a = y', 'b = v']]
    """
    with open_training_data(
        data, feature_options, read_options, execution_options
    ) as training_data:
        row_count = training_data.row_count
        attributes = training_data.fit_attributes(options.binning.choose_bin_count(row_count))
        tree, distributions = grow_reference_tree(training_data, attributes, options)
    attributes_by_name = {attribute.name: attribute for attribute in attributes}
    distributions_by_name = dict(zip(attributes_by_name, distributions, strict=True))
    regions = list(node_table.iterate_leaf_conditions(tree, attributes_by_name))
    counts = lists_to_matrix(tree["counts"])[node_table.get_leaf_mask(tree), DATA]
    expected = np.ones(len(regions))
    for index, region in enumerate(regions):
        for condition in region:
            expected[index] *= _compute_probability(
                condition, attributes_by_name[condition.name], distributions_by_name[condition.name]
            )
    lifts = counts / row_count / expected
    min_count = math.ceil(parse_fraction("min_support", options.min_support) * row_count)
    table = pa.table(
        {
            "conditions": node_table.format_condition_lists(regions),
            "count": to_arrow(counts),
            "support": to_arrow(counts / row_count),
            "expected": to_arrow(expected),
            "lift": to_arrow(lifts),
        }
    ).filter(to_arrow((counts >= min_count) & (lifts >= options.min_lift)))
    if not len(table):
        training_data.stats.add_note("no region is dense enough; lower min_lift or min_support")
    filters = get_filters(training_data.table)
    settings = DenseRegionSettings(reference=options.reference, filters=filters)
    return DenseRegions(table, training_data.stats, settings)


def _compute_probability(
    condition: AttributeCondition, attribute: Attribute, distribution: FloatArray
) -> float:
    """Return the exact probability of a condition under the reference distribution of its bins."""
    if attribute.categories is None:
        edges = attribute.bin_edges
        is_inside = (edges[:-1] >= condition.above) & (edges[1:] <= condition.up_to)
    else:
        is_inside = np.isin(attribute.categories, condition.values or [])
    return float(distribution @ np.append(condition.includes_missing, is_inside))
