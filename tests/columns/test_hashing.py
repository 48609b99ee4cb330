import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from dmspark.columns.hashing import hash_values


@given(st.lists(st.none() | st.text(max_size=20)))
def test_a_hash_depends_only_on_the_value(values):
    strings = pa.array(values, pa.string())
    hashes = hash_values(strings).tolist()
    assert len(set(hashes)) == len(set(values))
    for other_layout in (strings.cast(pa.large_string()), strings.dictionary_encode()):
        assert hash_values(other_layout).tolist() == hashes
    assert hash_values(strings[1:]).tolist() == hashes[1:]


def test_integers_have_the_same_hash_at_every_width():
    integers = pa.array([-1, 0, None, 7])
    assert hash_values(integers).tolist() == hash_values(integers.cast(pa.int8())).tolist()
