import pyarrow as pa
import pytest

from dmspark.columns.labels import disambiguate_names
from dmspark.sources.display_names import read_display_names
from tests.sources.record_views import build_option_groups

TABLE = {
    "key": [1] * 8,
    "code": [1, 1, 1, 2, 3, 3, 4, 4],
    "name": ["mug", "lost", "mug", "mug", "jug", "cup", None, ""],
}


def read_names(record_type, codes, **options):
    options |= {"by": "key", "item": "code", "label": "name"}
    execution_options, *groups = build_option_groups(record_type, options)
    with execution_options.create_engine() as engine:
        return read_display_names(engine, TABLE, *groups, codes)


@pytest.mark.parametrize(
    ("record_type", "options"),
    [("baskets", {}), ("sequences", {}), ("trees", {"node": "key", "parent": "key"})],
)
def test_each_code_gets_its_most_frequent_name(record_type, options, engine_options):
    codes = pa.array([4, 3, 2, 1])
    names = read_names(record_type, codes, **options, **engine_options)
    assert names.to_pylist() == ["4", "cup", "mug", "mug"]
    assert disambiguate_names(names, codes).to_pylist() == ["4", "cup", "mug (2)", "mug (1)"]


def test_a_negated_code_gets_the_negated_name():
    names = read_names("baskets", pa.array(["not 3", "not 4", "2"]), negate=[3, 4])
    assert names.to_pylist() == ["not cup", "not 4", "mug"]
