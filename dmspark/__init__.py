"""Exact, fast mining of frequent patterns, on a laptop or on Spark.

Imports are lazy, so that a Spark worker or `dmspark --help` does not import every job.
Editors and type checkers read `__init__.pyi`, which `make api` generates from these names.
"""

from dmspark.errors import DmsparkError, EngineError, InputError, LimitError
from dmspark.version import __version__
lazy from dmspark.applying import match, recommend
lazy from dmspark.learn.evaluation.attribute_ranking import rank_attributes
lazy from dmspark.learn.jobs import cluster, evaluate, train
lazy from dmspark.learn.similarity.dense_regions import dense_regions
lazy from dmspark.learn.similarity.outliers import find_outliers
lazy from dmspark.learn.similarity.similar_rows import find_similar
lazy from dmspark.loading import load
lazy from dmspark.mining.itemsets.jobs import mine_itemsets, mine_rules
lazy from dmspark.mining.sequences.jobs import mine_sequences
lazy from dmspark.mining.subgraphs.jobs import mine_subgraphs
lazy from dmspark.mining.subtrees.jobs import mine_subtrees
lazy from dmspark.olap.induction.jobs import summarize
lazy from dmspark.olap.jobs import build_cube
lazy from dmspark.performance_jobs import calibrate, estimate, experiment
lazy from dmspark.sources.preview import preview_input

__all__ = [
    "DmsparkError",
    "EngineError",
    "InputError",
    "LimitError",
    "__version__",
    "build_cube",
    "calibrate",
    "cluster",
    "dense_regions",
    "estimate",
    "evaluate",
    "experiment",
    "find_outliers",
    "find_similar",
    "load",
    "match",
    "mine_itemsets",
    "mine_rules",
    "mine_sequences",
    "mine_subgraphs",
    "mine_subtrees",
    "preview_input",
    "rank_attributes",
    "recommend",
    "summarize",
    "train",
]
