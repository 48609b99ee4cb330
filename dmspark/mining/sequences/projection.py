"""Projection of sequences into shards."""

from dataclasses import dataclass

from dmspark.mining.core.projection import FrequentPairs, PatternProjector
from dmspark_kernels.arrays import Symbols
from dmspark_kernels.block import Block
from dmspark_kernels.sequences.time_constraints import NO_TIME_CONSTRAINTS, TimeConstraints
from dmspark_kernels.trie import NEXT_MARK
lazy from dmspark_kernels.shards.rows import find_window_ends, gather_sequences
lazy from dmspark_kernels.shards.selection import ItemScopes, ItemSelection


@dataclass(frozen=True)
class SequenceProjector(PatternProjector):
    """The `PatternProjector` of sequences. An item's scope is the time window after it."""

    constraints: TimeConstraints

    def find_scopes(self, block: Block) -> ItemScopes:
        # Under max_gap, only consecutive labels of a frequent pattern must be a frequent pair.
        _, max_gap, max_span = self.constraints
        return ItemScopes(find_window_ends(block, min(max_gap, max_span)), max_gap < max_span)

    def gather_items(self, block: Block, scopes: ItemScopes, selection: ItemSelection) -> Block:
        return gather_sequences(block, selection, self.constraints != NO_TIME_CONSTRAINTS)

    def list_extensions(self, prefix: Symbols, pairs: FrequentPairs) -> Symbols:
        event, code = divmod(int(prefix[-1]), NEXT_MARK)
        return pairs.get_second_symbols(code) + event * NEXT_MARK
