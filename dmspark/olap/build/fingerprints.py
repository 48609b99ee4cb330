"""Fingerprints of loads. Saved cubes store them, so their values must never change."""

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import combine_chunks, to_numpy
from dmspark.columns.hashing import hash_values, mix_hashes
from dmspark.olap.measures.cuboid import Cuboid
from dmspark.olap.measures.numeric import to_zero_filled_floats
from dmspark.olap.measures.states import MomentState, SumState
from dmspark.sources.values.numbers import is_numeric_type


def compute_fingerprint(load: Cuboid) -> str:
    """Hash a load's cells, independently of row order, partitioning and the types of the keys."""
    key_hashes = load.hash_keys(lambda values: values.cast(pa.string(), safe=False))
    state_sums = []
    for state in load.states.values():
        depends_on_order = isinstance(state, MomentState) or (
            isinstance(state, SumState) and not state.is_exact
        )
        if depends_on_order or not len(table := state.to_table()):
            continue
        hashes = key_hashes[to_numpy(table["cell"])] if "cell" in table.column_names else key_hashes
        for name in sorted({"value", "count"} & set(table.column_names)):
            column = combine_chunks(table[name])
            if name == "value" and is_numeric_type(column.type):
                hashes = mix_hashes(hashes + to_zero_filled_floats(column).view(np.uint64))
            else:
                hashes = mix_hashes(hashes + hash_values(column))
        state_sums.append(hashes.sum())
    return f"{mix_hashes(np.array(state_sums, np.uint64)).sum():016x}"
