"""Recounting of the subsets that closed, maximal or filtered itemsets lack."""

from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from dmspark.errors import InputError
from dmspark.mining.apply.recount import (
    PatternCounter,
    open_pattern_counter,
    suppress_warnings,
    verify_counts,
)
from dmspark.mining.core.source import RecordSource
from dmspark.mining.itemsets.family import ItemsetFamily
from dmspark.mining.itemsets.settings import ItemsetSettings
from dmspark.results.stats import Stats
from dmspark.rules.itemset_table import ItemsetTable
from dmspark_kernels.arrays import Counts
from dmspark_kernels.block import Block, slice_rows
from dmspark_kernels.trie import SymbolStrings

#: The number of itemsets that are recounted to verify that the data is the mined input.
VERIFIED_ITEMSET_COUNT = 1000


class LazySubsetCounter:
    """Counts subsets of a table's itemsets. It reads the input on its first call."""

    def __init__(
        self, table: ItemsetTable, row_count: int, source: RecordSource | None, stack: ExitStack
    ) -> None:
        self._table, self._row_count, self._source, self._stack = table, row_count, source, stack
        self._counter: PatternCounter | None = None

    def __call__(self, itemsets: Block) -> Counts:
        self._counter = self._counter or self._open_counter()
        return self._counter.count_patterns(to_symbol_strings(itemsets))

    def _open_counter(self) -> PatternCounter:
        source = require_source(self._source)
        with suppress_warnings():
            counter = self._stack.enter_context(
                open_pattern_counter(ItemsetFamily(), source, self._table.values, Stats())
            )
        probe = slice_rows(self._table.block, 0, VERIFIED_ITEMSET_COUNT)
        actual_counts = counter.count_patterns(to_symbol_strings(probe))
        verify_counts(actual_counts, probe.weights, counter.row_count, self._row_count)
        return counter


def require_source(source: RecordSource | None) -> RecordSource:
    """Return `source`, or raise InputError if the result has none."""
    if source is None:
        raise InputError(
            "these itemsets are closed, maximal or filtered, so they lack counts that their "
            "rules need: pass the input that they were mined from as data"
        )
    return source


def apply_label_settings(table: ItemsetTable, settings: ItemsetSettings, schema: pa.Schema) -> None:
    """Give `table`, which encodes a result with `schema`, the input values of its labels."""
    table.ignore_case = settings.ignore_case
    if names := settings.display_names:
        table.values = names.to_typed_codes(table.labels, schema.empty_table(), "item_codes")
        table.has_display_names = True


def to_symbol_strings(itemsets: Block) -> SymbolStrings:
    """Return the rows of a block whose offsets start at 0, as patterns."""
    codes = itemsets.codes[: itemsets.offsets[-1]]
    return SymbolStrings(itemsets.offsets, codes.astype(np.int64))
