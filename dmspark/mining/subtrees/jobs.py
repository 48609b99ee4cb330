"""The job `mine_subtrees`."""

from typing import Any

from dmspark.engine import ExecutionOptions
from dmspark.engine.output.options import OutputOptions
from dmspark.mining.core.options import PatternOptions, PlanOptions
from dmspark.mining.core.settings import record_read_options
from dmspark.mining.core.source import DisplayNameReader, RecordSource
from dmspark.mining.pipeline import mine_patterns
from dmspark.mining.subtrees.family import SubtreeFamily
from dmspark.mining.subtrees.reader import TreeReader
from dmspark.mining.subtrees.result import Subtrees, SubtreeSettings
from dmspark.options import expand_option_groups
from dmspark.sources.options import ReadOptions
from dmspark.sources.trees import TreeOptions


@expand_option_groups(
    PatternOptions,
    SubtreeFamily,
    ReadOptions,
    TreeOptions,
    PlanOptions,
    OutputOptions,
    ExecutionOptions,
)
def mine_subtrees(
    data: Any,
    options: PatternOptions,
    family: SubtreeFamily,
    read_options: ReadOptions,
    tree_options: TreeOptions,
    plan_options: PlanOptions,
    output_options: OutputOptions,
    execution: ExecutionOptions,
) -> Subtrees:
    """Mine the rooted, ordered subtrees that many trees contain.

    At least one of `min_support`, `min_count` and `top` is required.

    Args:
        data: A file, directory, glob or URI; a pandas, Polars, Arrow or Spark table; or a list of
            trees, as text such as "A(B(C), D)" or as dicts.

    Returns:
        The frequent subtrees.

    Example:
        >>> subtrees = dm.mine_subtrees(["A(B(C), D)", "A(C, D)"], min_count=2, kind="maximal")
        >>> subtrees.to_arrow().select(["labels", "depths"]).to_pylist()
        [{'labels': ['A', 'C', 'D'], 'depths': [0, 1, 1]}]
    """
    name_reader = DisplayNameReader.from_options(read_options, tree_options)
    source = RecordSource(data, TreeReader(read_options, tree_options), execution, name_reader)
    options = read_options.normalize_label_case(options, "exclude")
    with output_options.select_execution(execution).create_engine(data) as engine:
        writer = output_options.open_writer(engine, data)
        open_source = source._replace(execution=engine)
        output = mine_patterns(family, open_source, options, plan_options, writer)
    settings = SubtreeSettings.from_base(
        output.settings,
        saved_read_options=record_read_options(output.stats, data, read_options, tree_options),
        induced=family.induced,
    )
    return Subtrees(output.table, output.stats, settings, source).commit_output()
