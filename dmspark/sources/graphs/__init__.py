"""Graphs from gSpan text, SD files, one row per edge, list columns and NetworkX."""

from dmspark.sources.graphs.options import GraphOptions
from dmspark.sources.graphs.read import read_graphs

__all__ = ["GraphOptions", "read_graphs"]
