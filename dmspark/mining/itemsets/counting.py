"""Candidate generation, counting and matching for itemsets."""

from dataclasses import dataclass
from functools import partial
from sys import maxsize

import numpy as np

from dmspark.mining.core.family import CandidateCounter, TrieCounter
from dmspark_kernels.arrays import Codes, Counts, Indices, Offsets, Symbols
from dmspark_kernels.block import Block
from dmspark_kernels.buffers import GrowableBuffer
from dmspark_kernels.itemsets.candidates import join_siblings
from dmspark_kernels.itemsets.cubic_counter import count_pairs
from dmspark_kernels.rules.matching import (
    build_itemset_index,
    collect_row_values,
    list_contained_itemsets,
)
from dmspark_kernels.search import UNLIMITED
from dmspark_kernels.trie import Trie, build_trie_index, compute_parents, compute_subtree_ends
lazy from dmspark.mining.itemsets.cubic import CubicCounter
lazy from dmspark.mining.itemsets.itemset_code import ItemsetCodeCounter


@dataclass(frozen=True)
class ItemsetCandidateCounter(CandidateCounter):
    """The `CandidateCounter` of itemsets. Pair counters form an upper triangular matrix."""

    label_count: int
    #: The value of the option `counter`.
    method: str = "auto"
    #: With a taxonomy: the code of each label's nearest frequent ancestor, or -1.
    parents: Codes | None = None
    max_length: int = UNLIMITED

    @property
    def kernel_name(self) -> str:
        return "itemset-code" if self.method == "codes" else "cubic"

    def compute_pair_offsets(self) -> Offsets:
        first_codes = np.arange(self.label_count + 1)
        return first_codes * (2 * self.label_count - first_codes - 1) // 2

    def count_pairs(self, block: Block, start_code: int, stop_code: int, out: Counts) -> None:
        offsets = self.compute_pair_offsets()
        count_pairs(block, offsets, start_code, stop_code, out)
        if self.parents is None:
            return
        # Clearing the pairs of a label and its ancestor keeps them out of every candidate.
        codes, ancestors = np.arange(self.label_count), self.parents
        while len(codes := codes[ancestors >= 0]):
            ancestors = ancestors[ancestors >= 0]
            first, second = np.minimum(codes, ancestors), np.maximum(codes, ancestors)
            counter_indices = offsets[first] - offsets[start_code] + second - first - 1
            out[counter_indices[(start_code <= first) & (first < stop_code)]] = 0
            ancestors = self.parents[ancestors]

    def decode_pair_symbols(self, first_codes: Indices, counter_indices: Indices) -> Symbols:
        return first_codes + 1 + counter_indices

    def generate_candidates(self, frequent: Trie, nodes: Indices) -> tuple[Indices, Symbols]:
        nodes = nodes[frequent.lengths[nodes] < self.max_length]
        trie_index = build_trie_index(compute_parents(frequent), frequent.symbols)
        subtree_ends = compute_subtree_ends(frequent)
        output = GrowableBuffer(
            lambda capacity: (np.empty(capacity, np.int64), np.empty(capacity, np.int64)),
            16 * len(nodes) + (1 << 20),
            maxsize,
            MemoryError,
            growth_factor=1,
        )
        candidate_count = output.fill(
            lambda arrays: join_siblings(frequent, trie_index, subtree_ends, nodes, *arrays)
        )
        parents, symbols = output.storage
        return parents[:candidate_count], symbols[:candidate_count]

    def create_counter(self, candidates: Trie, memory_bytes: int) -> TrieCounter:
        if self.method == "codes":
            return ItemsetCodeCounter(candidates, self.label_count, memory_bytes)
        return CubicCounter(candidates, self.label_count, memory_bytes, self.method)

    def find_matches(self, candidates: Trie, block: Block) -> tuple[Indices, Indices]:
        itemset_index = build_itemset_index(candidates, self.label_count)
        list_matches = partial(list_contained_itemsets, itemset_index, candidates.counts)
        return collect_row_values(list_matches, block)
