"""Conversion of accumulated test statistics to an Evaluation."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dmspark.columns.dictionary import DictionaryColumn
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.columns.strings import to_string_array
from dmspark.learn.evaluation import measures
from dmspark.learn.evaluation.costs import (
    MatrixEntries,
    build_cost_matrix,
    build_weight_matrix,
    parse_entries,
)
from dmspark.learn.evaluation.result import Evaluation, EvaluationSettings
from dmspark.learn.evaluation.scoring import MetricAccumulator
from dmspark.learn.options import MetricOptions
from dmspark.results.stats import Stats

MAX_CURVE_POINTS = 500

#: A measure's name, its positive class if it has one, and its value.
type MeasureRow = tuple[str, str | None, float]


def build_evaluation(
    accumulator: MetricAccumulator,
    cost: MatrixEntries,
    options: MetricOptions,
    stats: Stats,
    settings: EvaluationSettings,
) -> Evaluation:
    """Compute the measures. `settings` describes the model and the validation method."""
    if not accumulator.confusion:
        return Evaluation(_build_table(_list_error_measures(accumulator), []), stats, settings)
    counts = accumulator.confusion
    classes = sorted(
        {name for pair in counts for name in pair} | {k for k, _ in accumulator.scores}
    )
    confusion = np.array([[counts.get((a, p), 0) for p in classes] for a in classes], float)
    weights = build_weight_matrix(parse_entries("weights", options.weights, classes), classes)
    overall = measures.compute_overall_measures(
        confusion, build_cost_matrix(cost, classes), weights
    )
    curves = _compute_curves(accumulator, classes)

    rows: list[MeasureRow] = [(measure, None, value) for measure, value in overall.items()]
    for measure, values in measures.compute_class_measures(confusion, options.beta).items():
        rows += [(measure, name, value) for name, value in zip(classes, values, strict=True)]
    rows += [("roc_area", name, curve.area) for name, curve in curves.items()]
    for actual, row_counts in zip(classes, confusion.tolist(), strict=True):
        rows += [(f"predicted {p}", actual, n) for p, n in zip(classes, row_counts, strict=True)]
    settings = replace(
        settings,
        classes=classes,
        confusion=confusion.tolist(),
        roc_points={name: _downsample_curve(curve) for name, curve in curves.items()},
    )
    return Evaluation(_build_table(rows, classes), stats, settings)


def _list_error_measures(accumulator: MetricAccumulator) -> list[MeasureRow]:
    squared_error, absolute_error, mean, mean_square = (
        accumulator.error_sums / accumulator.row_count
    )
    rows: list[MeasureRow] = [
        ("mean_squared_error", None, squared_error),
        ("root_mean_squared_error", None, np.sqrt(squared_error)),
        ("mean_absolute_error", None, absolute_error),
    ]
    if (variance := mean_square - mean**2) > 0:
        rows.append(("r_squared", None, 1 - squared_error / variance))
    return rows


def _compute_curves(
    accumulator: MetricAccumulator, classes: list[str]
) -> dict[str, measures.RocCurve]:
    """Return the ROC curve of each class that has both positive and negative scores."""
    curves = {}
    for name in classes:
        positives, negatives = (accumulator.scores.get((name, flag)) for flag in (True, False))
        if positives and negatives and len(positives.counts) and len(negatives.counts):
            curves[name] = measures.compute_roc_curve(positives, negatives)
    return curves


def _downsample_curve(curve: measures.RocCurve) -> list[list[float]]:
    """Return the points after the origin, or MAX_CURVE_POINTS evenly spaced ones."""
    path_lengths = curve.false_positive_rates + curve.true_positive_rates
    indices = np.arange(1, len(path_lengths))
    if len(indices) > MAX_CURVE_POINTS:
        grid = np.linspace(0, 2, MAX_CURVE_POINTS + 1)[1:]
        indices = np.unique(np.searchsorted(path_lengths, grid))
    return [values[indices].tolist() for values in curve]


def _build_table(rows: list[MeasureRow], classes: list[str]) -> pa.Table:
    measure_names, class_names, numbers = zip(*rows, strict=True)
    class_indices = {name: index for index, name in enumerate(classes)}
    codes = np.array([class_indices.get(name, -1) for name in class_names], np.int32)
    dictionary, values = to_string_array(classes), np.array(numbers, float)
    return pa.table(
        {
            "measure": to_string_array(measure_names),
            "class": DictionaryColumn(dictionary, codes).map_to_arrow(dictionary),
            "value": to_nullable_arrow(values, ~np.isnan(values)),
        }
    )
