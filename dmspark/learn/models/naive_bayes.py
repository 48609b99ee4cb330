"""Naive Bayes, from the class counts of every bin."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.strings import to_string_array
from dmspark.learn.data.attributes import compute_item_offsets, format_items, to_bins
from dmspark.learn.data.binned_blocks import compute_histogram
from dmspark.learn.data.training_data import TrainingData
from dmspark.learn.models.base import Classifier
from dmspark.learn.models.matrices import compute_softmax, lists_to_matrix, matrix_to_lists
from dmspark.learn.models.settings import ClassifierSettings
from dmspark.learn.options import FitOptions
from dmspark.results.schema import stored_field
from dmspark_kernels.learn.rows import FloatArray


@dataclass(frozen=True, kw_only=True)
class NaiveBayesSettings(ClassifierSettings):
    smoothing: float = stored_field("smoothing")


class NaiveBayes(Classifier[NaiveBayesSettings]):
    """One row for each bin of each attribute: its `condition`, and its `counts` by class.

    Example:
        >>> model = dm.train({"x": list("aab"), "y": list("ppq")}, target="y", model="bayes")
        >>> model.to_arrow().to_pylist()[1]
        {'condition': 'x = a', 'counts': [2, 0]}
    """

    name = "naive Bayes"

    @cached_property
    def _log_probabilities(self) -> tuple[FloatArray, FloatArray]:
        """The log priors by class, and the log likelihoods by item and class (0 if missing)."""
        counts = lists_to_matrix(self._table["counts"])
        item_offsets = compute_item_offsets(self.attributes)
        class_counts, log_likelihoods = (
            counts[: item_offsets[1]].sum(axis=0),
            np.zeros(counts.shape),
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            for start, end in zip(item_offsets[:-1] + 1, item_offsets[1:], strict=True):
                smoothed = counts[start:end] + self.settings.smoothing
                totals, uniform = smoothed.sum(axis=0), 1 / max(end - start, 1)
                log_likelihoods[start:end] = np.log(np.where(totals, smoothed / totals, uniform))
        return np.log(class_counts / class_counts.sum()), log_likelihoods

    def compute_log_joint(self, batch: pa.RecordBatch) -> FloatArray:
        """Return the logarithm of P(class) × P(values | class), by row and class."""
        log_priors, log_likelihoods = self._log_probabilities
        log_joint = np.tile(log_priors, (len(batch), 1))
        bins = to_bins(self.attributes, batch)
        for offset, column in zip(compute_item_offsets(self.attributes), bins.T, strict=False):
            log_joint += log_likelihoods[offset:].take(column, axis=0)
        return log_joint

    def compute_scores(self, batch: pa.RecordBatch) -> FloatArray:
        log_joint = self.compute_log_joint(batch)
        # Without smoothing, a row can have probability 0 in every class. It then gets the priors.
        log_joint[np.isinf(log_joint).all(axis=1)] = self._log_probabilities[0]
        return compute_softmax(log_joint)

    def describe_model(self) -> str:
        return "Naive Bayes"

    def to_display_columns(self, rows: pa.Table) -> dict[str, list[Any]]:
        counts = rows["counts"].to_pylist()
        return {"condition": rows["condition"].to_pylist()} | {
            f"in {name}": [row[label] for row in counts] for label, name in enumerate(self.classes)
        }


def fit_naive_bayes(training_data: TrainingData, options: FitOptions) -> NaiveBayes:
    """Count the rows by bin and class."""
    bin_count = options.binning.choose_bin_count(training_data.row_count)
    attributes = training_data.fit_attributes(bin_count)
    columns = {
        "condition": to_string_array(format_items(attributes)),
        "counts": matrix_to_lists(compute_histogram(training_data, attributes)),
    }
    settings = NaiveBayesSettings.from_training(
        training_data, attributes, options, smoothing=options.bayes.smoothing
    )
    return NaiveBayes(pa.table(columns), training_data.stats, settings)
