"""A table of itemsets, encoded so that kernels can look up the count of any subset."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dmspark.columns.arrays import to_arrow, to_list_array, to_numpy
from dmspark.columns.dictionary import get_value_type
from dmspark.columns.lists import flatten_lists
from dmspark.columns.lookup import SortKeys, find_indices
from dmspark.engine.driver import map_on_driver
from dmspark.rules.label_matching import describe_unmatched_labels, match_names_or_values
from dmspark.rules.options import ITEM_OPTION_NAMES, AssociationRuleOptions
from dmspark.sources.records import NO_MARKS, Records, convert_to_block
from dmspark_kernels.arrays import Counts, Flags, Indices, Offsets, lengths_to_offsets
from dmspark_kernels.block import Block, concatenate_blocks
from dmspark_kernels.itemsets.baskets import encode_baskets
from dmspark_kernels.rules.lookup import (
    MISSING,
    ItemsetHashIndex,
    gather_label_keys,
    hash_itemsets,
    index_itemsets,
    look_up_counts,
)

ROWS_PER_TASK = 1 << 18


def encode_label_lists(
    lists: pa.ChunkedArray, workers: int | None = None
) -> tuple[Block, pa.Array]:
    """Encode lists of labels as a block without weights. Return it and the ascending labels."""
    chunks = [
        chunk[start : start + ROWS_PER_TASK]
        for chunk in lists.chunks
        for start in range(0, max(len(chunk), 1), ROWS_PER_TASK)
    ] or [pa.nulls(0, pa.list_(get_value_type(lists.type.value_type)))]
    encoded_chunks = map_on_driver(
        lambda chunk: convert_to_block(Records(*flatten_lists(chunk))), chunks, workers
    )
    labels = pa.concat_arrays([chunk_labels for _, chunk_labels in encoded_chunks]).unique()
    labels = labels.take(pc.sort_indices(labels))
    row_starts = np.cumsum([0, *map(len, chunks)])
    code_starts = np.cumsum([0, *(len(block.codes) for block, _ in encoded_chunks)])
    offsets, codes = np.zeros(row_starts[-1] + 1, np.int64), np.empty(code_starts[-1], np.int32)

    def copy_chunk(index: int) -> None:
        block, chunk_labels = encoded_chunks[index]
        chunk_offsets = offsets[row_starts[index] + 1 : row_starts[index + 1] + 1]
        np.add(block.offsets[1:], code_starts[index], out=chunk_offsets)
        chunk_codes = block.codes
        if not chunk_labels.equals(labels[: len(chunk_labels)]):
            chunk_codes = find_indices(chunk_labels, labels).take(chunk_codes)
        codes[code_starts[index] : code_starts[index + 1]] = chunk_codes

    map_on_driver(copy_chunk, range(len(chunks)), workers)
    return Block(offsets, codes, NO_MARKS, NO_MARKS), labels


@dataclass(eq=False)
class ItemsetTable:
    """Itemsets and their counts.

    Attributes:
        block: One row per itemset, with ascending codes, and the count as its weight.
        labels: The label of each code, in ascending order.
        values: The input value of each code. It is `labels` unless `has_display_names`.
        has_display_names: Whether `labels` are display names, so that rules get code columns.
        ignore_case: Whether `values` were converted to lower case.
    """

    block: Block
    labels: pa.Array
    values: pa.Array
    has_display_names: bool = False
    ignore_case: bool = False

    @classmethod
    def from_arrow(cls, itemsets: pa.Table, workers: int | None) -> Self:
        """Encode the `items` and `count` columns of a result."""
        block, labels = encode_label_lists(itemsets["items"], workers)
        return cls(block._replace(weights=to_numpy(itemsets["count"])), labels, labels)

    def __len__(self) -> int:
        return len(self.block.weights)

    def append_block(self, itemsets: Block) -> Self:
        """Return a copy with further itemsets at the end."""
        return replace(self, block=concatenate_blocks([self.block, itemsets]))

    def sort_items(self) -> Self:
        """Return a copy in which the codes of each row ascend, for itemsets from another miner."""
        block = self.block._replace(codes=np.empty_like(self.block.codes))
        identity = np.arange(len(self.labels), dtype=np.int32)
        encode_baskets(self.block, identity, np.empty_like(block.offsets), block.codes)
        return replace(self, block=block)

    def match_labels(self, names: Iterable[Any]) -> Flags:
        """Return a mask of the codes that `names` select, by label or by input value."""
        return match_names_or_values(names, self.labels, self.values, ignore_case=self.ignore_case)

    def describe_unmatched_options(self, options: AssociationRuleOptions) -> list[str]:
        """Return a note for each item in `options` that selects no label."""
        return [
            note
            for name in ITEM_OPTION_NAMES
            for note in describe_unmatched_labels(
                name, getattr(options, name), self.labels, self.values, ignore_case=self.ignore_case
            )
        ]

    def build_index(self, has_all_subsets: bool, workers: int | None) -> ItemsetHashIndex:
        """Build the hash index. `has_all_subsets` asserts that every subset of a row is a row."""
        hashes = np.empty(len(self), np.uint64)

        def hash_rows(start: int) -> None:
            out = hashes[start : start + ROWS_PER_TASK]
            hash_itemsets(self.block.offsets[start:], self.block.codes, out)

        map_on_driver(hash_rows, range(0, len(self), ROWS_PER_TASK), workers)
        slots = np.full(2 << len(self).bit_length(), MISSING, np.int32)
        has_collision = index_itemsets(hashes, slots)
        return ItemsetHashIndex(self.block, hashes, slots, has_collision or not has_all_subsets)

    def find_counts(self, blocks: Iterable[Block]) -> Iterator[Counts]:
        """Yield the counts of the itemsets of each block, with 0 for those that the table lacks."""
        index = self.build_index(False, 1)
        for block in blocks:
            hashes = np.empty(len(block.weights), np.uint64)
            hash_itemsets(block.offsets, block.codes, hashes)
            yield look_up_counts(index, block, hashes)

    def decode_rows(self, row_indices: Indices) -> pa.Array:
        """Return the given rows as lists of labels."""
        offsets, keys = self._gather_keys(row_indices, self._sort_keys.keys)
        return to_list_array(offsets, self._sort_keys.decode_keys(keys))

    def decode_values(self, row_indices: Indices) -> pa.Array:
        """Return the given rows as lists of input values, in the order of their labels."""
        offsets, codes = self._gather_keys(row_indices, np.arange(len(self.values), dtype=np.int32))
        return to_list_array(offsets, self.values.take(to_arrow(codes)))

    def decode_all_rows(self) -> pa.ChunkedArray:
        """Return every row as a list of labels."""
        chunks = np.split(np.arange(len(self)), range(ROWS_PER_TASK, len(self), ROWS_PER_TASK))
        return pa.chunked_array(map(self.decode_rows, chunks))

    def _gather_keys(
        self, row_indices: Indices, keys: NDArray[Any]
    ) -> tuple[Offsets, NDArray[Any]]:
        row_offsets = self.block.offsets
        lengths = row_offsets[1:].take(row_indices) - row_offsets.take(row_indices)
        offsets = lengths_to_offsets(lengths)
        row_keys = np.empty(offsets[-1], keys.dtype)
        gather_label_keys(self.block, row_indices, keys, offsets, row_keys)
        return offsets, row_keys

    @cached_property
    def _sort_keys(self) -> SortKeys:
        return SortKeys(self.labels)
