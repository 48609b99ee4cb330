"""Display names for item codes, such as the most frequent description of a stock code."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.labels import normalize_labels
from dmspark.columns.lookup import find_indices
from dmspark.columns.strings import to_string_array
from dmspark.engine import Engine
from dmspark.errors import InputError
from dmspark.options import ensure_list
from dmspark.sources.baskets.negation import NEGATION_PREFIX
from dmspark.sources.baskets.options import BasketOptions
from dmspark.sources.list_fields import find_list_parser
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import RowBatch
from dmspark.sources.sequences.options import SequenceOptions
from dmspark.sources.sequences.xes import open_event_table
from dmspark.sources.trees.options import TreeOptions
from dmspark.sources.values.keys import format_keys

#: Row counts by `(index of the code, name)`.
type NameCounts = Counter[tuple[int, str]]


def read_display_names(
    engine: Engine,
    data: Any,
    read_options: ReadOptions,
    record_options: BasketOptions | SequenceOptions | TreeOptions,
    codes: pa.Array,
) -> pa.Array:
    """Return the most frequent value of the `label` column for each code, or the code as text.

    Ties go to the first name in sort order. Different codes may have the same name.
    """
    (item,), label = ensure_list(record_options.item), str(record_options.label)
    by = ensure_list(record_options.by)
    code_strings = format_keys(codes).to_pylist()
    has_negations = isinstance(record_options, BasketOptions) and bool(record_options.negate)
    base_codes = [
        code.removeprefix(NEGATION_PREFIX) if has_negations else code for code in code_strings
    ]
    lookup_codes = list(dict.fromkeys(code_strings + base_codes))

    table = open_event_table(engine, data, read_options, [*by, item, label])
    has_lists = not isinstance(record_options, TreeOptions) and find_list_parser(
        table, item, by, record_options.item_separator
    )
    if has_lists or pa.types.is_nested(table.get_type(label)):
        raise InputError(f"label needs one item per row, but column {item} or {label} has lists")
    count_names = partial(
        _count_names, by, item, label, read_options.ignore_case, to_string_array(lookup_codes)
    )
    rows = table.read_rows([*by, item, label], coded=True)
    counts: NameCounts = sum(rows.map_partitions(count_names).collect(), Counter())
    # The last entry of a code is its most frequent name, and the first in sort order among ties.
    ranked = sorted(sorted(counts, reverse=True), key=counts.__getitem__)
    name_by_code = {lookup_codes[index]: name for index, name in ranked}
    return to_string_array(
        name_by_code.get(code) or code.removesuffix(base) + name_by_code.get(base, base)
        for code, base in zip(code_strings, base_codes, strict=True)
    )


def _count_names(
    by: list[str],
    item: str,
    label: str,
    ignore_case: bool,
    codes: pa.Array,
    batches: Iterator[RowBatch],
) -> Iterator[NameCounts]:
    counts: NameCounts = Counter()
    for rows in batches:
        batch = rows.drop_nulls([*by, label]).batch
        items = dictionary_encode(normalize_labels(batch[item], None, ignore_case))
        names = dictionary_encode(normalize_labels(batch[label], None))
        code_indices = items.map_to_numpy(find_indices(format_keys(items.values), codes), -1)
        is_named = (code_indices >= 0) & (names.codes >= 0)
        pairs = (code_indices.astype(np.int64) << 32 | names.codes)[is_named]
        pairs, pair_counts = np.unique(pairs, return_counts=True)
        pair_names = names.values.take(to_arrow(pairs & 0xFFFFFFFF)).cast(pa.string()).to_pylist()
        keys = zip((pairs >> 32).tolist(), pair_names, strict=True)
        counts.update(dict(zip(keys, pair_counts.tolist(), strict=True)))
    yield counts
