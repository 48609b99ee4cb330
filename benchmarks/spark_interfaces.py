"""Jobs on DataFrames, in a classic session and through Spark Connect, against Spark's own."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl
from pyspark.ml import classification, clustering, feature, fpm
from pyspark.sql import functions

import dmspark as dm
from benchmarks import datasets, itemsets, learn, olap, sequences
from benchmarks.harness import (
    BenchmarkCase,
    BenchmarkContext,
    Contender,
    compute_table_digest,
    make_baseline,
    make_size_sweep,
    open_local_spark,
)
from benchmarks.interfaces import save_frame
from dmspark.ml import fpm as drop_in

SUPPORT = 0.004


def generate_spark_cases(
    session: Any, context: BenchmarkContext, row_count: int
) -> Iterator[BenchmarkCase]:
    def cache_from_parquet(frame: Any) -> Any:
        path = save_frame(context, frame, f"{id(frame)}-{row_count}.parquet")
        cached_frame = session.read.parquet(str(path)).repartition(2).cache()
        cached_frame.count()
        return cached_frame

    def make_fp_growth(module: Any, frame: Any, lists: Any) -> Contender:
        miner = module.FPGrowth(minSupport=(min_count - 0.5) / row_count)
        return Contender(
            lambda: miner.fit(lists(frame)).freqItemsets.toArrow(),
            partial(compute_table_digest, list_column="items", count_column="freq"),
        )

    def group_by_order(frame: Any) -> Any:
        return frame.groupBy("order").agg(functions.collect_set("product").alias("items"))

    def make_prefix_span(module: Any, frame: Any) -> Contender:
        miner = module.PrefixSpan(minSupport=(min_count - 0.5) / row_count, maxPatternLength=1000)
        return Contender(
            lambda: miner.findFrequentSequentialPatterns(frame).toArrow(),
            partial(sequences.compute_nested_digest, count_column="freq"),
        )

    orders, min_count = datasets.generate_orders(row_count), int(SUPPORT * row_count)
    lines, options = cache_from_parquet(orders), {"by": "order", "item": "product"}
    mllib = make_fp_growth(fpm, lines, group_by_order)
    yield BenchmarkCase(
        "itemsets, one row per item",
        itemsets.make_contender(lines, min_count, **options),
        "MLlib",
        mllib,
    )
    path = str(save_frame(context, orders, "orders.csv"))
    mllib = make_fp_growth(fpm, session.read.csv(path, header=True), group_by_order)
    yield BenchmarkCase(
        "orders.csv",
        itemsets.make_contender(path, min_count, spark=session, **options),
        "MLlib",
        mllib,
    )
    lists = group_by_order(lines).cache()
    contenders = (make_fp_growth(module, lists, lambda frame: frame) for module in (drop_in, fpm))
    yield BenchmarkCase("drop-in FPGrowth", next(contenders), "MLlib", next(contenders))

    log, min_count = cache_from_parquet(datasets.generate_clicks(row_count)), 3 * min_count
    ordered_pages = functions.expr(
        "transform(array_sort(collect_list((time, page))), e -> array(e.page))"
    )
    visits = log.groupBy("user").agg(ordered_pages.alias("sequence"))
    contender = sequences.make_contender(log, min_count, by="user", time="time", item="page")
    yield BenchmarkCase("sequences, event log", contender, "MLlib", make_prefix_span(fpm, visits))
    visits = visits.cache()
    yield BenchmarkCase(
        "drop-in PrefixSpan",
        make_prefix_span(drop_in, visits),
        "MLlib",
        make_prefix_span(fpm, visits),
    )

    trees = cache_from_parquet(datasets.generate_forest(row_count))
    identity_pass = trees.mapInArrow(lambda batches: (batch[:1] for batch in batches), trees.schema)
    subtrees = make_baseline(partial(dm.mine_subtrees, trees, min_support=0.01))
    yield BenchmarkCase(
        "subtrees", subtrees, "identity mapInArrow", make_baseline(identity_pass.toArrow)
    )

    facts = cache_from_parquet(datasets.generate_sales(10 * row_count))
    names = ["store", "family", "channel"]
    cube = partial(dm.build_cube, facts, dimensions=names, measures=olap.SUM_AND_COUNT)
    spark_cube = facts.cube(*names).agg(functions.sum("units"), functions.count("*"))
    contender = Contender(lambda: cube().to_arrow(), olap.compute_cube_digest)
    yield BenchmarkCase(
        "cube",
        contender,
        "Spark",
        Contender(lambda: spark_cube.select("*").toArrow(), olap.compute_cube_digest),
    )

    loans = cache_from_parquet(pl.DataFrame(learn.generate_loans(row_count, datasets.SEED)))
    vectors = feature.VectorAssembler(inputCols=loans.columns[:-1], outputCol="raw").transform(
        loans
    )

    def fit_scaled(learner: Any) -> Any:
        scaler = feature.StandardScaler(inputCol="raw", outputCol="features", withMean=True)
        return learner.fit(scaler.fit(vectors).transform(vectors))

    logistic = make_baseline(fit_scaled, classification.LogisticRegression(regParam=0.0001))
    train = partial(dm.train, loans, target="label", model="logistic")
    yield BenchmarkCase("logistic", make_baseline(train), "MLlib", logistic)
    train_kmeans = partial(
        dm.train, loans, exclude="label", model="bisecting_kmeans", k=3, max_iterations=5
    )
    bisecting = make_baseline(fit_scaled, clustering.BisectingKMeans(k=3, maxIter=5))
    yield BenchmarkCase("bisecting k-means", make_baseline(train_kmeans), "MLlib", bisecting)
    session.catalog.clearCache()


def _run_in_session(title: str, connect: bool, context: BenchmarkContext) -> None:
    with open_local_spark(connect) as session:
        make_size_sweep(title, partial(generate_spark_cases, session), "records", 5_000, 100_000)(
            context
        )


PARTS = {
    "classic": partial(_run_in_session, "Jobs on local[2]", False),
    "connect": partial(_run_in_session, "Jobs through Spark Connect", True),
}
