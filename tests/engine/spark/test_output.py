"""Distributed output to destinations that only Spark can reach."""

import uuid

import pyarrow.parquet as pq
import pytest

import dmspark as dm
from tests.result_views import get_itemset_counts

BASKETS = [["a", "b"], ["a"]]
ITEMSET_COUNTS = {("a",): 2, ("b",): 1, ("a", "b"): 1}


@pytest.fixture
def database(spark, tmp_path):
    name = f"db_{uuid.uuid4().hex}"
    spark.sql(f"CREATE DATABASE {name} LOCATION '{tmp_path.as_uri()}'")
    yield name
    spark.sql(f"DROP DATABASE {name} CASCADE")


def test_a_viewfs_directory_is_written_and_reopened(spark, viewfs_uri, tmp_path):
    dm.mine_itemsets(BASKETS, min_count=1, spark=spark, output=f"{viewfs_uri}/out/")
    assert get_itemset_counts(dm.load(f"{viewfs_uri}/out/")) == ITEMSET_COUNTS
    assert len(pq.read_table(tmp_path / "out")) == 3


def test_a_catalog_table_is_written_replaced_and_reopened(spark, database):
    output = f"table:{database}.itemsets"
    assert len(dm.mine_itemsets(BASKETS, min_count=2, output=output)) == 1
    with pytest.raises(dm.InputError, match=r"exists.*set overwrite"):
        dm.mine_itemsets(BASKETS, min_count=1, output=output)
    with pytest.raises(dm.InputError, match="is an input of this job"):
        dm.mine_itemsets(output, item="items", min_count=1, output=output, overwrite=True)
    dm.mine_itemsets(BASKETS, min_count=1, output=output, overwrite=True)
    assert get_itemset_counts(dm.load(output)) == ITEMSET_COUNTS
    assert [row.tableName for row in spark.sql(f"SHOW TABLES IN {database}").collect()] == [
        "itemsets"
    ]


def test_another_catalog_table_is_never_replaced(spark, database):
    spark.range(3).write.saveAsTable(f"{database}.sales")
    with pytest.raises(dm.InputError, match="overwrite replaces only a result"):
        dm.mine_itemsets(BASKETS, min_count=1, output=f"table:{database}.sales", overwrite=True)
    with pytest.raises(dm.InputError, match="not a complete result"):
        dm.load(f"table:{database}.sales")
    with pytest.raises(dm.InputError, match="is not a table name"):
        dm.mine_itemsets(BASKETS, min_count=1, output=f"table:{database}.sales PURGE")
    assert spark.table(f"{database}.sales").count() == 3
