"""The job `mine_subgraphs`."""

from typing import Any

from dmspark.engine import ExecutionOptions
from dmspark.engine.output.options import OutputOptions
from dmspark.mining.core.options import PatternOptions, PlanOptions
from dmspark.mining.core.settings import record_read_options
from dmspark.mining.core.source import RecordSource
from dmspark.mining.pipeline import mine_patterns
from dmspark.mining.subgraphs.family import SubgraphFamily
from dmspark.mining.subgraphs.reader import GraphReader
from dmspark.mining.subgraphs.result import Subgraphs, SubgraphSettings
from dmspark.options import expand_option_groups
from dmspark.sources.graphs import GraphOptions
from dmspark.sources.options import ReadOptions


@expand_option_groups(
    PatternOptions,
    SubgraphFamily,
    ReadOptions,
    GraphOptions,
    PlanOptions,
    OutputOptions,
    ExecutionOptions,
)
def mine_subgraphs(
    data: Any,
    options: PatternOptions,
    family: SubgraphFamily,
    read_options: ReadOptions,
    graph_options: GraphOptions,
    plan_options: PlanOptions,
    output_options: OutputOptions,
    execution: ExecutionOptions,
) -> Subgraphs:
    """Mine the connected subgraphs that many graphs contain.

    At least one of `min_support`, `min_count` and `top` is required. The length of a subgraph is
    its number of edges, and `exclude` applies to the labels of both nodes and edges.

    Args:
        data: A file, directory, glob or URI of gSpan text, SD files or tables; a pandas, Polars,
            Arrow or Spark table; or a list of NetworkX graphs.

    Returns:
        The frequent subgraphs.

    Example:
        >>> calls = {"trace": [1, 1, 2], "caller": list("aba"), "callee": list("bcb")}
        >>> subgraphs = dm.mine_subgraphs(
        ...     calls, by="trace", source="caller", target="callee", directed=True, min_count=2
        ... )
        >>> subgraphs.to_arrow().select(["nodes", "count"]).to_pylist()
        [{'nodes': ['a', 'b'], 'count': 2}]
    """
    reader = GraphReader(read_options, graph_options, family.directed)
    source = RecordSource(data, reader, execution)
    options = read_options.normalize_label_case(options, "exclude")
    with output_options.select_execution(execution).create_engine(data) as engine:
        writer = output_options.open_writer(engine, data)
        open_source = source._replace(execution=engine)
        output = mine_patterns(family, open_source, options, plan_options, writer)
    settings = SubgraphSettings.from_base(
        output.settings,
        saved_read_options=record_read_options(output.stats, data, read_options, graph_options),
        directed=family.directed,
    )
    return Subgraphs(output.table, output.stats, settings, source).commit_output()
