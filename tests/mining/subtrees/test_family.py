"""The components of the subtree family, against the node-deletion oracle."""

import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmspark.mining.core.tries import allocate_trie
from dmspark.mining.subtrees import search as subtree_search
from dmspark.mining.subtrees.family import SubtreeFamily
from dmspark_kernels.block import Block, merge_duplicate_rows
from dmspark_kernels.search import ALL, UNLIMITED, create_task
from dmspark_kernels.subtrees.patterns import delete_nodes
from dmspark_kernels.trie import OUTPUT_OVERFLOW, SymbolStrings, Trie
from tests.naive import subtrees as naive
from tests.naive.subtrees import forest_strategy, parse_tree

LABELS = "ABCDE"
both_kinds = pytest.mark.parametrize("induced", [False, True])


def bind_family(induced):
    return SubtreeFamily(induced).bind_labels(pa.array(list(LABELS)))


def make_block(trees, induced, dropped=""):
    nodes = [node for nodes in trees for node in nodes]
    block = Block(
        np.cumsum([0, *map(len, trees)]),
        np.array([LABELS.index(label) for label, _ in nodes], np.int32),
        np.array([depth for _, depth in nodes], np.int64),
        np.ones(len(trees), np.int64),
    )
    codes = [-1 if label in dropped else code for code, label in enumerate(LABELS)]
    return bind_family(induced).codec.encode_block(block, np.array(codes, np.int32))


def to_symbol(node):
    return node[1] << 32 | LABELS.index(node[0])


def to_node(value):
    return LABELS[value & 0xFFFFFFFF], value >> 32


def make_trie(patterns):
    """Return all prefixes in trie order, and a trie in which only `patterns` are visible."""
    prefixes = {pattern[:length] for pattern in patterns for length in range(1, len(pattern) + 1)}
    ordered = sorted(prefixes, key=lambda pattern: list(map(to_symbol, pattern)))
    return ordered, Trie(
        np.array(list(map(len, ordered)), np.int32),
        np.array([to_symbol(pattern[-1]) for pattern in ordered], np.int64),
        np.array([pattern in patterns for pattern in ordered], np.int64),
    )


def make_task(min_count, max_length=UNLIMITED, task_index=0, task_count=1):
    return create_task(
        min_count, 1, max_length, ALL, range(task_index, len(LABELS), task_count), 999
    )


def run_search(block, induced, min_count, max_length=UNLIMITED, task_count=1):
    search, actual, out = (
        bind_family(induced).search.prepare_search(block, 3, False),
        Counter(),
        allocate_trie(1 << 16),
    )
    for task_index in range(task_count):
        size, path = search(make_task(min_count, max_length, task_index, task_count), out), []
        for length, last, count in zip(*(array[:size].tolist() for array in out), strict=True):
            path[length - 1 :] = [to_node(last)]
            actual[tuple(path)] += count
    return dict(actual)


def count_patterns(patterns, blocks, induced):
    ordered, trie = make_trie(patterns)
    counter = bind_family(induced).counter.create_counter(trie, 1 << 20)
    for block in blocks:
        counter.add_block(block)
    return {
        pattern: count
        for pattern, count in zip(ordered, counter.get_counts().tolist(), strict=True)
        if count
    }


def generate_tree(rng, labels, size):
    depths = [0]
    for _ in range(size - 1):
        depths.append(rng.choice([depths[-1] + 1, rng.randint(1, depths[-1] + 1)]))
    return tuple((rng.choice(labels), depth) for depth in depths)


@pytest.mark.parametrize(
    ("pattern", "data", "induced", "is_contained"),
    [
        ("A(B(C))", "A(B, B(C))", False, True),
        ("A(B, C)", "A(B(B, C))", False, True),
        ("A(B(C), D)", "A(B(C, B, D))", False, False),
        ("A(B)", "A(A, B)", True, True),
        ("A(C)", "A(B(C))", True, False),
    ],
)
def test_labels_that_repeat_on_a_path_are_matched_exactly(pattern, data, induced, is_contained):
    block = make_block([parse_tree(data)], induced)
    assert (parse_tree(pattern) in run_search(block, induced, 1)) == is_contained
    assert (
        parse_tree(pattern) in count_patterns({parse_tree(pattern)}, [block], induced)
    ) == is_contained


@both_kinds
@pytest.mark.parametrize(("labels", "max_nodes"), [("AB", 6), ("ABC", 5)])
def test_every_small_tree_matches_exactly_its_subtrees(labels, max_nodes, induced):
    trees = naive.list_all_trees(labels, max_nodes)
    ordered, trie = make_trie(set(trees))
    block = make_block(trees, induced)
    rows, nodes = bind_family(induced).counter.find_matches(trie, block)
    matches = [
        (row, ordered[node]) for row, node in zip(rows.tolist(), nodes.tolist(), strict=True)
    ]
    assert Counter(matches) == Counter(
        (row, subtree)
        for row, data in enumerate(trees)
        for subtree in naive.list_subtrees(data, induced)
    )
    assert run_search(block, induced, 1) == naive.mine_subtrees(trees, 1, induced)


