"""The depth-first search for itemsets."""

from dataclasses import dataclass

import numpy as np

from dmspark.errors import LimitError
from dmspark.mining.core.family import PatternSearch, SearchFunction
from dmspark.mining.core.subsumption import hide_subsumed_patterns
from dmspark.mining.core.tries import canonicalize_trie
from dmspark.mining.itemsets.codec import MAX_ITEMS, ItemsetCodec
from dmspark_kernels.arrays import Codes, Indices, lengths_to_offsets
from dmspark_kernels.block import Block
from dmspark_kernels.itemsets.candidates import leave_one_out
from dmspark_kernels.itemsets.search import ItemsetSearcher
from dmspark_kernels.itemsets.taxonomy import NO_PARENTS
from dmspark_kernels.search import UNLIMITED, SearchTask
from dmspark_kernels.trie import SymbolStrings, Trie


@dataclass(frozen=True)
class ItemsetSearch(PatternSearch):
    """The `PatternSearch` of itemsets."""

    label_count: int
    #: With a taxonomy: the code of each label's nearest frequent ancestor, or -1.
    parents: Codes | None = None
    max_length: int = UNLIMITED

    @property
    def finds_condensed(self) -> bool:
        return self.parents is None

    @property
    def has_stable_order(self) -> bool:
        # Each task enumerates the perfect extensions of its own part of a subtree.
        return False

    def prepare_search(self, block: Block, thread_count: int, is_shard: bool) -> SearchFunction:
        if len(block.codes) + len(block.weights) > MAX_ITEMS:
            raise LimitError(
                f'the grow plan supports at most {MAX_ITEMS:,} items: use plan="count"'
            )
        parents = NO_PARENTS if self.parents is None else self.parents
        searcher = ItemsetSearcher(
            block, self.label_count, thread_count, is_shard, parents, _make_workspace_error
        )

        def run_task(task: SearchTask, out: Trie) -> int:
            return searcher(task._replace(max_length=min(task.max_length, self.max_length)), out)

        return run_task

    def filter_condensed(self, frequent: Trie, kind: int) -> Trie:
        if self.parents is not None:
            frequent = canonicalize_trie(ItemsetCodec(), frequent)
        return hide_subsumed_patterns(frequent, kind, _list_subsets)


def _list_subsets(itemsets: SymbolStrings) -> tuple[SymbolStrings, Indices]:
    lengths = np.diff(itemsets.offsets)
    itemset_indices = np.repeat(np.arange(len(lengths)), lengths)
    offsets = lengths_to_offsets(lengths[itemset_indices] - 1)
    symbols = np.empty(offsets[-1], np.int64)
    leave_one_out(itemsets, symbols)
    return SymbolStrings(offsets, symbols), itemset_indices


def _make_workspace_error() -> LimitError:
    return LimitError(
        'the depth-first search of these baskets exceeds its workspace: use plan="count", or '
        "raise min_support or min_count"
    )
