"""Candidate generation for sequences, and counting and matching with the SM-Tree."""

from dataclasses import dataclass

import numpy as np

from dmspark.mining.core.family import CandidateCounter
from dmspark_kernels.arrays import Counts, Indices, Offsets, Symbols
from dmspark_kernels.block import Block
from dmspark_kernels.sequences.candidates import join_candidates
from dmspark_kernels.sequences.pairs import compute_pair_offsets, count_pairs
from dmspark_kernels.sequences.sm_tree import build_automaton, get_node_counts, scan_rows
from dmspark_kernels.sequences.time_constraints import UNBOUNDED_TIME, TimeConstraints
from dmspark_kernels.trie import (
    NEXT_MARK,
    Trie,
    build_trie_index,
    compute_parents,
    compute_subtree_ends,
    materialize_strings,
)


class SMTreeCounter:
    """A `TrieCounter` that runs the merged automata of all candidates in one scan of a row."""

    def __init__(self, candidates: Trie, label_count: int, constraints: TimeConstraints) -> None:
        self._automaton = build_automaton(candidates, label_count)
        self._is_visible = candidates.counts > 0
        self._constraints = constraints
        self._scanned_row_count = 0

    def add_block(self, block: Block) -> None:
        """Count the candidates in `block`."""
        self._scan_block(block, False)

    def get_counts(self) -> Counts:
        """Return the count of each node."""
        return get_node_counts(self._automaton)

    def find_matches(self, block: Block) -> tuple[Indices, Indices]:
        """Return `(row_indices, nodes)` for each visible node that a row contains, by row."""
        row_indices, nodes = self._scan_block(block, True).reshape(-1, 2).T
        is_visible = self._is_visible[nodes]
        return row_indices[is_visible], nodes[is_visible]

    def _scan_block(self, block: Block, report_matches: bool) -> Indices:
        matches = scan_rows(
            block, self._automaton, self._constraints, self._scanned_row_count, report_matches
        )
        self._scanned_row_count += len(block.weights)
        return matches


@dataclass(frozen=True)
class SequenceCandidateCounter(CandidateCounter):
    """The `CandidateCounter` of sequences.

    A first code has one pair counter per label in a later event, followed by one per higher code in
    the same event.
    """

    label_count: int
    constraints: TimeConstraints

    @property
    def kernel_name(self) -> str:
        return "sm-tree"

    def compute_pair_offsets(self) -> Offsets:
        return compute_pair_offsets(self.label_count)

    def count_pairs(self, block: Block, start_code: int, stop_code: int, out: Counts) -> None:
        count_pairs(block, self.constraints, self.label_count, start_code, stop_code, out)

    def decode_pair_symbols(self, first_codes: Indices, counter_indices: Indices) -> Symbols:
        return np.where(
            counter_indices < self.label_count,
            counter_indices + NEXT_MARK,
            counter_indices - self.label_count + first_codes + 1,
        )

    def generate_candidates(self, frequent: Trie, nodes: Indices) -> tuple[Indices, Symbols]:
        parents = compute_parents(frequent)
        candidates = join_candidates(
            build_trie_index(parents, frequent.symbols),
            compute_subtree_ends(frequent),
            materialize_strings(parents, frequent, nodes),
            self.constraints.max_gap != UNBOUNDED_TIME,
        )
        return nodes[candidates[::2]], candidates[1::2].copy()

    def create_counter(self, candidates: Trie, memory_bytes: int) -> SMTreeCounter:
        return SMTreeCounter(candidates, self.label_count, self.constraints)

    def find_matches(self, candidates: Trie, block: Block) -> tuple[Indices, Indices]:
        return SMTreeCounter(candidates, self.label_count, self.constraints).find_matches(block)
