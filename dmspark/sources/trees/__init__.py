"""Trees from text lines, list columns, one row per node, XML and JSON."""

from dmspark.sources.trees.options import TreeOptions
from dmspark.sources.trees.read import read_trees

__all__ = ["TreeOptions", "read_trees"]
