"""Rules that the workers write equal those derived in memory, which other tests check."""

import tempfile
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from dmspark.engine import joins
from dmspark.errors import InputError, LimitError
from tests.mining.sequences.test_jobs import (
    gap_strategy,
    kind_strategy,
    record_strategy,
    to_event_log,
)
from tests.naive import itemsets as naive
from tests.result_views import get_rule_measures, get_sorted_rows

item_lists = st.lists(st.integers(0, 6), min_size=1, max_size=4)
rule_option_strategy = st.fixed_dictionaries(
    {"min_confidence": st.sampled_from([0, 0.5, 0.75]), "max_consequent": st.integers(0, 2)},
    optional={
        "kind": st.sampled_from(["closed", "maximal"]),
        "consequent": item_lists,
        "non_redundant": st.just(True),
        "correction": st.sampled_from(["bh", "holm"]),
        "min_lift": st.just(1),
        "sort_by": st.sampled_from(["count", "conviction", "fisher_p"]),
        "top": st.integers(1, 20),
    },
)


@contextmanager
def limit_buckets(bucket_bytes):
    """Make the joins of a job with memory="1MB" use buckets of `bucket_bytes`."""
    with patch.object(joins, "BUCKET_MEMORY_FRACTION", bucket_bytes / (1 << 20)):
        yield {"memory": "1MB"}


def generate_baskets(basket_count, item_count, density):
    rng = np.random.default_rng(0)
    matrix = rng.random((basket_count, item_count)) < density * (
        rng.random((basket_count, 1)) + 0.5
    )
    return [np.flatnonzero(row).tolist() for row in matrix]


def assert_equal_results(written, expected):
    assert written.lazy_table is not None
    assert written.schema.names == expected.schema.names
    assert get_sorted_rows(written.to_arrow()) == get_sorted_rows(expected.to_arrow())
    assert written.stats.rows == expected.stats.rows
    assert sorted(written.stats.notes) == sorted(expected.stats.notes)


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.integers(0, 6), max_size=6), min_size=1, max_size=25),
    rule_option_strategy,
    st.sampled_from([400, 1 << 18]),
)
def test_written_rules_equal_those_in_memory(baskets, options, bucket_bytes):
    with tempfile.TemporaryDirectory() as directory, limit_buckets(bucket_bytes) as memory:
        written = dm.mine_rules(baskets, min_count=1, output=f"{directory}/r/", **options, **memory)
        assert_equal_results(written, dm.mine_rules(baskets, min_count=1, **options))


@pytest.mark.parametrize(
    ("bucket_bytes", "options"),
    [
        (1 << 18, {"sort_by": "lift", "top": 40}),
        (3000, {"max_consequent": 2, "correction": "holm", "having": "adjusted_p<0.9"}),
        (3000, {"kind": "maximal"}),
    ],
)
def test_every_join_runs_on_both_engines(bucket_bytes, options, engine_options, tmp_path):
    baskets = generate_baskets(300, 8, 0.6)
    with limit_buckets(bucket_bytes) as memory:
        written = dm.mine_rules(
            baskets, min_count=25, output=tmp_path / "r", **options, **memory, **engine_options
        )
    assert len(written) >= 40
    assert_equal_results(dm.load(tmp_path / "r"), dm.mine_rules(baskets, min_count=25, **options))


def test_replicas_of_the_itemsets_split_each_itemset_once(tmp_path):
    baskets, options = generate_baskets(20, 12, 0.9), {"min_count": 2, "min_confidence": 0.99}
    written = dm.mine_rules(baskets, workers=3, output=tmp_path / "r", **options)
    assert get_rule_measures(written) == get_rule_measures(dm.mine_rules(baskets, **options))


def test_a_chunk_is_split_when_its_subsets_exceed_the_memory(tmp_path):
    baskets = [[*range(start, start + 12)] for start in range(0, 96, 12)] * 2
    options = {"min_count": 2, "kind": "closed", "max_consequent": 0}
    written = dm.mine_rules(baskets, memory="1MB", output=tmp_path / "r", **options)
    assert len(written) == 8 * (2**12 - 2)
    assert_equal_results(written, dm.mine_rules(baskets, **options))


