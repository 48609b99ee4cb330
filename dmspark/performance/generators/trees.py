"""Synthetic trees, as random traversals of one master tree (after Zaki, 2002)."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_list_array, to_numpy
from dmspark.columns.lists import flatten_lists
from dmspark.errors import LimitError
from dmspark.performance.generators.dataset import SyntheticDataset, parse_spec
from dmspark_kernels.synthetic.trees import MasterTree, fill_trees

NODES_PER_BATCH = 1 << 20
MAX_DEPTH, MAX_FAN_OUT, MAX_TREE_LABELS = 1000, 1000, 2**31 - 1


def generate_trees(spec: str, seed: int = 0) -> SyntheticDataset:
    """Generate trees for a `spec` such as D5F4L10T10K.

    D is the maximum depth, F the maximum fan-out, L the number of labels and T the number of trees.
    """
    depth, fan_out, label_count, row_count = map(math.ceil, parse_spec(spec, "DFLT", "D5F4L10T10K"))
    if depth > MAX_DEPTH or fan_out > MAX_FAN_OUT or label_count > MAX_TREE_LABELS:
        raise LimitError(
            f"{spec}: D must be at most {MAX_DEPTH:,}, F at most {MAX_FAN_OUT:,} and L at most "
            f"{MAX_TREE_LABELS:,}"
        )
    rng = np.random.default_rng(seed)
    master = MasterTree(int(rng.integers(2**62)), depth, fan_out, label_count)
    return SyntheticDataset(_generate_batches(master, rng, row_count), format_zaki_lines)


def _generate_batches(
    master: MasterTree, rng: np.random.Generator, row_count: int
) -> Iterator[pa.RecordBatch]:
    while row_count:
        offsets = np.zeros(min(row_count, NODES_PER_BATCH) + 1, np.int64)
        labels, depths = np.empty((2, NODES_PER_BATCH), np.int32)
        tree_count = fill_trees(master, rng, offsets, labels, depths)
        lists = [
            to_list_array(offsets[: tree_count + 1], to_arrow(values[: offsets[tree_count]].copy()))
            for values in (labels, depths)
        ]
        yield pa.RecordBatch.from_arrays(lists, ["labels", "depths"])
        row_count -= tree_count


def format_zaki_lines(batch: pa.RecordBatch | pa.Table) -> pa.Array:
    """Format trees as Zaki's lines without the leading numbers; a -1 closes a node."""
    offsets, labels = flatten_lists(batch["labels"])
    depths = to_numpy(flatten_lists(batch["depths"])[1])
    backtracks = pc.binary_repeat(" -1", to_arrow(depths + 1 - np.roll(depths, -1)))
    tokens = pc.binary_join_element_wise(labels.cast(pa.string()), backtracks, "")
    return pc.binary_join(to_list_array(offsets, tokens), " ")
