"""The encoding and the multi-threaded preparation that precede a search."""

from unittest.mock import patch

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dmspark as dm
from dmspark.mining.itemsets.codec import ItemsetCodec
from dmspark.performance.generators.baskets import generate_baskets
from dmspark.performance.generators.sequences import generate_sequences
from dmspark.performance.generators.trees import generate_trees
from dmspark_kernels import parallel
from dmspark_kernels.block import Block
from dmspark_kernels.itemsets.packed_rows import ITEM_BASE, filter_packed_rows, pack_rows


@numba.njit
def run_filter(packed_rows, values, min_length):
    return filter_packed_rows(packed_rows, values, min_length)


def make_block(rows):
    codes = np.array([code for row in rows for code in row], np.int32)
    offsets = np.cumsum([0, *map(len, rows)])
    return Block(offsets, codes, np.empty(0, np.int64), np.ones(len(rows), np.int64))


@given(
    st.lists(st.integers(0, 150), max_size=12), st.sampled_from([3, 64, 65, 200]), st.integers(0)
)
def test_an_encoded_basket_has_its_new_codes_once_and_in_order(lengths, label_count, seed):
    rng = np.random.default_rng(seed)
    rows = [
        rng.integers(-1, label_count, length // 2 ** (length % 4)).tolist() for length in lengths
    ]
    codes = np.where(rng.random(label_count) < 0.2, -1, rng.permutation(label_count)).astype(
        np.int32
    )
    offsets, items, _, _ = ItemsetCodec().encode_block(make_block(rows), codes)
    expected = [sorted({codes[code] for code in row if code >= 0} - {-1}) for row in rows]
    assert [row.tolist() for row in np.split(items, offsets[1:])[:-1]] == expected


@given(st.lists(st.lists(st.integers(0, 3), max_size=4), max_size=30), st.integers(0, 2))
def test_filtering_retains_the_rows_that_have_enough_items(rows, min_length):
    packed_rows, values = (
        pack_rows(make_block(rows)),
        np.append(np.arange(ITEM_BASE), [-1, 70, -1, 71]),
    )
    length, row_count = run_filter(packed_rows, values.astype(np.int32), min_length)
    remaining = [[70 + code // 2 for code in row if code % 2] for row in rows]
    remaining = [[*row, 0] for row in remaining if len(row) >= min_length]
    assert (packed_rows[:length].tolist(), row_count) == (
        [value for row in remaining for value in row],
        len(remaining),
    )


@pytest.mark.parametrize(
    ("mine_patterns", "data", "options"),
    [
        (dm.mine_itemsets, (generate_baskets, "T6I3D2KN60L40"), {}),
        (dm.mine_itemsets, (generate_baskets, "T3I2D2KN300L20"), {"kind": "closed"}),
        (dm.mine_sequences, (generate_sequences, "C8T1.5S3I1D400N200L30"), {}),
        (dm.mine_sequences, (generate_sequences, "C70T1S3I1D40N3000L900"), {"max_span": 9}),
        (dm.mine_subtrees, (generate_trees, "D4F3L30T600"), {}),
        (dm.mine_subtrees, (generate_trees, "D4F3L30T600"), {"induced": True}),
    ],
)
def test_a_database_prepared_by_several_threads_agrees_with_the_count_plan(
    mine_patterns, data, options
):
    table, options = data[0](data[1]).to_arrow(), options | {"min_count": 6, "max_length": 4}
    with patch.object(parallel, "MIN_LABELS_PER_THREAD", 1):
        grow_rows = mine_patterns(table, plan="grow", workers=5, **options).to_arrow().to_pylist()
    count_plan_rows = mine_patterns(table, plan="count", **options).to_arrow().to_pylist()
    assert len(grow_rows) > 50
    assert sorted(grow_rows, key=str) == sorted(count_plan_rows, key=str)
