"""Encoding of baskets, and decoding of itemsets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dmspark.columns.arrays import allocate_array, to_arrow, to_list_array, to_numpy
from dmspark.columns.lookup import SortKeys
from dmspark.errors import LimitError
from dmspark.mining.core.family import PatternCodec
from dmspark.rules.label_matching import mask_rows_with_labels
from dmspark_kernels.arrays import Codes, Flags, Lengths, lengths_to_offsets
from dmspark_kernels.block import Block
from dmspark_kernels.itemsets.baskets import encode_baskets, list_items
from dmspark_kernels.itemsets.lanes import LANES
from dmspark_kernels.trie import SymbolStrings, Trie, compute_subtree_ends, count_visible

#: The kernels address items with 32-bit offsets.
MAX_ITEMS = 2**30


@dataclass(frozen=True)
class ItemsetCodec(PatternCodec):
    """The `PatternCodec` of itemsets. Masks are indexed by label code."""

    #: An itemset needs an item from each mask, so baskets that lack one are emptied.
    required_masks: Sequence[Flags] = ()
    #: Items that no itemset may contain, which are removed from the baskets.
    forbidden_mask: Flags | None = None
    #: Whether decoded items are dictionary-encoded, for rule kernels that encode them again.
    dictionary_encoded: bool = False

    def encode_block(self, block: Block, code_map: Codes) -> Block:
        if self.forbidden_mask is not None:
            is_dropped = np.append(self.forbidden_mask, True)[code_map]
            code_map = np.where(is_dropped, np.int32(-1), code_map)
        offsets, codes = np.empty_like(block.offsets), np.empty(len(block.codes), np.int32)
        codes.resize(encode_baskets(block, code_map, offsets, codes), refcheck=False)
        block = block._replace(offsets=offsets, codes=codes)
        for required_mask in self.required_masks:
            row_mask, lengths = mask_rows_with_labels(block, required_mask), np.diff(block.offsets)
            block = block._replace(
                offsets=lengths_to_offsets(lengths * row_mask),
                codes=block.codes[np.repeat(row_mask, lengths)],
            )
        return block

    def decode_patterns(self, patterns: Trie, labels: pa.Array) -> dict[str, pa.Array]:
        if not self.dictionary_encoded:
            sort_keys = SortKeys(labels)
            offsets, keys = _list_sorted_items(patterns, sort_keys.keys)
            return {"items": to_list_array(offsets, sort_keys.decode_keys(keys))}
        order = pc.sort_indices(labels)
        offsets, ranks = _list_sorted_items(patterns, np.argsort(to_numpy(order)).astype(np.int32))
        items = pa.DictionaryArray.from_arrays(to_arrow(ranks), labels.take(order), safe=False)
        return {"items": to_list_array(offsets, items)}

    def materialize_patterns(self, patterns: Trie) -> SymbolStrings:
        """Sort each itemset by code, since the search adds items in any order."""
        codes = np.arange(patterns.symbols.max(initial=0) + 1)
        offsets, symbols = _list_sorted_items(patterns, codes)
        return SymbolStrings(offsets.astype(np.int64), symbols)

    def apply_label_constraints(self, patterns: Trie) -> Trie:
        counts = patterns.counts
        for required_mask in self.required_masks:
            counts = counts * _mask_itemsets_with_labels(patterns, required_mask)
        if self.forbidden_mask is not None:
            counts = counts * ~_mask_itemsets_with_labels(patterns, self.forbidden_mask)
        return patterns._replace(counts=counts)


def _list_sorted_items(patterns: Trie, keys: NDArray[Any]) -> tuple[Lengths, NDArray[Any]]:
    """Return the offsets and the ascending `keys[code]` values of the visible itemsets."""
    pattern_count, item_count = count_visible(patterns)
    if item_count > MAX_ITEMS:
        raise LimitError(
            f"the itemsets have more than {MAX_ITEMS:,} items: raise min_support or min_count"
        )
    offsets = allocate_array(pattern_count + 1, np.int32)
    items = allocate_array(item_count + LANES, keys.dtype)
    list_items(patterns, keys, offsets, items)
    return offsets, items[:item_count]


def _mask_itemsets_with_labels(patterns: Trie, label_mask: Flags) -> Flags:
    """Return the nodes in the subtree of any node whose own item is in `label_mask`."""
    subtree_ends = compute_subtree_ends(patterns) * label_mask[patterns.symbols]
    return np.maximum.accumulate(subtree_ends) > np.arange(len(subtree_ends))
