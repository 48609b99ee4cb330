"""The rows of a cube's table: labels, the grouping ID and finalized measures.

A cuboid is identified by its grouping ID, which has a 1 bit for each rolled-up dimension.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.olap.measures.cuboid import Cuboid
from dmspark.olap.measures.measure import CubeMeasure

GROUPING_ID = "grouping_id"


def compute_grouping_id(dimension_names: Sequence[str], grouping_set: Collection[str]) -> int:
    """Return the grouping ID of a cuboid. The first dimension has the highest bit."""
    return sum(
        1 << bit for bit, name in enumerate(reversed(dimension_names)) if name not in grouping_set
    )


class CellFormatter(NamedTuple):
    """Converts cuboids, whose keys are named after the dimensions, to rows of the cube."""

    #: By dimension, in the cube's order.
    label_types: Mapping[str, pa.DataType]
    measures: Sequence[CubeMeasure]

    @classmethod
    def for_cuboid(cls, finest: Cuboid, measures: Sequence[CubeMeasure]) -> CellFormatter:
        """Create the formatter of the cube over all keys of `finest`."""
        return cls({name: key.values.type for name, key in finest.keys.items()}, measures)

    def to_batch(self, cuboid: Cuboid) -> pa.RecordBatch:
        """Return one row for each cell, with null for the dimensions that `cuboid` lacks."""
        columns = {
            name: key.map_to_arrow(key.values)
            if (key := cuboid.keys.get(name))
            else pa.nulls(cuboid.cell_count, label_type)
            for name, label_type in self.label_types.items()
        }
        grouping_id = compute_grouping_id(list(self.label_types), cuboid.keys)
        columns[GROUPING_ID] = to_arrow(np.full(cuboid.cell_count, grouping_id))
        columns |= {measure.name: measure.compute_values(cuboid) for measure in self.measures}
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    def create_empty_batch(self, cuboid: Cuboid) -> pa.RecordBatch:
        """Return no rows, in the types that the states of `cuboid` yield."""
        return self.to_batch(cuboid.roll_up([])).slice(0, 0)


def unify_cell_schemas(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Return the common schema. An integer sum that overflowed in a cuboid is a decimal in all."""
    unified = schemas[0]
    for schema in schemas:
        if schema != unified:
            field_pairs = zip(unified, schema, strict=True)
            unified = pa.schema(
                [new if pa.types.is_decimal(new.type) else old for old, new in field_pairs]
            )
    return unified
