"""Joined and derived columns in learning jobs, and their reuse by a fitted model."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import dmspark as dm

DERIVE = {"revenue": "quantity*price", "net": "revenue-1"}


@pytest.fixture
def orders():
    index = np.arange(240)
    quantity, product = index % 7 + 1, index % 12
    return pa.table({"product": product, "quantity": quantity, "y": quantity * (product % 5) > 9})


@pytest.fixture
def join(tmp_path):
    products = pa.table({"product": np.arange(12), "price": np.arange(12) % 5})
    pyarrow.csv.write_csv(products, tmp_path / "products.csv")
    return {tmp_path / "products.csv": "product"}


def add_computed_columns(orders):
    price = np.array(orders["product"]) % 5
    revenue = price * np.array(orders["quantity"])
    return pa.table(orders.to_pydict() | {"price": price, "revenue": revenue, "net": revenue - 1})


@pytest.mark.parametrize(
    ("job", "options"),
    [
        (dm.train, {"target": "y"}),
        (dm.evaluate, {"target": "y", "folds": 2}),
        (dm.rank_attributes, {"target": "y"}),
        (dm.dense_regions, {}),
        (dm.find_outliers, {"top": 3}),
        (dm.find_similar, {"target": {"net": 8, "price": 3}, "k": 3}),
    ],
)
def test_added_columns_behave_like_stored_columns(orders, join, job, options):
    actual = job(orders, join=join, derive=DERIVE, **options).to_arrow()
    expected = job(add_computed_columns(orders), **options).to_arrow()
    assert actual.cast(expected.schema) == expected


def test_a_model_adds_the_columns_that_new_data_lacks(orders, join):
    model = dm.train(orders, target="y", columns="net", join=join, derive=DERIVE)
    complete = add_computed_columns(orders)
    for table in (orders, complete, complete.select(["revenue", "y"])):
        assert model.evaluate(table).accuracy == 1
    assert model.predict(orders.drop_columns("y")).to_arrow()["prediction"] == orders["y"]


def test_a_stored_model_has_no_local_path_and_asks_for_its_join(orders, join, tmp_path):
    pyarrow.csv.write_csv(orders, tmp_path / "orders.csv")
    options = {"target": "y", "columns": "net", "join": join, "derive": DERIVE}
    dm.train(tmp_path / "orders.csv", **options).write(tmp_path / "model.parquet")
    assert str(tmp_path).encode() not in (tmp_path / "model.parquet").read_bytes()
    model = dm.load(tmp_path / "model.parquet")
    with pytest.raises(dm.InputError, match="join was not saved"):
        model.predict(orders)
    assert model.evaluate(orders, join=join).accuracy == 1


def test_a_model_states_its_filter_but_does_not_apply_it_to_new_data(orders):
    model = dm.train(orders, target="y", where="quantity>2")
    assert "(filter: quantity>2)" in repr(model)
    assert len(model.predict(orders)) == len(orders)


def test_the_decimal_mark_of_training_resolves_an_ambiguous_number(tmp_path):
    (tmp_path / "train.csv").write_text("x|y\n0,5|p\n1,5|p\n8,5|q\n9,5|q\n")
    (tmp_path / "new.csv").write_text("id|x\na|1,250\nb|9,125\n")
    model = dm.train(tmp_path / "train.csv", target="y", delimiter="|")
    rows = model.predict(tmp_path / "new.csv", delimiter="|").to_arrow()
    assert rows["prediction"].to_pylist() == ["p", "q"]


def test_spark_ranks_searches_and_predicts_with_added_columns(orders, join, spark):
    options = {"join": join, "derive": DERIVE, "weight": "quantity"}
    model = dm.train(orders, target="y", columns="net", **options)
    for job in (
        partial(dm.rank_attributes, target="y", plan="count", **options),
        partial(dm.find_similar, target={"net": 8}, k=30, **options),
        model.predict,
    ):
        assert job(orders, spark=spark).to_arrow() == job(orders).to_arrow()
