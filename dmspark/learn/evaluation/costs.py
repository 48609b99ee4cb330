"""Matrices by actual and predicted class: the costs of predictions, and the weights of outcomes."""

import csv
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dmspark.errors import InputError
from dmspark.options import ensure_list
from dmspark_kernels.arrays import Counts, Indices
from dmspark_kernels.learn.rows import FloatArray

#: Triples of actual class, predicted class and value.
type MatrixEntries = Sequence[tuple[str, str, float]]


def format_class(value: Any) -> str:
    """Return a Python value as the string that Arrow would cast it to."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


def parse_entries(option_name: str, option_value: Any, classes: Sequence[str]) -> MatrixEntries:
    """Parse {(actual, predicted): n}, {actual: {predicted: n}}, triples, or their CSV records."""
    entries = []
    for record in _split_records(option_value):
        try:
            actual, predicted, value = *map(format_class, record[:2]), float(*record[2:])
        except TypeError, ValueError:
            value = math.nan
        if len(record) != 3 or not math.isfinite(value):
            raise InputError(
                f"{option_name} expects an actual class, a predicted class and a number, "
                f"not {record}"
            )
        for unknown in {actual, predicted} - set(classes):
            raise InputError(
                f"{option_name} names {unknown}, but the classes are {', '.join(classes)}"
            )
        entries.append((actual, predicted, value))
    return entries


def _split_records(option_value: Any) -> list[tuple[Any, ...]]:
    if isinstance(option_value, Mapping):
        return [
            (*ensure_list(key), *rest)
            for key, inner in option_value.items()
            for rest in (inner.items() if isinstance(inner, Mapping) else [[inner]])
        ]
    return [
        tuple(
            next(csv.reader([record], skipinitialspace=True))
            if isinstance(record, str)
            else ensure_list(record)
        )
        for record in ensure_list(option_value)
    ]


def _fill_matrix(matrix: FloatArray, entries: MatrixEntries, classes: Sequence[str]) -> FloatArray:
    class_indices = {name: index for index, name in enumerate(classes)}
    for actual, predicted, value in entries:
        if actual in class_indices and predicted in class_indices:
            matrix[class_indices[actual], class_indices[predicted]] = value
    return matrix


def build_cost_matrix(entries: MatrixEntries, classes: Sequence[str]) -> FloatArray:
    """Return the costs, which default to 0 for a correct prediction and 1 for a wrong one."""
    return _fill_matrix(1 - np.eye(len(classes)), entries, classes)


def build_weight_matrix(entries: MatrixEntries, classes: Sequence[str]) -> FloatArray:
    """Return the outcome weights, which default to 1."""
    return _fill_matrix(np.ones((len(classes), len(classes))), entries, classes)


def build_regret_matrix(entries: MatrixEntries, classes: Sequence[str]) -> FloatArray:
    """Return each prediction's cost minus that of the correct one. Decisions are unchanged."""
    costs = build_cost_matrix(entries, classes)
    regrets = costs - costs.diagonal()[:, None]
    for actual, predicted in np.argwhere(regrets < 0):
        raise InputError(
            f"cost: predicting {classes[predicted]} for class {classes[actual]} must not cost less "
            "than the correct prediction"
        )
    return regrets


def compute_class_weights(regrets: FloatArray) -> FloatArray:
    """Return the weight of each class in a split: the mean regret of misclassifying it."""
    return regrets.sum(axis=1) / max(len(regrets) - 1, 1)


def choose_min_cost_classes(scores: Counts | FloatArray, regrets: FloatArray | None) -> Indices:
    """Return the class of minimum expected cost for each row of counts or probabilities."""
    if regrets is None:
        return scores.argmax(axis=1)
    costs = scores @ regrets
    return (costs <= costs.min(axis=1, keepdims=True) * (1 + 1e-12)).argmax(axis=1)
