"""One job for each stored type, and the operations that a user applies to its reopened result.

The files in `version_1` were written by running this module with the code of commit 32ccad5, in
that directory: `python ../scenarios.py`. They must never be written again.
"""

import json
from functools import partial
from pathlib import Path

import dmspark as dm

BASKETS = [["tea", "milk"], ["tea", "milk", "jam"], ["tea"], ["jam", "milk"], ["tea", "jam"]]
ORDERS = {
    "order": [1, 1, 2, 2, 2, 3, 4, 4],
    "code": ["T", "M", "T", "M", "J", "T", "J", "M"],
    "name": ["tea", "milk", "tea", "milk", "jam", "tea", "jam", "milk"],
    "quantity": [1, 2, 1, 1, -1, 3, 1, 1],
}
EVENTS = {
    "user": [1, 1, 1, 2, 2, 3, 3, 3],
    "day": [f"2026-01-{day:02}" for day in (1, 2, 9, 1, 3, 4, 5, 6)],
    "page": ["a", "b", "c", "a", "b", "a", "c", "b"],
}
TREES = ["A(B(C), D)", "A(C, B(D))", "B(A(C, D))"]
SALES = {
    "day": ["2026-01-05", "2026-01-20", "2026-02-01", "2026-02-11", "2026-04-02", "2026-04-03"],
    "product": ["tea", "jam", "tea", "milk", "tea", "milk"],
    "customer": ["a", "b", "a", "c", "b", "b"],
    "price": [2.5, 4.0, 2.5, 1.25, 3.0, 1.5],
}
NEW_SALES = {
    "day": ["2026-05-01", "2026-05-02"],
    "product": ["jam", "tea"],
    "customer": ["d", "a"],
    "price": [5.0, 2.0],
}
AISLES = {"product": ["tea", "jam", "milk"], "aisle": ["pantry", "pantry", "dairy"]}
CUSTOMERS = {
    "age": [20 + index * 7 % 45 for index in range(40)],
    "bill": [10.5 + index * 11 % 37 for index in range(40)],
    "plan": ["yearly" if index % 3 else "monthly" for index in range(40)],
    "left": ["yes" if index % 3 == 0 or index * 7 % 45 > 36 else "no" for index in range(40)],
}
NEW_CUSTOMERS = {
    "age": [25, 61, None, 44],
    "bill": [12.0, 40.0, 20.0, 33.0],
    "plan": ["monthly", "yearly", "yearly", "weekly"],
    "left": ["yes", "yes", "no", "no"],
}


def mine_orders(miner):
    return miner(ORDERS, by="order", item="code", label="name", where="quantity>0", min_count=1)


def mine_events():
    return dm.mine_sequences(EVENTS, by="user", time="day", item="page", max_gap="3d", min_count=1)


def build_sales_cube(**options):
    measures = ["sum(price)", "median(price)", "count_distinct(customer)", "count(*)"]
    return dm.build_cube(
        SALES,
        dimensions=["aisle", "month(day)"],
        measures=measures,
        hierarchy={"product": AISLES},
        **options,
    )


def train_model(model, target="left"):
    return dm.train(CUSTOMERS, target=target, model=model)


def cluster_customers(model):
    return dm.cluster(CUSTOMERS, model=model, k=2, columns=["age", "bill"]).model


def run_experiment():
    grid = Path("grid.toml")
    grid.write_text('data = "T5I2D1K"\nsupport = "2%"\nworkers = [1]\n')
    try:
        return dm.experiment(grid)
    finally:
        grid.unlink()


CLASSIFIERS = ["tree", "bayes", "rules", "knn", "svm", "logistic", "mlp"]
UNSUPERVISED_MODELS = ["kmeans", "gaussian_mixture", "pca"]
JOBS = {
    "itemsets": partial(mine_orders, dm.mine_itemsets),
    "association_rules": partial(mine_orders, dm.mine_rules),
    "recommendations": lambda: dm.mine_rules(BASKETS, min_count=2).recommend([["tea"]]),
    "matches": lambda: dm.mine_itemsets(BASKETS, min_count=2).match(BASKETS, records=True),
    "sequences": mine_events,
    "sequential_rules": lambda: mine_events().rules(min_confidence=0.1),
    "subtrees": lambda: dm.mine_subtrees(TREES, min_count=2),
    "cube": build_sales_cube,
    "iceberg_cube": partial(build_sales_cube, min_count=2),
    "sliced_cube": lambda: build_sales_cube().slice(aisle="pantry"),
    "ranked_cells": lambda: build_sales_cube().top(2),
    "pivot": lambda: build_sales_cube().pivot("aisle", "month_day", "sum_price"),
    "summary": lambda: dm.summarize(CUSTOMERS, where="left=yes", contrast="rest"),
    **{f"{model}_model": partial(train_model, model) for model in CLASSIFIERS},
    "linear_model": partial(train_model, "linear", "bill"),
    **{f"{model}_model": partial(cluster_customers, model) for model in UNSUPERVISED_MODELS},
    "clustered_rows": lambda: dm.cluster(CUSTOMERS, k=2, columns=["age", "bill"]),
    "tree_rules": lambda: train_model("tree").rules(),
    "evaluation": lambda: dm.evaluate(CUSTOMERS, target="left", model="bayes", folds=2),
    "similar_rows": lambda: dm.find_similar(CUSTOMERS, target={"age": 40}, k=3),
    "attribute_ranking": lambda: dm.rank_attributes(CUSTOMERS, target="left"),
    "dense_regions": lambda: dm.dense_regions(CUSTOMERS, min_support=0.1),
    "estimate": lambda: dm.estimate("itemsets", BASKETS, min_count=2, machines=[1, 2]),
    "experiment": run_experiment,
}

CUBE_OPERATIONS = {
    "drill_down": lambda cube: cube.drill_down("aisle"),
    "roll_up": lambda cube: cube.roll_up("month_day"),
    "refresh": lambda cube: cube.refresh(NEW_SALES),
}
OPERATIONS = {
    "itemsets": {
        "match": lambda itemsets: itemsets.match(ORDERS),
        "rules": lambda itemsets: itemsets.rules(min_confidence=0.5),
    },
    "association_rules": {"recommend": lambda rules: rules.recommend(ORDERS)},
    "sequences": {"match": lambda sequences: sequences.match(EVENTS)},
    "subtrees": {"match": lambda subtrees: subtrees.match(TREES[:2])},
    "cube": CUBE_OPERATIONS,
    "iceberg_cube": CUBE_OPERATIONS,
    "sliced_cube": {"roll_up": CUBE_OPERATIONS["roll_up"]},
    **{
        f"{model}_model": {"predict": lambda model: model.predict(NEW_CUSTOMERS)}
        for model in [*CLASSIFIERS, "linear", *UNSUPERVISED_MODELS]
    },
}


def convert_to_json_rows(result):
    return json.loads(json.dumps(result.to_arrow().to_pylist(), default=str))


def write_fixtures():
    expected_rows = {}
    for name, run_job in JOBS.items():
        run_job().write(f"{name}.parquet")
        for operation_name, operation in OPERATIONS.get(name, {}).items():
            result = operation(dm.load(f"{name}.parquet"))
            expected_rows[f"{name}.{operation_name}"] = convert_to_json_rows(result)
    lines = [f"{json.dumps(key)}: {json.dumps(rows)}" for key, rows in expected_rows.items()]
    Path("expected_rows.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    dm.calibrate().write("profile.json")


if __name__ == "__main__":
    write_fixtures()
