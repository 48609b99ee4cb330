"""The other jobs, each against a peer or against the plain job that it extends."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import duckdb
import polars as pl
lazy from sklearn import feature_selection as selection
lazy from sklearn import naive_bayes, neighbors, pipeline
lazy from sklearn.model_selection import cross_val_score
lazy from sklearn.preprocessing import KBinsDiscretizer, scale
lazy from sklearn.tree import DecisionTreeClassifier

import dmspark as dm
from benchmarks import datasets, learn, olap
from benchmarks.harness import (
    BenchmarkCase,
    BenchmarkContext,
    Contender,
    make_baseline,
    make_size_sweep,
)
from benchmarks.interfaces import SUPPORT, save_frame


def generate_mining_cases(context: BenchmarkContext, row_count: int) -> Iterator[BenchmarkCase]:
    """Yield features against plain mining of the same input; a ratio near 1 means a low cost."""
    baskets = (
        datasets.generate_orders(row_count)
        .group_by("order")
        .agg("product")
        .select("product")
        .to_arrow()
    )
    visits = (
        datasets.generate_clicks(row_count // 4)
        .group_by("user")
        .agg("page")
        .select("page")
        .to_arrow()
    )
    itemsets = partial(dm.mine_itemsets, baskets, min_support=SUPPORT)
    rules = partial(dm.mine_rules, baskets, min_support=SUPPORT)
    sequences = partial(dm.mine_sequences, visits, min_support=SUPPORT)
    subtrees = partial(
        dm.mine_subtrees, datasets.generate_forest(row_count // 4).to_arrow(), min_support=0.005
    )
    products = [f"product {number}" for number in range(4000)]
    aisles = {"product": products, "aisle": [number // 10 for number in range(4000)]}
    for family, plain_job, data in [
        ("itemsets", itemsets, baskets),
        ("sequences", sequences, visits),
        ("subtrees", subtrees, subtrees.args[0]),
    ]:
        jobs = {
            "top 1,000": partial(plain_job, min_support=None, top=1000),
            "closed": partial(plain_job, kind="closed"),
            "count plan": partial(plain_job, plan="count"),
            "match": partial(plain_job().match, data),
        }
        if family == "itemsets":
            jobs["taxonomy"] = partial(plain_job, taxonomy=aisles, min_support=5 * SUPPORT)
            jobs["rules"] = rules
            jobs["closed rules"] = partial(rules, kind="closed")
            jobs["rules, all measures"] = partial(rules, measures="all", non_redundant=True)
            jobs["recommend"] = partial(rules().recommend, data)
        elif family == "sequences":
            jobs["max_gap"] = partial(plain_job, max_gap=4)
            jobs["rules"] = partial(plain_job, min_confidence=0.5)
        else:
            jobs["induced"] = partial(plain_job, induced=True)
        for name, job in jobs.items():
            yield BenchmarkCase(
                f"{family}: {name}", make_baseline(job), f"all {family}", make_baseline(plain_job)
            )


def generate_cube_cases(context: BenchmarkContext, row_count: int) -> Iterator[BenchmarkCase]:
    facts = datasets.generate_sales(row_count)
    dimensions, measures = ["month(day)", "store", "family", "channel"], ["sum(price)", "count(*)"]
    columns = "date_trunc('month', day), store, family, channel"

    def make_case(
        name: str, data: Any, measures: list[str] = measures, **options: Any
    ) -> BenchmarkCase:
        def query_duckdb() -> Any:
            with duckdb.connect() as connection:
                if isinstance(data, type(context.scratch_directory)):
                    connection.sql("from query_table(?)", params=[str(data)]).to_view("facts")
                else:
                    connection.register("facts", data)
                grouping = "rollup" if options else "cube"
                sql_measures = ", ".join(measures).replace("count_distinct(", "count(distinct ")
                query = (
                    f"select {columns}, {sql_measures} from facts group by {grouping} ({columns})"
                )
                return connection.sql(query).to_arrow_table()

        build = partial(dm.build_cube, data, dimensions=dimensions, measures=measures, **options)
        contender = Contender(lambda: build().to_arrow(), olap.compute_cube_digest)
        return BenchmarkCase(
            name, contender, "DuckDB", Contender(query_duckdb, olap.compute_cube_digest)
        )

    yield make_case("Arrow", facts.to_arrow())
    yield make_case("Polars", facts)
    yield make_case("pandas", facts.to_pandas())
    yield make_case("sales.parquet", save_frame(context, facts, "sales.parquet"))
    yield make_case("sales.csv", save_frame(context, facts, "sales.csv"))
    yield make_case("rollup", facts.to_arrow(), rollup=True)
    yield make_case("distinct count", facts.to_arrow(), ["count_distinct(price)", "count(*)"])
    yield make_case("extremes", facts.to_arrow(), ["min(price)", "max(units)"])


def generate_model_cases(context: BenchmarkContext, row_count: int) -> Iterator[BenchmarkCase]:
    """Yield model cases. scikit-learn starts from a matrix, and the models are not compared."""
    table = learn.generate_loans(row_count, datasets.SEED)
    frame, labels = table.to_pandas(), table["label"].to_numpy()
    matrix = scale(frame.drop(columns="label").to_numpy())
    train, subset_size = partial(dm.train, frame, target="label"), row_count // 10

    def make_case(name: str, contender: Any, peer: Any, *arguments: Any) -> BenchmarkCase:
        return BenchmarkCase(
            name, make_baseline(contender), "scikit-learn", make_baseline(peer, *arguments)
        )

    tree = DecisionTreeClassifier(min_samples_leaf=row_count // 10_000 + 1)
    yield make_case("tree", train, tree.fit, matrix, labels)
    yield make_case("tree, predictions", partial(train().predict, frame), tree.predict, matrix)
    bins = KBinsDiscretizer(10, encode="ordinal", strategy="uniform")
    bayes = pipeline.make_pipeline(bins, naive_bayes.CategoricalNB())
    yield make_case("Bayes", partial(train, model="bayes"), bayes.fit, matrix, labels)
    yield make_case(
        "Bayes, predictions", partial(train(model="bayes").predict, frame), bayes.predict, matrix
    )
    folds = partial(dm.evaluate, frame, target="label", model="bayes", folds=5)
    yield make_case("Bayes, five folds", folds, cross_val_score, bayes, matrix, labels)
    yield BenchmarkCase(
        "rule list",
        make_baseline(partial(train, model="rules")),
        "dmspark tree",
        make_baseline(train),
    )
    ranking = partial(dm.rank_attributes, frame, target="label")
    yield make_case("ranking", ranking, lambda: selection.chi2(bins.fit_transform(matrix), labels))

    def predict_with_sklearn() -> Any:
        knn = neighbors.KNeighborsClassifier(n_jobs=-1).fit(
            matrix[:subset_size], labels[:subset_size]
        )
        return knn.predict(matrix[-subset_size:])

    def predict_with_dmspark() -> Any:
        return dm.train(frame[:subset_size], target="label", model="knn").predict(
            frame[-subset_size:]
        )

    yield make_case("nearest neighbours, 10 % of rows", predict_with_dmspark, predict_with_sklearn)
    outliers = partial(dm.find_outliers, frame[:subset_size], exclude="label")
    neighbor_index = neighbors.NearestNeighbors(n_jobs=-1)
    yield make_case(
        "outliers, 10 % of rows",
        outliers,
        lambda: neighbor_index.fit(matrix[:subset_size]).kneighbors(),
    )
    similar = partial(dm.find_similar, frame, target={"age": 40, "salary": 9e4}, k=10)
    distance = (pl.col("age") - 40) ** 2 + (pl.col("salary") - 9e4) ** 2
    nearest = make_baseline(lambda: pl.from_pandas(frame).bottom_k(10, by=distance))
    yield BenchmarkCase("similar rows", make_baseline(similar), "Polars", nearest)
    regions = partial(dm.dense_regions, frame)
    yield BenchmarkCase(
        "dense regions", make_baseline(regions), "dmspark tree", make_baseline(train)
    )


PARTS = {
    "mining": make_size_sweep(
        "Features of the miners", generate_mining_cases, "baskets", 10_000, 1_000_000
    ),
    "cubes": make_size_sweep(
        "Cubes of skewed string members", generate_cube_cases, "rows", 20_000, 5_000_000
    ),
    "models": make_size_sweep("Models, from pandas", generate_model_cases, "rows", 5_000, 200_000),
}
