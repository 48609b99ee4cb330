import pyarrow.compute as pc
import pytest

import dmspark as dm
from dmspark.performance.generators.baskets import generate_baskets


def test_baskets_have_the_shape_in_the_spec():
    baskets = generate_baskets("T10I4D20KN500").to_arrow()["items"]
    assert len(baskets) == 20_000
    assert pc.mean(pc.list_value_length(baskets)).as_py() == pytest.approx(10, rel=0.1)
    assert 400 < pc.max(pc.list_flatten(baskets)).as_py() < 500
    assert all(basket == sorted(set(basket)) != [] for basket in baskets.to_pylist())


def test_seed_determines_the_baskets():
    first, repeated, other = (generate_baskets("T5I2D500", seed).to_arrow() for seed in (1, 1, 2))
    assert first == repeated != other


def test_larger_pooled_itemsets_give_longer_patterns():
    short, long = (generate_baskets(f"T12I{size}D10KL100").to_arrow() for size in (2, 8))
    pattern_counts = [
        len(dm.mine_itemsets(data, min_support="1%", min_length=8)) for data in (short, long)
    ]
    assert pattern_counts[0] < pattern_counts[1]


@pytest.mark.parametrize("spec", ["T10", "T10I4D0", "I4T10D1K", ""])
def test_malformed_spec_is_rejected(spec):
    with pytest.raises(dm.InputError):
        generate_baskets(spec)
