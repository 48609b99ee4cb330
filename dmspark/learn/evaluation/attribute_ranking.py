"""rank_attributes: the strength of each column's association with a target."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.columns.strings import to_string_array
from dmspark.engine import ExecutionOptions
from dmspark.errors import InputError
from dmspark.learn.data.attributes import compute_item_offsets
from dmspark.learn.data.binned_blocks import compute_histogram
from dmspark.learn.data.filtered_result import FilteredResult, InputFilterSettings, get_filters
from dmspark.learn.data.training_data import open_training_data
from dmspark.learn.options import BinningOptions, FeatureOptions
from dmspark.options import declare_option, expand_option_groups
from dmspark.results.schema import stored_field
from dmspark.sources.options import ReadOptions
from dmspark_kernels.arrays import Counts


@dataclass(frozen=True)
class RelevanceOptions:
    binning: BinningOptions = field(default_factory=BinningOptions)
    target: str | None = declare_option("The class column.")
    sort_by: Literal["gain", "gain_ratio", "chi_square"] = declare_option(
        "The measure to rank by.", "gain"
    )


@dataclass(frozen=True, kw_only=True)
class AttributeRankingSettings(InputFilterSettings):
    target: str = stored_field("target")
    sort_by: str = stored_field("sort_by")


class AttributeRanking(FilteredResult[AttributeRankingSettings]):
    """One row per column: `attribute`, `gain` in bits, `gain_ratio`, `chi_square` and `degrees`.

    Example:
        >>> ranking = dm.rank_attributes({"x": list("aabb"), "y": list("ppqq")}, target="y")
        >>> ranking.to_arrow()["gain"].to_pylist()
        [1.0]
    """

    name = "attributes"

    def get_sort_keys(self) -> list[tuple[str, str]]:
        return [(self.settings.sort_by, "descending")]


@expand_option_groups(RelevanceOptions, FeatureOptions, ReadOptions, ExecutionOptions)
def rank_attributes(
    data: Any,
    options: RelevanceOptions,
    feature_options: FeatureOptions,
    read_options: ReadOptions,
    execution_options: ExecutionOptions,
) -> AttributeRanking:
    """Rank columns by their information gain, or chi-square, with respect to a target.

    Numeric columns are binned first, and a missing value counts as a category.

    Args:
        data: A file, directory, glob or URI, or a pandas, Polars, Arrow or Spark table.

    Returns:
        The measures of each column, strongest first.

    Example:
        >>> table = {"noise": list("abab"), "signal": list("aabb"), "y": list("ppqq")}
        >>> dm.rank_attributes(table, target="y").head(2)["attribute"].to_pylist()
        ['signal', 'noise']
    """
    if options.target is None:
        raise InputError("target is required: pass the name of the class column")
    with open_training_data(
        data, feature_options, read_options, execution_options, options.target
    ) as training_data:
        bin_count = options.binning.choose_bin_count(training_data.row_count)
        attributes = training_data.fit_attributes(bin_count)
        histogram = compute_histogram(training_data, attributes)
    contingency_tables = np.split(histogram, compute_item_offsets(attributes)[1:-1])
    rows = [_compute_association(counts[counts.any(axis=1)]) for counts in contingency_tables]
    columns = {name: to_arrow(np.array([row[name] for row in rows])) for name in rows[0]}
    table = pa.table({"attribute": to_string_array(training_data.feature_names), **columns})
    settings = AttributeRankingSettings(
        target=training_data.fit_target().name,
        sort_by=options.sort_by,
        filters=get_filters(training_data.table),
    )
    return AttributeRanking(table, training_data.stats, settings)


def _compute_entropy(counts: Counts) -> float:
    fractions = counts[counts > 0] / counts.sum()
    return float(-fractions @ np.log2(fractions))


def _compute_association(counts: Counts) -> dict[str, float]:
    """Compute the measures of a contingency table by value and class that has no zero margin."""
    value_counts, class_counts = counts.sum(axis=1), counts.sum(axis=0)
    value_entropy = _compute_entropy(value_counts)
    gain = max(0.0, value_entropy + _compute_entropy(class_counts) - _compute_entropy(counts))
    expected = np.outer(value_counts / value_counts.sum(), class_counts)
    return {
        "gain": gain,
        "gain_ratio": gain / (value_entropy or np.inf),
        "chi_square": ((counts - expected) ** 2 / expected).sum(),
        "degrees": (len(value_counts) - 1) * (len(class_counts) - 1),
    }
