"""How the performance tools read, generate and mine each pattern family."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from dmspark.engine import Engine
from dmspark.errors import InputError
from dmspark.mining.core.family import PatternFamily
from dmspark.mining.itemsets.family import ItemsetFamily
from dmspark.mining.itemsets.jobs import mine_itemsets
from dmspark.mining.sequences.family import SequenceFamily
from dmspark.mining.sequences.jobs import mine_sequences
from dmspark.mining.sequences.options import GapOptions
from dmspark.mining.sequences.reader import SequenceReader
from dmspark.mining.subgraphs.family import SubgraphFamily
from dmspark.mining.subgraphs.jobs import mine_subgraphs
from dmspark.mining.subgraphs.reader import GraphReader
from dmspark.mining.subtrees.family import SubtreeFamily
from dmspark.mining.subtrees.jobs import mine_subtrees
from dmspark.performance.generators.baskets import generate_baskets
from dmspark.performance.generators.dataset import SyntheticDataset
from dmspark.performance.generators.graphs import generate_graphs
from dmspark.performance.generators.sequences import generate_sequences
from dmspark.performance.generators.trees import generate_trees
from dmspark.results.result import Result
from dmspark.sources.baskets import BasketOptions, read_baskets
from dmspark.sources.graphs import GraphOptions
from dmspark.sources.options import ReadOptions
from dmspark.sources.sequences import SequenceOptions
from dmspark.sources.trees import TreeOptions, read_trees

type FamilyWithReader = tuple[PatternFamily, Callable[[Engine, Any], Any]]
type WorkloadTable = Mapping[str, FamilyWorkload]


class FamilyWorkload(NamedTuple):
    """One pattern family, as `calibrate`, `estimate` and `experiment` use it."""

    mine_patterns: Callable[..., Result]
    #: Takes a generator spec and a seed.
    generate_records: Callable[[str, int], SyntheticDataset]
    #: The family's own options, its read options and its record options.
    option_groups: tuple[type, type, type]
    #: Takes instances of `option_groups`, and returns the family and a reader of its records.
    build_family: Callable[..., FamilyWithReader]
    #: The data that `calibrate` mines, with a `{record_count}` placeholder, and its threshold.
    calibration_spec: str
    calibration_support: str


def _build_itemset_family(
    family: ItemsetFamily, read_options: ReadOptions, basket_options: BasketOptions
) -> FamilyWithReader:
    return family, lambda engine, data: read_baskets(engine, data, read_options, basket_options)


def _build_sequence_family(
    gap_options: GapOptions, read_options: ReadOptions, sequence_options: SequenceOptions
) -> FamilyWithReader:
    reader = SequenceReader(read_options, sequence_options, gap_options)
    return SequenceFamily(reader=reader), reader


def _build_subtree_family(
    family: SubtreeFamily, read_options: ReadOptions, tree_options: TreeOptions
) -> FamilyWithReader:
    return family, lambda engine, data: read_trees(engine, data, read_options, tree_options)


def _build_subgraph_family(
    family: SubgraphFamily, read_options: ReadOptions, graph_options: GraphOptions
) -> FamilyWithReader:
    return family, GraphReader(read_options, graph_options, family.directed)


ITEMSET_WORKLOAD = FamilyWorkload(
    mine_patterns=mine_itemsets,
    generate_records=generate_baskets,
    option_groups=(ItemsetFamily, ReadOptions, BasketOptions),
    build_family=_build_itemset_family,
    calibration_spec="T12I5D{record_count}",
    calibration_support="0.2%",
)
SEQUENCE_WORKLOAD = FamilyWorkload(
    mine_patterns=mine_sequences,
    generate_records=generate_sequences,
    option_groups=(GapOptions, ReadOptions, SequenceOptions),
    build_family=_build_sequence_family,
    calibration_spec="C6T2S3I1.5D{record_count}",
    calibration_support="0.5%",
)
SUBTREE_WORKLOAD = FamilyWorkload(
    mine_patterns=mine_subtrees,
    generate_records=generate_trees,
    option_groups=(SubtreeFamily, ReadOptions, TreeOptions),
    build_family=_build_subtree_family,
    calibration_spec="D6F5L50T{record_count}",
    calibration_support="0.5%",
)
SUBGRAPH_WORKLOAD = FamilyWorkload(
    mine_patterns=mine_subgraphs,
    generate_records=generate_graphs,
    option_groups=(SubgraphFamily, ReadOptions, GraphOptions),
    build_family=_build_subgraph_family,
    calibration_spec="T10I4L20D{record_count}",
    calibration_support="1%",
)


def get_workload(workloads: WorkloadTable, family_name: str) -> FamilyWorkload:
    """Return the workload of `family_name`, or raise an InputError that lists the families."""
    if family_name not in workloads:
        raise InputError(f"family must be one of {', '.join(workloads)}, not {family_name!r}")
    return workloads[family_name]
