"""Ordered categories as strings that sort in category order: "high" becomes "0000000002high".

States then compare and merge such values like any other string, in every load.
"""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.strings import to_string_array, to_string_scalar
from dmspark.sources.rows import RowBatch
from dmspark.sources.values.categories import rank_calendar_names

RANK_PREFIX_WIDTH = 10


def is_calendar_order(categories: Sequence[str]) -> bool:
    """Return whether `categories` are month names, or weekday names, in calendar order."""
    ranks = rank_calendar_names(to_string_array(categories))
    return ranks is not None and ranks.tolist() == sorted(ranks.tolist())


def add_rank_prefixes(column: str, categories: Sequence[str], rows: RowBatch) -> pa.Array:
    """Prefix each value with its index in `categories`, or with its calendar rank."""
    encoded = dictionary_encode(rows.batch[column])
    values, known_values = encoded.values.cast(pa.string()), to_string_array(categories)
    ranks = pc.index_in(values, known_values)
    if is_calendar_order(categories):
        calendar_ranks = rank_calendar_names(pa.concat_arrays([known_values, values]))
        ranks = ranks if calendar_ranks is None else to_arrow(calendar_ranks[len(known_values) :])
    is_unknown = encoded.map_to_numpy(to_numpy(ranks.is_null()), False)
    rows.reject_invalid(
        column, is_unknown, "is not one of its ordered categories; if it means null, set missing"
    )
    prefixes = pc.utf8_lpad(ranks.cast(pa.string()), RANK_PREFIX_WIDTH, "0")
    return encoded.map_to_arrow(pc.binary_join_element_wise(prefixes, values, to_string_scalar("")))


def remove_rank_prefixes(values: pa.Array) -> pa.Array:
    """Restore the categories in an array of strings, or of lists of strings."""
    if pa.types.is_list(values.type):
        return pa.ListArray.from_arrays(values.offsets, remove_rank_prefixes(values.values))
    return pc.utf8_slice_codeunits(values, RANK_PREFIX_WIDTH)
