"""Estimation of a model's measures on new rows, by training and testing on disjoint subsets."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

from dmspark.errors import InputError, LimitError
from dmspark.learn.data import folds
from dmspark.learn.data.training_data import TrainingData
from dmspark.learn.evaluation.duplicates import note_duplicate_rows
from dmspark.learn.evaluation.scoring import (
    BatchScorer,
    MetricAccumulator,
    merge_accumulators,
    score_rows,
)
from dmspark.learn.options import validate_proper_fraction
from dmspark.options import declare_option, parse_fraction, validate_integer
from dmspark.results.stats import log

MAX_FITS = 5000
#: The probability that a large bootstrap sample contains a given row.
IN_SAMPLE_PROBABILITY = 0.632


@dataclass(frozen=True)
class ValidationOptions:
    method: Literal["kfold", "holdout", "subsampling", "leave_one_out", "bootstrap"] = (
        declare_option("How the test rows are selected. subsampling is repeated holdout.", "kfold")
    )
    folds: int = declare_option("kfold: the number of folds.", 10)
    test_share: float | str = declare_option(
        "holdout, subsampling: the fraction of rows to test on.", "1/3"
    )
    repeats: int = declare_option("subsampling, bootstrap: the number of samples.", 10)
    test: Any = declare_option("Train on the entire input and test on this one, ignoring method.")

    def __post_init__(self) -> None:
        validate_integer("folds", self.folds, 2)
        validate_integer("repeats", self.repeats)
        validate_proper_fraction("test_share", self.test_share)


class ValidationOutcome(NamedTuple):
    #: Covers all test sets, and is scaled to one test set if the method tests a row several times.
    accumulator: MetricAccumulator
    method_description: str
    accuracies: list[float]


def cross_validate(
    training_data: TrainingData,
    fit_scorer: Callable[[TrainingData], BatchScorer],
    options: ValidationOptions,
    seed: int,
) -> ValidationOutcome:
    """Fit and test a model on each split of `options.method`."""
    description, splits = _plan_splits(options, training_data.row_count, seed)
    target_centre = training_data.fit_target().mean if training_data.target else 0.0
    note_duplicate_rows(training_data)
    expanded_data = training_data.expand_if_small()
    partitions = folds.partition_rows(expanded_data)
    total, accuracies = MetricAccumulator(), []
    for split_number, split in enumerate(splits, 1):
        log.info(f"training model {split_number} of {len(splits)}")
        training_rows = folds.select_training_rows(partitions, split)
        scorer = fit_scorer(expanded_data.select_subset(training_rows))
        accumulator = score_rows(scorer, folds.select_test_rows(partitions, split), target_centre)
        total = merge_accumulators([total, accumulator])
        if accumulator.confusion:
            accuracies.append(accumulator.accuracy)
    if not total.row_count:
        raise InputError("the test set is empty; hold out more rows, or add input rows")
    if options.method == "subsampling":
        total = _blend_accumulators(total.row_count // len(splits), [(total, 1.0)])
    elif options.method == "bootstrap":
        in_sample = score_rows(fit_scorer(training_data), training_data.rows, target_centre)
        components = [(total, IN_SAMPLE_PROBABILITY), (in_sample, 1 - IN_SAMPLE_PROBABILITY)]
        total = _blend_accumulators(in_sample.row_count, components)
    return ValidationOutcome(total, description, accuracies)


def _plan_splits(
    options: ValidationOptions, row_count: int, seed: int
) -> tuple[str, list[folds.TrainTestSplit]]:
    """Return a description of the method, and its splits."""
    split_counts = {
        "kfold": min(options.folds, row_count),
        "leave_one_out": row_count,
        "holdout": 1,
    }
    split_count = split_counts.get(options.method, options.repeats)
    if split_count > MAX_FITS:
        raise LimitError(
            f"method={options.method} would train {split_count:,} models, and the limit is "
            f"{MAX_FITS:,}; use kfold with 10 folds"
        )
    split_fold = partial(folds.split_fold, split_count)
    split_holdout = partial(folds.split_holdout, parse_fraction("test_share", options.test_share))
    methods: dict[str, tuple[str, Callable[..., folds.SplitCounts]]] = {
        "kfold": (f"{split_count}-fold cross-validation", split_fold),
        "leave_one_out": ("leave-one-out cross-validation", split_fold),
        "holdout": ("holdout", split_holdout),
        "subsampling": (f"{split_count} random holdouts", split_holdout),
        "bootstrap": (f"the .632 bootstrap with {split_count} samples", folds.split_bootstrap),
    }
    description, split = methods[options.method]
    return description, [partial(split, seed, index) for index in range(split_count)]


def _blend_accumulators(
    row_count: int, components: list[tuple[MetricAccumulator, float]]
) -> MetricAccumulator:
    """Return the weighted mean of accumulators, scaled to `row_count`, with the first's scores."""
    confusion: Counter[tuple[str, str]] = Counter()
    error_sums = 0.0
    for accumulator, fraction in components:
        factor = fraction * row_count / accumulator.row_count
        confusion.update({pair: count * factor for pair, count in accumulator.confusion.items()})
        error_sums += accumulator.error_sums * factor
    return MetricAccumulator(row_count, confusion, components[0][0].scores, error_sums)
