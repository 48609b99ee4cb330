import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dmspark.learn.data.sketch import build_sketch, compute_cuts, merge_sketches

NUMBERS = st.floats(allow_infinity=False)


@given(st.lists(st.lists(NUMBERS, max_size=30), min_size=1, max_size=4))
def test_merged_sketches_equal_the_sketch_of_all_numbers(parts):
    arrays = [np.array(part, float) for part in parts]
    merged = merge_sketches([build_sketch(array, 8) for array in arrays], 8)
    expected = build_sketch(np.concatenate(arrays), 8)
    assert len(expected.counts) <= 8
    assert all(map(np.array_equal, merged, expected, strict=True))
    cuts = compute_cuts(expected, 8)
    assert ((expected.maxima[:-1] <= cuts) & (cuts < expected.minima[1:])).all()


@given(st.lists(st.tuples(NUMBERS, st.integers(1, 4)), min_size=1, max_size=30))
def test_a_weighted_sketch_equals_that_of_the_repeated_numbers(pairs):
    values, weights = map(np.array, zip(*pairs, strict=True))
    expected = build_sketch(np.repeat(values, weights), 8)
    assert all(map(np.array_equal, build_sketch(values, 8, weights), expected, strict=True))
