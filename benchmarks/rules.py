"""Rules against mlxtend and MLlib, and against the time of mining their itemsets."""

from functools import partial
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from mlxtend.frequent_patterns import apriori, association_rules, fpgrowth
lazy from mlxtend.preprocessing import TransactionEncoder
lazy from pyspark.ml.fpm import FPGrowth as MLlibFPGrowth

import dmspark as dm
from benchmarks.harness import (
    BenchmarkContext,
    Comparison,
    Contender,
    cache_frame,
    measure_best_time,
    open_local_spark,
    print_table_header,
    print_table_row,
)
from benchmarks.itemsets import PUBLIC_MIN_COUNTS, load_public
lazy from dmspark.ml.fpm import FPGrowth

#: mlxtend and MLlib compare confidence in floating point, and would lose rules at the threshold.
CONFIDENCE_TOLERANCE = 1e-9


def digest_dmspark_rules(rules: Any) -> tuple[int, int]:
    """Return the number of rules and the sum of their counts."""
    return len(rules), int(np.sum(rules.to_arrow()["count"]))


def digest_mlxtend_rules(row_count: int, rules: Any) -> tuple[int, int]:
    return len(rules), int(np.rint(rules["support"] * row_count).sum())


def encode_one_hot(baskets: list[list[str]]) -> Any:
    encoder = TransactionEncoder()
    return pd.DataFrame(encoder.fit_transform(baskets), columns=encoder.columns_)


def run_dense(context: BenchmarkContext) -> None:
    print_table_header(
        "Rules of mushroom at count 407 and confidence 0.95, from an Arrow table to a Parquet file",
        *("consequent", "rules", "mining itemsets, s", "mining rules, s", "writing rules, s"),
        "rules and writing ÷ itemsets and writing",
    )
    table, min_count = load_public(context, "mushroom"), PUBLIC_MIN_COUNTS["mushroom"]
    dm.mine_rules(table, min_support=0.5, consequent=1)
    mining_seconds, _ = measure_best_time(
        Contender(partial(dm.mine_itemsets, table, min_count=min_count), len)
    )
    for case_name, options in {"any one item": {}, "item 1": {"consequent": 1}}.items():
        job = partial(dm.mine_rules, table, min_count=min_count, min_confidence=0.95, **options)
        seconds, rules = measure_best_time(
            Contender(partial(job, max_rules=10**8), lambda rules: rules)
        )
        save = partial(rules.write, context.scratch_directory / "rules.parquet", overwrite=True)
        writing_seconds, _ = measure_best_time(Contender(save, bool))
        times = (f"{duration:.2f}" for duration in (mining_seconds, seconds, writing_seconds))
        print_table_row(
            case_name,
            f"{len(rules):,}",
            *times,
            f"{(seconds + writing_seconds) / (mining_seconds + writing_seconds):.1f}×",
        )


def run_generation(context: BenchmarkContext) -> None:
    comparison = Comparison(
        "Rules from the itemsets of groceries at 0.05 %, with all of mlxtend's measures"
    )
    itemsets = dm.mine_itemsets(
        context.data_directory / "files" / "groceries.csv", min_support="0.05%"
    )
    frame, row_count = itemsets.to_pandas(), itemsets.stats.rows
    frame = frame.assign(itemsets=frame["items"].map(frozenset))[["support", "itemsets"]]
    measures = list(association_rules(frame[frame.support > 0.05], row_count, min_threshold=0))[2:]
    for confidence in (0.5, 0.8):
        options = {"min_confidence": confidence, "max_consequent": 0, "measures": measures}
        peer = partial(
            association_rules, frame, row_count, min_threshold=confidence - CONFIDENCE_TOLERANCE
        )
        comparison.add_case(
            f"confidence {confidence}",
            Contender(partial(itemsets.rules, **options), digest_dmspark_rules),
            {"mlxtend": Contender(peer, partial(digest_mlxtend_rules, row_count))},
        )


def run_from_files(context: BenchmarkContext) -> None:
    input_directory = context.data_directory / "files" / "online_retail"
    read_options = {"by": "InvoiceNo", "item": "StockCode"}

    def mine_with_mlxtend(miner: Any) -> tuple[int, Any]:
        parts = (
            pd.read_csv(file, usecols=read_options.values(), dtype=str)
            for file in input_directory.iterdir()
        )
        baskets = encode_one_hot(
            pd.concat(parts).groupby("InvoiceNo")["StockCode"].agg(list).tolist()
        )
        itemsets = miner(baskets, 0.01, use_colnames=True)
        return len(baskets), association_rules(
            itemsets, len(baskets), min_threshold=0.5 - CONFIDENCE_TOLERANCE
        )

    miners = {"fpgrowth": fpgrowth, "apriori": partial(apriori, low_memory=True)}
    Comparison("From the online_retail directory to rules").add_case(
        "1 %, confidence 0.5",
        Contender(
            partial(
                dm.mine_rules, input_directory, **read_options, min_support=0.01, max_consequent=0
            ),
            digest_dmspark_rules,
        ),
        {
            f"pandas, mlxtend {name}": Contender(
                partial(mine_with_mlxtend, miner), lambda out: digest_mlxtend_rules(*out)
            )
            for name, miner in miners.items()
        },
    )


def run_transform(context: BenchmarkContext) -> None:

    def make_predictor(model: Any, frame: Any) -> Contender:
        totals = "sum(size(prediction))", "sum(aggregate(prediction, 0L, (a, b) -> a + b))"
        return Contender(lambda: model.transform(frame).selectExpr(*totals).first(), tuple)

    comparison = Comparison("FPGrowthModel.transform of retail at confidence 0.5, on local[2]")
    with open_local_spark() as session:
        table = load_public(context, "retail")
        frame = cache_frame(session, table)
        for min_count in (89, 60):
            options = {"minSupport": (min_count - 0.5) / len(table), "minConfidence": 0.5}
            model, peer_model = (
                estimator(**options).fit(frame) for estimator in (FPGrowth, MLlibFPGrowth)
            )
            peer_model.associationRules.cache().count()
            case_name = f"count {min_count}: {model.associationRules.count():,} rules"
            comparison.add_case(
                case_name,
                make_predictor(model, frame),
                {"MLlib": make_predictor(peer_model, frame)},
            )


PARTS = {
    "dense": run_dense,
    "generation": run_generation,
    "from_files": run_from_files,
    "transform": run_transform,
}
