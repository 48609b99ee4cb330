"""Sequences from text lines, list columns, XES, or event logs with one row per item."""

from dmspark.sources.sequences.options import SequenceOptions
from dmspark.sources.sequences.read import read_sequences
from dmspark.sources.sequences.time_scale import TimeScale, TimeSpan

__all__ = ["SequenceOptions", "TimeScale", "TimeSpan", "read_sequences"]
