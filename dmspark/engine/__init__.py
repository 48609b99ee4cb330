"""Execution engines: one protocol, with an embedded and a Spark implementation."""

from dmspark.engine.inputs import list_files
from dmspark.engine.options import ExecutionOptions
from dmspark.engine.protocol import Broadcast, Dataset, Engine, PartitionSummary

__all__ = ["Broadcast", "Dataset", "Engine", "ExecutionOptions", "PartitionSummary", "list_files"]
