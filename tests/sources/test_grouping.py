from collections import defaultdict

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from dmspark.engine import ExecutionOptions
from dmspark.sources.baskets import BasketOptions, read_baskets
from dmspark.sources.options import ReadOptions
from dmspark.sources.tables import open_table
from tests.sources.record_views import count_baskets, count_dropped, to_multiset


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.none() | st.integers(0, 5), st.sampled_from("xy"), st.integers(0, 9))),
    st.integers(1, 3),
    st.sampled_from([1, 700]),
)
def test_grouping_gives_each_key_one_basket(rows, workers, copy_count):
    expected = defaultdict(set)
    for number, letter, item in rows:
        if number is not None:
            expected[number, letter].add(item)
    schema = pa.schema({"a": pa.int32(), "b": pa.string(), "item": pa.int64()})
    records = [dict(zip(schema.names, row, strict=True)) for row in rows]
    table = pa.concat_tables([pa.Table.from_pylist(records, schema)] * copy_count)
    options = {"by": ["a", "b"], "item": "item", "memory": "1MB", "workers": workers}
    assert count_baskets(table, **options) == to_multiset(expected.values())
    null_count = sum(row[0] is None for row in rows) * copy_count
    assert count_dropped("baskets", table, **options).get("rows with no a", 0) == null_count


def test_a_dataframe_needs_one_sampling_job_and_one_size_estimate(spark):
    frame = spark.range(0, 5000, 1, 2).selectExpr(
        "string(id div 4) AS basket", "string(id % 7) AS product", "string(id % 9) AS units"
    )
    with ExecutionOptions(spark=spark).create_engine() as engine:
        assert 5000 <= open_table(engine, frame, ReadOptions()).estimate_rows() <= 10_000
        scheduler = spark.sparkContext._jsc.sc().dagScheduler()
        initial_job_count = scheduler.numTotalJobs()
        options = BasketOptions(by="basket", item="product")
        read_baskets(engine, frame, ReadOptions(where="units=3"), options)
        assert scheduler.numTotalJobs() - initial_job_count == 2
