"""Projection of trees into shards."""

from dataclasses import dataclass

import numpy as np

from dmspark.mining.core.projection import FrequentPairs, PatternProjector
from dmspark_kernels.arrays import Symbols
from dmspark_kernels.block import Block
from dmspark_kernels.subtrees.rows import PLACEHOLDER, link_nodes
from dmspark_kernels.trie import NEXT_MARK
lazy from dmspark_kernels.shards.rows import gather_trees
lazy from dmspark_kernels.shards.selection import ItemScopes, ItemSelection


@dataclass(frozen=True)
class SubtreeProjector(PatternProjector):
    """The `PatternProjector` of subtrees. A node's scope is its descendants, or its children."""

    label_count: int
    induced: bool

    def find_scopes(self, block: Block) -> ItemScopes:
        ends = link_nodes(block, self.label_count).ends
        return ItemScopes(ends, is_transitive=self.induced, excludes_nested=self.induced)

    def gather_items(self, block: Block, scopes: ItemScopes, selection: ItemSelection) -> Block:
        return gather_trees(block, scopes, selection, PLACEHOLDER)

    def list_extensions(self, prefix: Symbols, pairs: FrequentPairs) -> Symbols:
        rightmost_path: list[int] = []
        for symbol in prefix.tolist():
            depth, code = divmod(symbol, NEXT_MARK)
            rightmost_path[depth:] = [code]
        children = map(pairs.get_second_symbols, rightmost_path)
        return np.concatenate([child + depth * NEXT_MARK for depth, child in enumerate(children)])
