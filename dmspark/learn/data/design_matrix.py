"""Encoded rows as the vectors that MLlib's models read: imputed, scaled and one-hot encoded."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_numpy
from dmspark.errors import LimitError
from dmspark.learn.data.attributes import Attribute, to_class_labels
from dmspark_kernels.learn.rows import FloatArray

MAX_INPUTS = 4096


class VectorInput(NamedTuple):
    """One coordinate of a vector, computed as (value − mean) / scale."""

    name: str
    mean: float = 0.0
    scale: float = 1.0


def list_inputs(attributes: Sequence[Attribute]) -> list[VectorInput]:
    """Return one input for each numeric attribute and for each category of the others."""
    inputs = []
    for attribute in attributes:
        if attribute.categories is None:
            inputs.append(VectorInput(attribute.name, attribute.mean, attribute.scale))
        else:
            inputs += [VectorInput(f"{attribute.name}={value}") for value in attribute.categories]
    if len(inputs) > MAX_INPUTS:
        widest_name = max(attributes, key=lambda attribute: attribute.bin_count).name
        raise LimitError(
            f"one-hot encoding gives {len(inputs):,} inputs, and the limit for MLlib's models is "
            f"{MAX_INPUTS:,}; exclude columns such as {widest_name}, or use model=tree"
        )
    return inputs


def get_means_and_scales(attributes: Sequence[Attribute]) -> tuple[FloatArray, FloatArray]:
    """Return the mean and the scale of each input."""
    _, means, scales = zip(*list_inputs(attributes), strict=True)
    return np.array(means), np.array(scales)


def to_vectors(attributes: Sequence[Attribute], batch: pa.RecordBatch) -> FloatArray:
    """Return the design matrix, in which a missing or unknown value gives inputs of 0."""
    columns = []
    for attribute in attributes:
        column = batch[attribute.name]
        if attribute.is_numeric:
            columns.append((attribute.impute_numbers(column) - attribute.mean) / attribute.scale)
        else:
            bins = attribute.bin_categories(column)
            columns.append(bins[:, None] == np.arange(1, attribute.bin_count))
    return np.column_stack(columns).astype(np.float64, copy=False)


def to_target_values(target: Attribute, batch: pa.RecordBatch) -> FloatArray:
    """Return each row's numeric target, or the index of its class."""
    if target.is_numeric:
        return to_numpy(batch[target.name])
    return to_class_labels(target, batch).astype(np.float64)
