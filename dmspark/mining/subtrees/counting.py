"""Candidate generation for subtrees, and counting and matching with the PD-Tree."""

from dataclasses import dataclass

import numpy as np

from dmspark.mining.core.family import CandidateCounter
from dmspark_kernels.arrays import Counts, Indices, Offsets, Symbols
from dmspark_kernels.block import Block
from dmspark_kernels.subtrees.automaton import build_automaton, get_node_counts
from dmspark_kernels.subtrees.embedded import count_embedded
from dmspark_kernels.subtrees.induced import count_induced
from dmspark_kernels.subtrees.patterns import extend_rightmost
from dmspark_kernels.subtrees.rows import count_pairs, link_nodes
from dmspark_kernels.trie import (
    NEXT_MARK,
    Trie,
    build_trie_index,
    compute_parents,
    compute_subtree_ends,
)


class PDTreeCounter:
    """A `TrieCounter` that runs the merged pushdown automata of all candidates in one scan."""

    def __init__(self, candidates: Trie, label_count: int, induced: bool) -> None:
        self._automaton = build_automaton(candidates, compute_subtree_ends(candidates))
        self._is_visible = candidates.counts > 0
        self._label_count, self._induced = label_count, induced

    def add_block(self, block: Block) -> None:
        """Count the candidates in `block`."""
        self._scan_block(block, False)

    def get_counts(self) -> Counts:
        """Return the count of each node."""
        return get_node_counts(self._automaton)

    def find_matches(self, block: Block) -> tuple[Indices, Indices]:
        """Return `(row_indices, nodes)` for each visible node that a row contains."""
        matches = self._scan_block(block, True)
        row_indices, nodes = np.divmod(matches, max(len(self._is_visible), 1))
        is_visible = self._is_visible[nodes]
        return row_indices[is_visible], nodes[is_visible]

    def _scan_block(self, block: Block, report_matches: bool) -> Indices:
        """Count a block; with `report_matches`, return `row * node_count + node` per match."""
        if self._induced:
            return count_induced(self._automaton, block, report_matches)
        links = link_nodes(block, self._label_count)
        return count_embedded(self._automaton, block, links, self._label_count, report_matches)


@dataclass(frozen=True)
class SubtreeCandidateCounter(CandidateCounter):
    """The `CandidateCounter` of subtrees. Pair counters form a parent-by-child matrix."""

    label_count: int
    induced: bool

    @property
    def kernel_name(self) -> str:
        return "pd-tree"

    def compute_pair_offsets(self) -> Offsets:
        return np.arange(self.label_count + 1) * self.label_count

    def count_pairs(self, block: Block, start_code: int, stop_code: int, out: Counts) -> None:
        links = link_nodes(block, self.label_count)
        count_pairs(block, links, self.induced, self.label_count, start_code, stop_code, out)

    def decode_pair_symbols(self, first_codes: Indices, counter_indices: Indices) -> Symbols:
        return counter_indices + NEXT_MARK

    def generate_candidates(self, frequent: Trie, nodes: Indices) -> tuple[Indices, Symbols]:
        trie_index = build_trie_index(compute_parents(frequent), frequent.symbols)
        subtree_ends = compute_subtree_ends(frequent)
        return extend_rightmost(frequent, trie_index, subtree_ends, nodes, self.induced)

    def create_counter(self, candidates: Trie, memory_bytes: int) -> PDTreeCounter:
        return PDTreeCounter(candidates, self.label_count, self.induced)

    def find_matches(self, candidates: Trie, block: Block) -> tuple[Indices, Indices]:
        return PDTreeCounter(candidates, self.label_count, self.induced).find_matches(block)
