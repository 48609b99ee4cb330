"""Projection of baskets into shards."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import ClassVar

import numpy as np

from dmspark.mining.core.projection import FrequentPairs, PatternProjector
from dmspark_kernels.arrays import Symbols
from dmspark_kernels.block import Block
lazy from dmspark_kernels.shards.selection import ItemScopes, ItemSelection


@dataclass(frozen=True)
class ItemsetProjector(PatternProjector):
    """The `PatternProjector` of itemsets. An item's scope is the higher codes of its basket."""

    is_conditional: ClassVar[bool] = True

    def find_scopes(self, block: Block) -> ItemScopes:
        return ItemScopes(np.repeat(block.offsets[1:], np.diff(block.offsets)))

    def gather_items(self, block: Block, scopes: ItemScopes, selection: ItemSelection) -> Block:
        codes, weights = block.codes.take(selection.items), block.weights.take(selection.rows)
        return Block(selection.offsets.copy(), codes, block.marks, weights)

    def list_extensions(self, prefix: Symbols, pairs: FrequentPairs) -> Symbols:
        # An item and its ancestor in a taxonomy are no frequent pair, so they are never combined.
        intersect = partial(np.intersect1d, assume_unique=True)
        return reduce(intersect, map(pairs.get_second_symbols, prefix.tolist()))
