"""Applying a result, or the file that stores it, to other data."""

import os
from typing import Any

from dmspark.engine import ExecutionOptions
from dmspark.engine.output.options import OutputOptions
from dmspark.errors import InputError
from dmspark.input_files import register_input_files, track_input_files
from dmspark.loading import load
from dmspark.mining.apply.match import Matches, MatchOptions
from dmspark.mining.itemsets.recommend import Recommendations, RecommendOptions
from dmspark.options import forward_option_groups
from dmspark.results.output import PathOrUri
from dmspark.results.result import Result
from dmspark.sources.baskets import BasketOptions
from dmspark.sources.graphs import GraphOptions
from dmspark.sources.options import ReadOptions
from dmspark.sources.sequences import SequenceOptions
from dmspark.sources.trees import TreeOptions


@forward_option_groups(
    RecommendOptions, ReadOptions, BasketOptions, OutputOptions, ExecutionOptions
)
def recommend(rules: Result | PathOrUri, data: Any, **options: Any) -> Recommendations:
    """Recommend items that each basket does not contain, each with the rule that predicts it.

    Args:
        rules: Association rules, or the Parquet file that stores them.
        data: The baskets. They are read with the options of the mining job, unless overridden.

    Returns:
        One row for each basket and recommended item.

    Example:
        >>> rules = dm.mine_rules([["tea", "milk"], ["tea", "milk"], ["jam"]], min_count=2)
        >>> dm.recommend(rules, [["tea"]]).to_arrow()["item"].to_pylist()
        ['milk']
    """
    return _call_method(rules, "recommend", "association rules", data, options)


@forward_option_groups(
    MatchOptions,
    ReadOptions,
    GraphOptions,
    TreeOptions,
    SequenceOptions,
    BasketOptions,
    OutputOptions,
    ExecutionOptions,
)
def match(patterns: Result | PathOrUri, data: Any, **options: Any) -> Matches:
    """Count patterns of any family in other data, or list the records that contain them.

    Args:
        patterns: Mined patterns, or the Parquet file that stores them. Of the options for
            baskets, sequences, trees and graphs, only those of their family apply.
        data: The records. They are read with the options of the mining job, unless overridden.

    Returns:
        One row for each pattern, or with `records=True` for each record and matching pattern.

    Example:
        >>> itemsets = dm.mine_itemsets([["tea", "milk"], ["tea"]], min_count=2)
        >>> dm.match(itemsets, [["tea"], ["jam"]]).to_arrow()["count"].to_pylist()
        [1]
    """
    return _call_method(
        patterns, "match", "itemsets, sequences, subtrees or subgraphs", data, options
    )


def _call_method(
    source: Result | PathOrUri, name: str, expected_type: str, data: Any, options: dict[str, Any]
) -> Any:
    with track_input_files():
        if not isinstance(source, Result):
            register_input_files([os.fspath(source)])
            source = load(source)
        if not hasattr(source, name):
            raise InputError(f"{name} needs {expected_type}, and was given {source.name}")
        return getattr(source, name)(data, **options)
