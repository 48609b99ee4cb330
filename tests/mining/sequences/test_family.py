"""The components of the sequence family, on rows that span several 63-bit words."""

import math
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from dmspark.mining.core.tries import allocate_trie, concatenate_tries
from dmspark.mining.sequences import search
from dmspark.mining.sequences.family import SequenceFamily
from dmspark_kernels.block import Block, merge_duplicate_rows
from dmspark_kernels.search import ALL, create_task
from dmspark_kernels.sequences.time_constraints import TimeConstraints
from dmspark_kernels.trie import Trie
from tests.naive import sequences as naive

LABEL_COUNT = 6
LABELS = pa.array(range(LABEL_COUNT))
MAX_LENGTH = 3


def bind_family(**gaps):
    return SequenceFamily(TimeConstraints(**gaps)).bind_labels(LABELS)


def generate_long_records(seed):
    """Return rows of up to four words with skewed labels, and a combination of constraints."""
    rng = random.Random(seed)
    max_event_size, records = rng.choice([1, 3]), []
    for _ in range(5):
        times = sorted(rng.sample(range(400), rng.choice([3, 62, 63, 64, 127, 200])))
        weights = [1, 1, 2, 4, 8, rng.choice([30, 300])]
        events = [
            rng.choices(range(LABEL_COUNT), weights, k=rng.randint(1, max_event_size))
            for _ in times
        ]
        records.append(list(zip(times, map(set, events), strict=True)))
    bounds = {"min_gap": [2, 30, 150], "max_gap": [3, 40, 200], "max_span": [5, 60, 300]}
    gaps = {name: rng.choice(bounds[name]) for bit, name in enumerate(bounds) if seed >> bit & 1}
    return [*records, records[0]], gaps


def encode_records(family, records):
    rows = [[(time, label) for time, event in record for label in event] for record in records]
    marks, codes = zip(*(item for row in rows for item in row), strict=True)
    offsets = np.cumsum([0, *map(len, rows)])
    block = Block(offsets, np.array(codes, np.int32), np.array(marks), np.ones(len(rows), np.int64))
    return family.codec.encode_block(block, np.arange(LABEL_COUNT, dtype=np.int32))


def run_search(family, block, min_count, task_count=1):
    run_task, tries = family.search.prepare_search(block, 3, False), []
    for task_index in range(task_count):
        task = create_task(
            min_count, 1, MAX_LENGTH, ALL, range(task_index, LABEL_COUNT, task_count), 99
        )
        out = allocate_trie(9999)
        node_count = run_task(task, out)
        tries.append(Trie._make(array[:node_count] for array in out))
    return concatenate_tries(tries)


def list_patterns(family, trie):
    patterns = family.codec.decode_patterns(trie, LABELS)["sequence"].to_pylist()
    return [tuple(map(tuple, pattern)) for pattern in patterns]


def list_counts(family, trie):
    counts = trie.counts[trie.counts > 0].tolist()
    return sorted(zip(list_patterns(family, trie), counts, strict=True))


@pytest.mark.parametrize("seed", range(16))
def test_search_pairs_and_sm_tree_agree_with_the_oracle_on_long_rows(seed, monkeypatch):
    monkeypatch.setattr(search, "MIN_WORKSPACE_CAPACITY", 2)
    records, gaps = generate_long_records(seed)
    family = bind_family(**gaps)
    block = merge_duplicate_rows(encode_records(family, records))
    expected = sorted(naive.mine_sequences(records, 3, MAX_LENGTH, **gaps).items())

    searched = run_search(family, block, 3, task_count=1 + seed % 3 * 10)
    assert list_counts(family, searched) == expected

    candidates = run_search(bind_family(), block, 1)
    trie_counter = family.counter.create_counter(candidates, math.inf)
    trie_counter.add_block(block)
    trie_counter.add_block(block)
    counts = trie_counter.get_counts() // 2
    assert list_counts(family, candidates._replace(counts=counts * (counts >= 3))) == expected

    offsets = family.counter.compute_pair_offsets()
    pair_counts = np.zeros(offsets[-1], np.int64)
    family.counter.count_pairs(block, 0, 2, pair_counts)
    family.counter.count_pairs(block, 2, LABEL_COUNT, pair_counts[offsets[2] :])
    indices = np.flatnonzero(pair_counts >= 3)
    first_codes = np.searchsorted(offsets, indices, "right") - 1
    symbols = family.counter.decode_pair_symbols(first_codes, indices - offsets[first_codes])
    pairs = Trie(
        np.tile(np.int32([1, 2]), len(indices)),
        np.column_stack([first_codes, symbols]).ravel(),
        np.column_stack([0 * indices, pair_counts[indices]]).ravel(),
    )
    assert list_counts(family, pairs) == [
        (pattern, count) for pattern, count in expected if naive.count_items(pattern) == 2
    ]


def test_find_matches_pairs_every_row_with_the_visible_patterns_that_it_contains():
    rows = [[0], [1], [0, 2]], [], [[0, 2], [3], [3], [1]]
    records = list(map(naive.time_by_position, rows))
    family = bind_family(max_gap=2)
    block = encode_records(family, records)
    trie = run_search(bind_family(), block, 1)
    patterns = list_patterns(family, trie)
    odd_lengths = trie._replace(counts=trie.lengths % 2 * trie.counts)
    row_indices, nodes = family.counter.find_matches(odd_lengths, block)
    assert Counter(zip(row_indices, (patterns[node] for node in nodes), strict=True)) == Counter(
        (row_index, pattern)
        for row_index, record in enumerate(records)
        for pattern in patterns
        if naive.count_items(pattern) % 2 and naive.contains_pattern(record, pattern, max_gap=2)
    )
