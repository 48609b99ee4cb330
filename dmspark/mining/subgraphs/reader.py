"""Graphs as the input of a job."""

from dataclasses import dataclass
from typing import Any

from dmspark.engine import Dataset, Engine
from dmspark.sources.graphs import GraphOptions, read_graphs
from dmspark.sources.options import ReadOptions
from dmspark.sources.records import Records


@dataclass(frozen=True)
class GraphReader:
    """The `read` function of a `RecordSource` of graphs."""

    read_options: ReadOptions
    graph_options: GraphOptions
    directed: bool
    for_matching: bool = False

    def __call__(self, engine: Engine, data: Any) -> Dataset[Records]:
        return read_graphs(
            engine, data, self.read_options, self.graph_options, self.directed, self.for_matching
        )
