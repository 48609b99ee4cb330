"""The jobs, the pattern families and the stored result types.

Every import is lazy and every entry is a function, so that reading a table imports only the entry
that the reader calls.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

lazy from dmspark.learn.data.annotated_rows import AnnotatedRows
lazy from dmspark.learn.evaluation.attribute_ranking import AttributeRanking, rank_attributes
lazy from dmspark.learn.evaluation.result import Evaluation
lazy from dmspark.learn.jobs import cluster, evaluate, train
lazy from dmspark.learn.models.naive_bayes import NaiveBayes
lazy from dmspark.learn.models.nearest_neighbours import NearestNeighbours
lazy from dmspark.learn.models.rule_list import RuleList
lazy from dmspark.learn.models.tree.model import DecisionTree, TreeRules
lazy from dmspark.learn.models.vector_models import (
    CentroidModel,
    GaussianMixtureModel,
    LinearRegression,
    NetworkClassifier,
    PrincipalComponents,
)
lazy from dmspark.learn.similarity.dense_regions import DenseRegions, dense_regions
lazy from dmspark.learn.similarity.outliers import find_outliers
lazy from dmspark.learn.similarity.similar_rows import find_similar
lazy from dmspark.mining.apply.match import Matches
lazy from dmspark.mining.itemsets.jobs import mine_itemsets, mine_rules
lazy from dmspark.mining.itemsets.recommend import Recommendations
lazy from dmspark.mining.itemsets.result import Itemsets
lazy from dmspark.mining.itemsets.rules import AssociationRules
lazy from dmspark.mining.sequences.jobs import mine_sequences
lazy from dmspark.mining.sequences.result import Sequences
lazy from dmspark.mining.sequences.rules import SequenceRules
lazy from dmspark.mining.subgraphs.jobs import mine_subgraphs
lazy from dmspark.mining.subgraphs.result import Subgraphs
lazy from dmspark.mining.subtrees.jobs import mine_subtrees
lazy from dmspark.mining.subtrees.result import Subtrees
lazy from dmspark.olap.explore.cell_table import CellTable
lazy from dmspark.olap.explore.cube import Cube
lazy from dmspark.olap.explore.pivot import Pivot
lazy from dmspark.olap.induction.jobs import summarize
lazy from dmspark.olap.induction.result import Summary
lazy from dmspark.olap.jobs import build_cube
lazy from dmspark.performance.estimate import Estimate
lazy from dmspark.performance.experiment import Experiment
lazy from dmspark.performance.families import (
    ITEMSET_WORKLOAD,
    SEQUENCE_WORKLOAD,
    SUBGRAPH_WORKLOAD,
    SUBTREE_WORKLOAD,
    FamilyWorkload,
)
lazy from dmspark.performance.generators.baskets import generate_baskets
lazy from dmspark.performance.generators.graphs import generate_graphs
lazy from dmspark.performance.generators.sequences import generate_sequences
lazy from dmspark.performance.generators.trees import generate_trees
lazy from dmspark.results.result import Result

# A named tuple evaluates its annotations, which would resolve the imports. An alias does not.
type JobFunction = Callable[..., Result]
type WorkloadLoader = Callable[[], FamilyWorkload]


class JobEntry(NamedTuple):
    """A function from an input and options to a result, which is also a command."""

    load_function: Callable[[], JobFunction]
    summary: str
    #: Formats text of the result that the command prints on standard error, after the rows.
    format_epilogue: Callable[[Any], str] | None = None


class FamilyEntry(NamedTuple):
    """A pattern family, for `estimate`, `calibrate`, `experiment` and `generate`."""

    record_name: str
    load_generator: Callable[[], Callable[[str, int], Any]]
    load_workload: WorkloadLoader


#: By command name.
JOBS = {
    "itemsets": JobEntry(lambda: mine_itemsets, "Mine frequent itemsets."),
    "rules": JobEntry(lambda: mine_rules, "Mine association rules."),
    "sequences": JobEntry(lambda: mine_sequences, "Mine frequent sequences and sequential rules."),
    "subtrees": JobEntry(lambda: mine_subtrees, "Mine frequent subtrees."),
    "subgraphs": JobEntry(lambda: mine_subgraphs, "Mine frequent subgraphs."),
    "cube": JobEntry(lambda: build_cube, "Build a data cube."),
    "summarize": JobEntry(
        lambda: summarize, "Describe a class of rows by a generalised rule.", attrgetter("rule")
    ),
    "train": JobEntry(lambda: train, "Train a decision tree or another model."),
    "evaluate": JobEntry(lambda: evaluate, "Evaluate a model on held-out rows."),
    "cluster": JobEntry(lambda: cluster, "Cluster rows, or compute principal components."),
    "similar": JobEntry(lambda: find_similar, "Find the rows nearest to a target."),
    "outliers": JobEntry(lambda: find_outliers, "Find the rows farthest from their neighbours."),
    "rank": JobEntry(lambda: rank_attributes, "Rank columns by their relevance to a target."),
    "regions": JobEntry(lambda: dense_regions, "Find regions that are denser than expected."),
}

#: By the name of the family's job.
FAMILIES = {
    "itemsets": FamilyEntry("baskets", lambda: generate_baskets, lambda: ITEMSET_WORKLOAD),
    "sequences": FamilyEntry("sequences", lambda: generate_sequences, lambda: SEQUENCE_WORKLOAD),
    "subtrees": FamilyEntry("trees", lambda: generate_trees, lambda: SUBTREE_WORKLOAD),
    "subgraphs": FamilyEntry("graphs", lambda: generate_graphs, lambda: SUBGRAPH_WORKLOAD),
}

#: By `Result.name`, which stored files contain: a key never changes.
RESULT_TYPES: dict[str, Callable[[], type[Result]]] = {
    "cube cells": lambda: Cube,
    "cells": lambda: CellTable,
    "pivot rows": lambda: Pivot,
    "generalised rows": lambda: Summary,
    "estimates": lambda: Estimate,
    "runs": lambda: Experiment,
    "itemsets": lambda: Itemsets,
    "rules": lambda: AssociationRules,
    "recommendations": lambda: Recommendations,
    "matches": lambda: Matches,
    "sequences": lambda: Sequences,
    "sequential rules": lambda: SequenceRules,
    "subtrees": lambda: Subtrees,
    "subgraphs": lambda: Subgraphs,
    "decision tree": lambda: DecisionTree,
    "tree rules": lambda: TreeRules,
    "naive Bayes": lambda: NaiveBayes,
    "rule classifier": lambda: RuleList,
    "nearest neighbours": lambda: NearestNeighbours,
    "network classifier": lambda: NetworkClassifier,
    "linear regression": lambda: LinearRegression,
    "clusters": lambda: CentroidModel,
    "Gaussians": lambda: GaussianMixtureModel,
    "principal components": lambda: PrincipalComponents,
    "evaluation": lambda: Evaluation,
    "rows": lambda: AnnotatedRows,
    "attributes": lambda: AttributeRanking,
    "dense regions": lambda: DenseRegions,
}


def load_workloads() -> dict[str, FamilyWorkload]:
    """Import the workload of every family, and return them by family name."""
    return {name: family.load_workload() for name, family in FAMILIES.items()}
