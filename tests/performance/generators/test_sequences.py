import pyarrow.compute as pc
import pytest

import dmspark as dm
from dmspark.performance.generators.sequences import generate_sequences
from tests.naive.sequences import get_sequence_counts

SPEC = "C10T2.5S4I1.25D2KN1000L100"


def test_spec_determines_the_shape_and_seed_the_content():
    table = generate_sequences(SPEC, 1).to_arrow()
    events = pc.list_flatten(table["sequence"])
    assert len(table) == 2000
    assert len(events) / len(table) == pytest.approx(10, rel=0.15)
    assert len(pc.list_flatten(events)) / len(events) == pytest.approx(2.5, rel=0.15)
    assert table == generate_sequences(SPEC, 1).to_arrow() != generate_sequences(SPEC, 2).to_arrow()


def test_text_and_table_contain_the_same_long_patterns(tmp_path):
    with (tmp_path / "quest.txt").open("wb") as stream:
        generate_sequences(SPEC).write_text(stream)
    options = {"min_support": 0.05, "min_length": 4}
    from_table = get_sequence_counts(
        dm.mine_sequences(generate_sequences(SPEC).to_arrow(), **options)
    )
    from_text = get_sequence_counts(dm.mine_sequences(tmp_path / "quest.txt", **options))
    assert from_table
    assert from_table == {
        tuple(tuple(sorted(map(int, event))) for event in pattern): count
        for pattern, count in from_text.items()
    }
