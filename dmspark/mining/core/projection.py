"""The optional protocol with which a family's database is projected into shards."""

from typing import ClassVar, NamedTuple, Protocol

from dmspark_kernels.arrays import Counts, Symbols
from dmspark_kernels.block import Block
lazy from dmspark_kernels.shards.selection import ItemScopes, ItemSelection


class FrequentPairs(NamedTuple):
    """Frequent two-label patterns, in ascending order."""

    #: The first codes and the second symbols, with shape (2, pair_count).
    symbols: Symbols
    counts: Counts

    def get_second_symbols(self, first_code: int) -> Symbols:
        """Return the symbols that follow `first_code` in a frequent pair."""
        start, stop = self.symbols[0].searchsorted([first_code, first_code + 1])
        return self.symbols[1, start:stop]


class PatternProjector(Protocol):
    """Describes which part of a record the patterns with a given prefix can use."""

    #: Whether a prefix's shard is the conditional database of all its symbols but the last, which
    #: are then omitted from the rows. Otherwise the rows start at the prefix's first symbol.
    is_conditional: ClassVar[bool] = False

    def find_scopes(self, block: Block) -> ItemScopes:
        """Return for each item the later items with which it can form a two-label pattern."""

    def gather_items(self, block: Block, scopes: ItemScopes, selection: ItemSelection) -> Block:
        """Return a canonical block with one row for each projection of `selection`."""

    def list_extensions(self, prefix: Symbols, pairs: FrequentPairs) -> Symbols:
        """Return, ascending, every symbol that may extend `prefix` to a frequent pattern."""
