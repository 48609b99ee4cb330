"""Decision trees against scikit-learn's and MLlib's, at equal depth and accuracy."""

import sys
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
lazy from pyspark.ml.classification import DecisionTreeClassifier as MLlibTreeClassifier
lazy from pyspark.ml.feature import VectorAssembler
lazy from sklearn.tree import DecisionTreeClassifier

import dmspark as dm
from benchmarks.harness import (
    BenchmarkContext,
    Contender,
    cache_frame,
    measure_best_time,
    open_local_spark,
    print_table_header,
    print_table_row,
)

DEPTH = 10
TRAIN_ROWS, TEST_ROWS = 5_000_000, 100_000
#: The margin by which a peer's test accuracy may exceed dmspark's.
ACCURACY_TOLERANCE = 0.003
COLUMNS = "case", "dmspark, s", "accuracy", "peer", "peer, s", "peer accuracy", "ratio"


def load_adult(context: BenchmarkContext, split: str) -> pa.Table:
    """Load the adult data with strings dictionary-encoded, as in a DataFrame for learning."""
    options = pyarrow.csv.ConvertOptions(
        null_values=["?"], strings_can_be_null=True, auto_dict_encode=True
    )
    path = context.data_directory / "tables" / f"adult_{split}.csv.gz"
    table = pyarrow.csv.read_csv(path, convert_options=options)
    return table.rename_columns({"income": "label"}).unify_dictionaries().combine_chunks()


def generate_loans(row_count: int, seed: int) -> pa.Table:
    """Generate loan applicants. The class depends on five of nine columns, with 5 % noise."""
    rng = np.random.default_rng(seed)
    salary, debt = rng.uniform(20e3, 150e3, row_count), rng.lognormal(11, 1, row_count)
    age, school = rng.integers(20, 81, row_count), rng.integers(0, 5, row_count)
    years, region = rng.integers(1, 31, row_count), rng.integers(0, 9, row_count)
    score = salary + 8e3 * school + 1e3 * years - debt / 5 - 25e3 * (np.abs(age - 50) > 18)
    columns = {"salary": salary, "debt": debt, "age": age, "school": school, "years": years}
    return pa.table(
        columns
        | {"region": region, "car": rng.integers(0, 20, row_count)}
        | {
            "house": rng.uniform(5e4, 15e4, row_count) * (region + 1),
            "bonus": rng.random(row_count),
        }
        | {"label": ((score > 85e3) ^ (rng.random(row_count) < 0.05)).astype(np.int64)}
    )


def make_contender(data: Any, test: pa.Table, **extra_options: Any) -> Contender:
    options = {"criterion": "gini", "max_depth": DEPTH, "min_leaf": 1, "prune": "none"}
    train = partial(dm.train, data, target="label", **options, **extra_options)
    return Contender(train, lambda tree: tree.evaluate(test).accuracy)


def make_sklearn_peer(train: pa.Table, test: pa.Table) -> Contender:
    """Return scikit-learn on a float32 matrix with ordinal categories, faster than one-hot."""
    combined = pa.concat_tables([train, test]).unify_dictionaries().combine_chunks()
    columns = [getattr(column.chunk(0), "indices", column.chunk(0)) for column in combined.columns]
    *features, labels = (column.fill_null(-1).to_numpy() for column in columns)
    matrix = np.column_stack([feature.astype(np.float32) for feature in features])
    row_count = len(train)
    tree = DecisionTreeClassifier(max_depth=DEPTH, random_state=0)
    fit = partial(tree.fit, np.asfortranarray(matrix[:row_count]), labels[:row_count])
    return Contender(fit, lambda fitted: fitted.score(matrix[row_count:], labels[row_count:]))


def compare_trees(case_name: str, contender: Contender, peer_name: str, peer: Contender) -> None:
    contender.run()
    (seconds, accuracy) = measure_best_time(contender)
    (peer_seconds, peer_accuracy) = measure_best_time(peer)
    if accuracy < peer_accuracy - ACCURACY_TOLERANCE:
        sys.exit(f"{case_name}: accuracy {accuracy:.4f} is below {peer_name}'s {peer_accuracy:.4f}")
    times = (
        f"{seconds:.3f}",
        f"{accuracy:.2%}",
        peer_name,
        f"{peer_seconds:.3f}",
        f"{peer_accuracy:.2%}",
    )
    print_table_row(case_name, *times, f"{peer_seconds / seconds:.1f}×")


def run_small(context: BenchmarkContext) -> None:
    print_table_header(f"A tree of depth {DEPTH} from an Arrow table: public data", *COLUMNS)
    train, test = load_adult(context, "train"), load_adult(context, "test")
    compare_trees(
        "adult", make_contender(train, test), "scikit-learn", make_sklearn_peer(train, test)
    )


def run_large(context: BenchmarkContext) -> None:
    print_table_header(f"A tree of depth {DEPTH} from an Arrow table: generated data", *COLUMNS)
    train, test = generate_loans(TRAIN_ROWS, 0), generate_loans(TEST_ROWS, 1)
    compare_trees(
        f"{TRAIN_ROWS:,} rows",
        make_contender(train, test),
        "scikit-learn",
        make_sklearn_peer(train, test),
    )


def run_on_spark(context: BenchmarkContext) -> None:
    """Compare on one cached DataFrame. MLlib is as accurate with 255 bins; its default is 32."""
    print_table_header(f"A tree of depth {DEPTH} from a cached DataFrame, on local[2]", *COLUMNS)
    train, test = generate_loans(TRAIN_ROWS, 0), generate_loans(TEST_ROWS, 1)
    pq.write_table(
        train, context.scratch_directory / "loans.parquet", row_group_size=TRAIN_ROWS // 2
    )
    with open_local_spark() as session:
        frame = (
            session.read.parquet(str(context.scratch_directory / "loans.parquet"))
            .repartition(2)
            .cache()
        )
        assemble = VectorAssembler(
            inputCols=train.column_names[:-1], outputCol="features"
        ).transform
        frame.count()
        MLlibTreeClassifier(maxDepth=DEPTH).fit(assemble(frame))  # JVM warm-up

        def compute_accuracy(fitted: Any) -> float:
            predictions = fitted.transform(assemble(cache_frame(session, test)))
            return predictions.where("prediction = label").count() / len(test)

        for bins, plan in ((255, "auto"), (32, "auto"), (255, "count")):
            fit = partial(MLlibTreeClassifier(maxDepth=DEPTH, maxBins=bins).fit, assemble(frame))
            contender = make_contender(frame, test, plan=plan)
            compare_trees(
                f"{TRAIN_ROWS:,} rows, plan {plan}",
                contender,
                f"MLlib, {bins} bins",
                Contender(fit, compute_accuracy),
            )


PARTS = {"small": run_small, "large": run_large, "on_spark": run_on_spark}
