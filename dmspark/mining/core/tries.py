"""Construction, splitting and merging of pattern tries."""

import itertools
from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np

from dmspark.mining.core.family import PatternCodec
from dmspark_kernels.arrays import Flags, Indices, Lengths, Symbols, lengths_to_offsets
from dmspark_kernels.lattice.nodes import insert_patterns, list_preorder
from dmspark_kernels.trie import ABSENT, SymbolStrings, Trie, TrieIndex, count_visible

#: The size of one node: its length, symbol and count.
NODE_BYTES = 20


def allocate_trie(capacity: int) -> Trie:
    """Allocate an output trie of `capacity` nodes, all hidden."""
    return Trie(
        np.empty(capacity, np.int32), np.empty(capacity, np.int64), np.zeros(capacity, np.int64)
    )


def allocate_trie_index(capacity: int) -> TrieIndex:
    """Allocate an empty index for up to `capacity` nodes."""
    slots = np.full(2 << (capacity - 1).bit_length(), ABSENT, np.int64)
    return TrieIndex(np.empty(capacity, np.int64), np.empty(capacity, np.int64), slots)


def count_patterns(patterns: Trie) -> int:
    """Return the number of visible nodes."""
    return int(np.count_nonzero(patterns.counts))


def extract_trie(trie_index: TrieIndex, lengths: Lengths, mask: Flags) -> tuple[Trie, Indices]:
    """Return the masked nodes with count 1, below their hidden ancestors, and their old indices."""
    nodes = list_preorder(trie_index.parents, trie_index.symbols, mask)
    return Trie(lengths[nodes], trie_index.symbols[nodes], mask[nodes].astype(np.int64)), nodes


def build_trie(patterns: SymbolStrings) -> tuple[Trie, Indices]:
    """Return a trie of non-empty `patterns` with ascending siblings, and each pattern's node."""
    capacity = len(patterns.symbols)
    trie_index, lengths = allocate_trie_index(capacity), np.empty(capacity, np.int32)
    inserted_nodes = np.empty(len(patterns.offsets) - 1, np.int64)
    node_count = insert_patterns(trie_index, lengths, 0, patterns, 0, inserted_nodes)
    is_pattern = np.zeros(node_count, np.bool_)
    is_pattern[inserted_nodes] = True
    trie, preorder = extract_trie(trie_index, lengths, is_pattern)
    preorder_indices = np.empty(len(preorder), np.int64)
    preorder_indices[preorder] = np.arange(len(preorder))
    return trie, preorder_indices[inserted_nodes]


def canonicalize_trie(codec: PatternCodec, patterns: Trie) -> Trie:
    """Rebuild a trie with canonical symbol order and no duplicate prefixes, preserving counts."""
    trie, nodes = build_trie(codec.materialize_patterns(patterns))
    trie.counts[nodes] = patterns.counts[patterns.counts > 0]
    return trie


def split_trie(trie: Trie, max_nodes: int) -> Iterator[tuple[slice, Trie]]:
    """Yield node ranges of at most `max_nodes`, each as a trie prefixed by its hidden ancestors."""
    node_count = len(trie.lengths)
    section_count = -(-node_count // max_nodes)
    if section_count <= 1:
        yield slice(0, node_count), trie
        return
    last_node_by_length = np.zeros(int(trie.lengths.max()) + 1, np.int64)
    bounds = (index * node_count // section_count for index in range(section_count + 1))
    for start, stop in itertools.pairwise(bounds):
        lengths, symbols, counts = (array[start:stop] for array in trie)
        ancestor_lengths = np.arange(1, lengths[0], dtype=np.int32)
        section = Trie(
            np.concatenate([ancestor_lengths, lengths]),
            np.concatenate([trie.symbols[last_node_by_length[ancestor_lengths]], symbols]),
            np.concatenate([np.zeros(len(ancestor_lengths), np.int64), counts]),
        )
        yield slice(start, stop), section
        np.maximum.at(last_node_by_length, lengths, np.arange(start, stop))


def split_by_symbol_count(trie: Trie, max_symbols: int) -> Iterator[Trie]:
    """Yield sections whose materialized patterns have at most about `max_symbols` symbols."""
    if count_visible(trie)[1] <= max_symbols:
        return iter([trie])
    max_nodes = max(1, max_symbols // int(trie.lengths.max()))
    return (section for _, section in split_trie(trie, max_nodes))


def concatenate_tries(tries: Sequence[Trie]) -> Trie:
    """Concatenate the node arrays of at least one trie."""
    return tries[0] if len(tries) == 1 else Trie(*map(np.concatenate, zip(*tries, strict=True)))


def prepend_stem(stem: Symbols, trie: Trie) -> Trie:
    """Return the patterns of `trie`, each preceded by the symbols of `stem` as hidden nodes."""
    if not len(stem):
        return trie
    path = Trie(np.arange(1, len(stem) + 1, dtype=np.int32), stem, np.zeros_like(stem))
    return concatenate_tries([path, trie._replace(lengths=trie.lengths + len(stem))])


def coalesce_tries(tries: Sequence[Trie], min_nodes: int) -> Iterator[Trie]:
    """Concatenate consecutive small tries into tries of about `min_nodes` nodes or more."""
    group_indices = lengths_to_offsets([len(trie.counts) for trie in tries])[:-1] // min_nodes
    for _, group in itertools.groupby(zip(group_indices, tries, strict=True), itemgetter(0)):
        yield concatenate_tries([trie for _, trie in group])