def test_an_itemset_whose_rules_exceed_the_memory_is_refused(tmp_path):
    options = {"min_count": 1, "kind": "closed", "max_consequent": 0, "memory": "1MB"}
    with pytest.raises(LimitError, match="one itemset of 40 items"):
        dm.mine_rules([list(range(40))], output=tmp_path / "r", **options)


def test_subset_counts_are_summed_over_shards_of_the_records(tmp_path):
    baskets, options = generate_baskets(30_000, 7, 0.6), {"min_count": 3000, "kind": "maximal"}
    written = dm.mine_rules(baskets, memory="1MB", output=tmp_path / "r", **options)
    assert_equal_results(written, dm.mine_rules(baskets, **options))


def test_only_an_explicit_max_rules_limits_the_output(tmp_path):
    itemsets = dm.mine_itemsets([list("abcd")], min_count=1, max_patterns=15)
    with pytest.raises(LimitError, match="more than 27 rules"):
        itemsets.rules(max_rules=27, output=tmp_path / "r")
    assert len(itemsets.rules(output=tmp_path / "r")) == 28


def test_rules_of_a_loaded_directory_equal_the_oracle(tmp_path):
    baskets = generate_baskets(40, 6, 0.6)
    dm.mine_itemsets(baskets, min_count=4, kind="closed", output=tmp_path / "i")
    itemsets = dm.load(tmp_path / "i")
    with pytest.raises(InputError, match="pass the input"):
        itemsets.rules(output=tmp_path / "r")
    with pytest.raises(InputError, match="pass the same data"):
        itemsets.rules([[0], *baskets[1:-1], [1]], output=tmp_path / "r")
    expected = naive.derive_rules(baskets, naive.mine_itemsets(baskets, 4, "closed", 1), 0.5, 1)
    assert get_rule_measures(itemsets.rules(baskets, output=tmp_path / "r")) == expected


@pytest.mark.parametrize("kind", ["all", "closed"])
def test_written_rules_have_names_and_codes(kind, tmp_path):
    rows = {"order": [1, 1, 2, 2, 3], "sku": [7, 8, 7, 8, 7], "name": list("zazaz")}
    options = {"by": "order", "item": "sku", "label": "name", "min_count": 2, "kind": kind}
    written = dm.mine_rules(rows, consequent="z", output=tmp_path / "r", **options)
    assert written.to_arrow()["antecedent_codes"].to_pylist() == [[8]]
    assert_equal_results(written, dm.mine_rules(rows, consequent="z", **options))


@settings(max_examples=30)
@given(record_strategy, gap_strategy, kind_strategy, st.none() | st.integers(1, 5), st.booleans())
def test_written_sequential_rules_equal_those_in_memory(records, gaps, kind, top, is_sharded):
    options = {"min_count": 2, "min_confidence": 0.5, "kind": kind, "top": top, **gaps}
    options |= to_event_log(records)
    with (
        tempfile.TemporaryDirectory() as directory,
        limit_buckets(600 if is_sharded else 1 << 18) as memory,
    ):
        written = dm.mine_sequences(output=f"{directory}/r/", **options, **memory)
        assert_equal_results(written, dm.mine_sequences(**options))


def test_sequential_rules_of_a_result_run_on_its_engine(engine_options, tmp_path):
    sequences = list(map(list, ["abcab", "baabc", "abbac", "ab"]))
    patterns = dm.mine_sequences(sequences, min_count=2, max_gap=2, **engine_options)
    written = patterns.rules(min_confidence=0.3, output=tmp_path / "r")
    expected = dm.mine_sequences(sequences, min_count=2, max_gap=2, min_confidence=0.3)
    assert_equal_results(written, expected)


def test_loaded_sequences_give_rules_without_their_input(tmp_path):
    sequences = list(map(list, ["abcab", "baabc", "abbac", "adb", "dcd"]))
    dm.mine_sequences(sequences, min_count=2, output=tmp_path / "s")
    patterns = dm.load(tmp_path / "s")
    with limit_buckets(300) as memory:
        written = patterns.rules(min_confidence=0.6, output=tmp_path / "r", **memory)
    assert len(written) > 10
    assert_equal_results(written, patterns.rules(min_confidence=0.6))
