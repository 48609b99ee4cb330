"""Candidate generation for subgraphs, and counting and matching with a trie of DFS codes."""

from dataclasses import dataclass, field

import numpy as np

from dmspark.mining.core.family import CandidateCounter
from dmspark_kernels.arrays import Counts, Indices, Offsets, Symbols
from dmspark_kernels.block import Block
from dmspark_kernels.subgraphs.candidates import extend_patterns
from dmspark_kernels.subgraphs.codes import ArcTypes
from dmspark_kernels.subgraphs.matching import build_matcher, match_graphs
from dmspark_kernels.subgraphs.pairs import compute_pair_offsets, count_pairs, decode_pairs
from dmspark_kernels.subgraphs.rows import build_adjacency
from dmspark_kernels.trie import (
    Trie,
    build_trie_index,
    compute_parents,
    compute_subtree_ends,
    materialize_strings,
)


class CodeTrieCounter:
    """A `TrieCounter` that matches all candidates in one backtracking search of each graph."""

    def __init__(self, candidates: Trie, arc_types: ArcTypes) -> None:
        trie_index = build_trie_index(compute_parents(candidates), candidates.symbols)
        self._matcher = build_matcher(candidates, trie_index, compute_subtree_ends(candidates))
        self._counts, self._arc_types = np.zeros(len(candidates.counts), np.int64), arc_types

    def add_block(self, block: Block) -> None:
        """Count the candidates in `block`."""
        match_graphs(self._matcher, build_adjacency(block, self._arc_types), self._counts, False)

    def get_counts(self) -> Counts:
        """Return the count of each node."""
        return self._counts

    def find_matches(self, block: Block) -> tuple[Indices, Indices]:
        """Return `(row_indices, nodes)` for each visible node that a row contains."""
        graphs = build_adjacency(block, self._arc_types)
        matches = match_graphs(self._matcher, graphs, self._counts, True)
        return np.divmod(matches, max(len(self._counts), 1))


@dataclass(frozen=True)
class SubgraphCandidateCounter(CandidateCounter):
    """The `CandidateCounter` of subgraphs. Only edges that can share a node have a pair counter."""

    arc_types: ArcTypes = field(repr=False)

    @property
    def kernel_name(self) -> str:
        return "code-trie"

    def compute_pair_offsets(self) -> Offsets:
        return compute_pair_offsets(self.arc_types)

    def count_pairs(self, block: Block, start_code: int, stop_code: int, out: Counts) -> None:
        graphs, offsets = build_adjacency(block, self.arc_types), self.compute_pair_offsets()
        count_pairs(graphs, self.arc_types, offsets, (start_code, stop_code), out)

    def decode_pair_symbols(self, first_codes: Indices, counter_indices: Indices) -> Symbols:
        return decode_pairs(self.arc_types, first_codes, counter_indices)

    def generate_candidates(self, frequent: Trie, nodes: Indices) -> tuple[Indices, Symbols]:
        parents = compute_parents(frequent)
        patterns = materialize_strings(parents, frequent, nodes)
        trie_index = build_trie_index(parents, frequent.symbols)
        pattern_indices, symbols = extend_patterns(patterns, trie_index, self.arc_types)
        return nodes[pattern_indices], symbols

    def create_counter(self, candidates: Trie, memory_bytes: int) -> CodeTrieCounter:
        return CodeTrieCounter(candidates, self.arc_types)

    def find_matches(self, candidates: Trie, block: Block) -> tuple[Indices, Indices]:
        return CodeTrieCounter(candidates, self.arc_types).find_matches(block)
