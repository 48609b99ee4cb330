"""Itemsets as a pattern family, with and without constraints on their items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa

from dmspark.mining.core.display_names import DisplayNames, add_codes_of_names
from dmspark.mining.core.family import BoundFamily, PatternFamily
from dmspark.mining.itemsets.codec import ItemsetCodec
from dmspark.mining.itemsets.counting import ItemsetCandidateCounter
from dmspark.mining.itemsets.search import ItemsetSearch
from dmspark.mining.itemsets.taxonomy import Taxonomy
from dmspark.options import declare_option
from dmspark.rules.itemset_table import encode_label_lists
from dmspark.rules.label_matching import match_labels
from dmspark_kernels.arrays import Codes, Flags
from dmspark_kernels.search import UNLIMITED
from dmspark_kernels.trie import SymbolStrings
lazy from dmspark.mining.itemsets.projection import ItemsetProjector


@dataclass(frozen=True)
class ItemsetFamily(PatternFamily):
    """The family of all itemsets, which is also the group of its options."""

    name: ClassVar[str] = "itemsets"
    label_column: ClassVar[str] = "items"
    code_column: ClassVar[str] = "item_codes"

    counter: Literal["auto", "cubes", "bitmaps", "codes"] = declare_option(
        "The count plan's counter: Cubic by rows (cubes) or from bitmaps, or ItemsetCode (codes).",
        "auto",
    )

    def bind_labels(
        self, labels: pa.Array, allow_pruning: bool = False, names: DisplayNames | None = None
    ) -> BoundFamily:
        return self._assemble_components(len(labels), ItemsetCodec())

    def parse_patterns(self, table: pa.Table) -> tuple[SymbolStrings, pa.Array]:
        block, labels = encode_label_lists(table[self.label_column])
        return SymbolStrings(block.offsets, block.codes.astype(np.int64)), labels

    def _assemble_components(
        self,
        label_count: int,
        codec: ItemsetCodec,
        parents: Codes | None = None,
        max_length: int = UNLIMITED,
    ) -> BoundFamily:
        search = ItemsetSearch(label_count, parents, max_length)
        counter = ItemsetCandidateCounter(label_count, self.counter, parents, max_length)
        return BoundFamily(self.name, label_count, codec, search, counter, ItemsetProjector())


@dataclass(frozen=True)
class ConstrainedItemsetFamily(ItemsetFamily):
    """Itemsets under constraints, which also reduce the mining work.

    Attributes:
        required_groups: An itemset has at least one item from each group.
        allowed_items: If not empty, itemsets with any other item may be pruned.
        antecedent: With `max_consequent`, it bounds the length of an itemset that yields a rule.
        taxonomy: No itemset contains an item together with its ancestor.
        dictionary_encoded: Whether the result's items are dictionary-encoded.
    """

    required_groups: Sequence[Sequence[Any]] = ()
    allowed_items: Sequence[Any] = ()
    antecedent: Sequence[Any] = ()
    max_consequent: int | None = None
    taxonomy: Taxonomy | None = None
    dictionary_encoded: bool = False

    def bind_labels(
        self, labels: pa.Array, allow_pruning: bool = False, names: DisplayNames | None = None
    ) -> BoundFamily:
        def mask_items(items: Sequence[Any]) -> Flags:
            return match_labels(add_codes_of_names(items, names), labels)

        max_length = UNLIMITED
        if allow_pruning and self.antecedent and self.max_consequent:
            max_rule_length = int(mask_items(self.antecedent).sum() + self.max_consequent)
            max_length = max(2, min(max_rule_length, UNLIMITED))
        codec = ItemsetCodec(
            list(map(mask_items, self.required_groups)),
            ~mask_items(self.allowed_items) if allow_pruning and self.allowed_items else None,
            self.dictionary_encoded,
        )
        parents = self.taxonomy.find_nearest_ancestors(labels) if self.taxonomy else None
        return self._assemble_components(len(labels), codec, parents, max_length)
