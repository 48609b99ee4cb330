"""The `weight` column as the multiplicity of baskets, sequences and trees."""

from collections.abc import Sequence

import numpy as np

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.sources.grouping import RowGroups
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table
from dmspark.sources.values.numbers import create_weight_converter
from dmspark_kernels.arrays import Counts

#: The column that carries the converted weights, under a name that no input can have.
WEIGHT_COLUMN = "\0weight"


def read_weighted_rows(table: Table, columns: Sequence[str], coded: bool) -> Dataset[RowBatch]:
    """Read `columns` and, if `weight` is set, WEIGHT_COLUMN; rows of weight 0 are dropped."""
    weight = create_weight_converter(table)
    if weight is None:
        return table.read_rows(columns, coded)

    def attach_weights(rows: RowBatch) -> RowBatch:
        weights = weight.convert(rows)
        selected = {name: rows.batch[name] for name in columns}
        rows = rows.with_columns(selected | {WEIGHT_COLUMN: to_arrow(weights)})
        return rows.filter_rows(weights > 0, f"rows whose {weight.name} is 0")

    return table.read_rows([*columns, weight.name], coded).map_batches(attach_weights)


def get_row_weights(rows: RowBatch) -> Counts | None:
    """Return the weight of each row, or None if `weight` is not set."""
    has_weights = WEIGHT_COLUMN in rows.batch.schema.names
    return to_numpy(rows.batch[WEIGHT_COLUMN]) if has_weights else None


def get_group_weights(groups: RowGroups) -> Counts | None:
    """Return the weight of each group, which all its rows must have, or None without `weight`."""
    row_weights = get_row_weights(groups.rows)
    if row_weights is None:
        return None
    group_weights = row_weights[groups.offsets[:-1]]
    expected = np.repeat(group_weights, np.diff(groups.offsets))
    for row in np.flatnonzero(row_weights != expected)[:1].tolist():
        raise InputError(
            f"{groups.rows.format_location(row)}: weight is {row_weights[row]}, but another row "
            f"with the same by values has {expected[row]}; weight is the multiplicity of the "
            "record, so it must be equal in all its rows"
        )
    return group_weights
