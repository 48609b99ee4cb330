"""Dictionary encoding, lookup, grouping and hashing against Arrow and plain Python."""

from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmspark.columns import dictionary, lookup, numbering
from dmspark.columns.grouping import encode_rows
from dmspark.columns.hashing import hash_rows, hash_values, mix_hashes
from dmspark.columns.labels import normalize_labels

STRINGS = st.text("aé\0", max_size=30) | st.text("ab", max_size=9).map("{:-^27}".format)
COLUMNS = st.one_of(
    st.builds(pa.array, st.lists(st.none() | values, max_size=80), st.just(data_type))
    for values, data_type in [
        (STRINGS, pa.string()),
        (STRINGS.filter(bool), pa.string()),
        (st.integers(-5, 5), pa.int8()),
        (st.integers(-(2**63), 2**63 - 1), pa.int64()),
        (st.sampled_from([0, 1, 2**63, 2**64 - 1]), pa.uint64()),
    ]
)


@pytest.fixture(autouse=True, scope="module")
def _use_kernels_for_short_columns():
    with patch.object(dictionary, "MIN_KERNEL_ROWS", 1), patch.object(lookup, "MIN_KERNEL_ROWS", 1):
        yield


@given(COLUMNS, st.integers(0, 3))
def test_dictionary_encode_equals_arrow(column, start):
    column = column[start:]
    assert dictionary.dictionary_encode(column).to_arrow().equals(column.dictionary_encode())


@given(COLUMNS, st.integers(0, 80))
def test_find_indices_returns_the_first_equal_label(column, split_index):
    labels, values = column[:split_index], column[split_index // 2 :]
    label_list = labels.to_pylist()
    expected = [
        label_list.index(value) if value is not None and value in label_list else -1
        for value in values.to_pylist()
    ]
    assert lookup.find_indices(values, labels).tolist() == expected


@given(COLUMNS, st.integers(0, 80))
def test_concatenated_dictionaries_have_no_duplicates(column, split_index):
    chunks = [chunk.dictionary_encode() for chunk in (column[:split_index], column[split_index:])]
    combined = dictionary.concat_columns(chunks)
    assert combined.dictionary_decode().equals(column)
    assert len(combined.dictionary) == len(column.drop_null().unique())


@given(st.lists(st.sampled_from([0, 1, 2, 17, numbering.MAX_KERNEL_SORT_ROWS + 1]), max_size=6))
def test_rows_are_sorted_within_their_groups(group_sizes):
    offsets = np.cumsum([0, *group_sizes])
    keys = np.random.default_rng(0).permutation(offsets[-1])
    expected = np.lexsort((keys, np.repeat(np.arange(len(group_sizes)), group_sizes)))
    assert numbering.argsort_within_groups(offsets, keys).tolist() == expected.tolist()


@given(COLUMNS, COLUMNS)
def test_row_codes_follow_first_occurrence(first_column, second_column):
    columns = [first_column[: len(second_column)], second_column[: len(first_column)]]
    code_by_row = {}
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    expected = [code_by_row.setdefault(row, len(code_by_row)) for row in rows]
    codes, distinct_count = encode_rows(columns)
    assert (codes.tolist(), distinct_count) == (expected, len(code_by_row))


def test_row_hashes_mix_each_column_in_order():
    first, second = hash_values(pa.array(["a", "b", None])), hash_values(pa.array([1, 2, 3]))
    expected = mix_hashes(mix_hashes(first + np.uint64(7)) + second)
    assert hash_rows([first, second], 3, seed=7).tolist() == expected.tolist()


def test_blank_labels_become_null_unless_retained():
    labels = pa.array(["A", "", " ", None, "a"])
    assert normalize_labels(labels, None).to_pylist() == ["A", None, None, None, "a"]
    assert normalize_labels(labels, None, True, True).to_pylist() == ["a", "", " ", None, "a"]
