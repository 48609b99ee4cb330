"""The stored descriptions of models, which accompany their tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from dmspark.learn.data.attributes import Attribute
from dmspark.learn.data.filtered_result import InputFilterSettings, get_filters
from dmspark.learn.data.training_data import TrainingData
from dmspark.learn.evaluation.costs import MatrixEntries
from dmspark.learn.models.input import serialize_model_read_options
from dmspark.learn.options import FitOptions
from dmspark.options import ensure_list
from dmspark.results.schema import decode_records, encode_records, stored_field


@dataclass(frozen=True, kw_only=True)
class ModelSettings(InputFilterSettings):
    model_name: str = stored_field("model")
    target: str | None = stored_field("target")
    attributes: list[Attribute] = stored_field(
        "attributes", encode=encode_records, decode=decode_records(Attribute)
    )
    #: The `missing` option of training.
    missing_values: list[str] = stored_field("missing")
    #: The other read options of training that apply to new data.
    read_options: dict[str, Any] | None = stored_field("read", default=None, omit_default=True)

    @classmethod
    def from_training(
        cls,
        training_data: TrainingData,
        attributes: Sequence[Attribute],
        options: FitOptions,
        **subclass_fields: Any,
    ) -> Self:
        """Describe a model that was fitted to `training_data` and reads `attributes`."""
        table = training_data.table
        return cls(
            model_name=options.task.model,
            target=training_data.target,
            attributes=list(attributes),
            missing_values=list(map(str, ensure_list(table.options.missing))),
            read_options=serialize_model_read_options(table.options),
            filters=get_filters(table),
            **subclass_fields,
        )


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings(ModelSettings):
    classes: list[str] = stored_field("classes")
    #: The Arrow type of the `prediction` column.
    class_type: str = stored_field("class_type")
    cost: MatrixEntries = stored_field("cost")

    @classmethod
    def from_training(
        cls,
        training_data: TrainingData,
        attributes: Sequence[Attribute],
        options: FitOptions,
        **subclass_fields: Any,
    ) -> Self:
        data_type = training_data.table.get_type(training_data.fit_target().name)
        is_restorable = pa.types.is_integer(data_type) or data_type in (pa.bool_(), pa.float64())
        return super().from_training(
            training_data,
            attributes,
            options,
            classes=training_data.list_classes(),
            class_type=str(data_type) if is_restorable else "string",
            cost=options.task.cost or [],
            **subclass_fields,
        )