@both_kinds
def test_random_deep_trees_give_the_oracles_counts(induced):
    rng = random.Random(4)
    for _ in range(150):
        labels = rng.choice(["A", "AB", "ABC", "ABCDE"])
        trees = [generate_tree(rng, labels, rng.randint(6, 11)) for _ in range(rng.randint(1, 3))]
        block, expected = make_block(trees, induced), naive.mine_subtrees(trees, 1, induced)
        assert run_search(block, induced, 1) == expected
        assert run_search(block, induced, 2) == {
            pattern: count for pattern, count in expected.items() if count >= 2
        }
        others = naive.list_subtrees(generate_tree(rng, labels, 9), induced)
        assert count_patterns(others | set(expected), [block], induced) == expected


@both_kinds
@given(
    forest_strategy(),
    st.integers(1, 3),
    st.integers(1, 9),
    st.integers(1, 5),
    st.sets(st.sampled_from("AC")),
)
def test_search_tasks_partition_the_patterns_whichever_labels_are_dropped(
    induced, trees, min_count, max_length, task_count, dropped
):
    block = merge_duplicate_rows(make_block(trees + trees[:1], induced, dropped))
    assert run_search(block, induced, min_count, max_length, task_count) == {
        pattern: count
        for pattern, count in naive.mine_subtrees(trees + trees[:1], min_count, induced).items()
        if len(pattern) <= max_length and not dropped & {label for label, _ in pattern}
    }


@both_kinds
@given(forest_strategy(), forest_strategy(3), st.sets(st.sampled_from("AC")))
def test_the_pd_tree_counts_any_candidates_over_several_blocks(induced, trees, patterns, dropped):
    blocks = [
        merge_duplicate_rows(make_block(batch, induced, dropped))
        for batch in (trees, trees[:2] * 2)
    ]
    expected = naive.mine_subtrees(trees + trees[:2] * 2, 1, induced)
    assert count_patterns(set(patterns), blocks, induced) == {
        pattern: expected[pattern]
        for pattern in make_trie(set(patterns))[0]
        if pattern in expected and not dropped & {label for label, _ in pattern}
    }


@both_kinds
@given(forest_strategy())
def test_pairs_are_counted_in_tiles(induced, trees):
    counter, labels, actual = bind_family(induced).counter, len(LABELS), {}
    offsets = counter.compute_pair_offsets()
    for start_code, stop_code in [(0, 1), (1, labels)]:
        out = np.zeros(offsets[stop_code] - offsets[start_code], np.int64)
        counter.count_pairs(make_block(trees, induced, "D"), start_code, stop_code, out)
        first_codes, indices = np.divmod(np.flatnonzero(out) + offsets[start_code], labels)
        second_symbols = counter.decode_pair_symbols(first_codes, indices)
        for first, second, count in zip(first_codes, second_symbols, out[out > 0], strict=True):
            actual[to_node(first), to_node(second)] = count
    expected = naive.mine_subtrees(trees, 1, induced)
    assert actual == {
        pattern: count
        for pattern, count in expected.items()
        if len(pattern) == 2 and "D" not in dict(pattern)
    }


@both_kinds
@given(forest_strategy())
def test_sub_patterns_are_the_deletions(induced, trees):
    symbols = np.array([to_symbol(node) for nodes in trees for node in nodes])
    subpatterns, row_indices = delete_nodes(
        SymbolStrings(np.cumsum([0, *map(len, trees)]), symbols), induced
    )
    patterns = np.split(subpatterns.symbols, subpatterns.offsets[1:])
    assert {
        (row_index, tuple(map(to_node, patterns[index])))
        for index, row_index in enumerate(row_indices)
    } == {
        (row, smaller)
        for row, nodes in enumerate(trees)
        for smaller in naive.list_deletions(nodes, induced)
    }


@both_kinds
@given(forest_strategy(4))
def test_candidates_are_the_extensions_whose_sub_patterns_are_all_frequent(induced, trees):
    frequent = {
        pattern
        for pattern in naive.mine_subtrees(trees, min(2, len(trees)), induced)
        if len(pattern) <= 4
    }
    ordered, trie = make_trie(frequent)
    nodes, symbols = bind_family(induced).counter.generate_candidates(
        trie, np.flatnonzero(trie.lengths > 1)
    )
    actual = [(*ordered[node], to_node(last)) for node, last in zip(nodes, symbols, strict=True)]
    assert sorted(actual) == sorted(
        (*pattern, (label, depth))
        for pattern in frequent
        for label in LABELS
        for depth in range(1, pattern[-1][1] + 2)
        if len(pattern) > 1
        and frequent.issuperset(naive.list_deletions((*pattern, (label, depth)), induced))
    )


@both_kinds
def test_a_search_reports_output_overflow(induced):
    search = bind_family(induced).search.prepare_search(
        make_block([parse_tree("A(B, C, D(E))")], induced), 1, False
    )
    size = search(make_task(1), allocate_trie(100))
    assert [search(make_task(1), allocate_trie(nodes)) for nodes in range(size + 1)] == [
        OUTPUT_OVERFLOW
    ] * size + [size]


@both_kinds
def test_a_search_retries_after_workspace_overflow(induced, monkeypatch):
    monkeypatch.setattr(subtree_search, "EXTRA_WORKSPACE_CAPACITY", 16)
    trees = [parse_tree("A(A(A(B, A(A, B)), A(B)), B, A)")]
    assert run_search(make_block(trees, induced), induced, 1) == naive.mine_subtrees(
        trees, 1, induced
    )
