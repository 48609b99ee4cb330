"""Dataclasses with an explicit JSON schema, so that renaming a field never changes a file."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, dataclass
from typing import Any, NamedTuple, Self


class _StoredKey(NamedTuple):
    name: str
    omit_default: bool
    encode: Callable[[Any], Any] | None
    decode: Callable[[Any], Any] | None


def stored_field(
    key: str,
    *,
    default: Any = MISSING,
    default_factory: Any = MISSING,
    omit_default: bool = False,
    encode: Callable[[Any], Any] | None = None,
    decode: Callable[[Any], Any] | None = None,
) -> Any:
    """Declare a field of a `StoredRecord` that is stored under `key`.

    Args:
        key: The JSON key. It must never change.
        default: The default value, which also applies to files that lack the key.
        default_factory: A function that returns a mutable default.
        omit_default: Whether to leave the key out when the value equals the default.
        encode: Converts a value other than None to JSON.
        decode: The inverse of `encode`.
    """
    metadata = {"stored_key": _StoredKey(key, omit_default, encode, decode)}
    return dataclasses.field(default=default, default_factory=default_factory, metadata=metadata)


def flattened_field(record_type: type[StoredRecord]) -> Any:
    """Declare a nested record whose keys are stored in the enclosing JSON object.

    A key that both records declare has the value of the enclosing record.
    """
    return dataclasses.field(metadata={"flattened_type": record_type})


class StoredRecord:
    """Base class of dataclasses whose `stored_field` and `flattened_field` fields map to JSON."""

    def to_json(self) -> dict[str, Any]:
        """Return the stored fields by stored key."""
        nested_values, own_values = {}, {}
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if "flattened_type" in field.metadata:
                nested_values.update(value.to_json())
            elif key := field.metadata.get("stored_key"):
                if key.omit_default and value == _get_default(field):
                    continue
                own_values[key.name] = _convert_value(key.encode, value)
        return nested_values | own_values

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        """Build a record from the output of `to_json`, ignoring unknown keys."""
        arguments = {}
        for field in dataclasses.fields(cls):  # type: ignore[arg-type]
            if record_type := field.metadata.get("flattened_type"):
                arguments[field.name] = record_type.from_json(values)
            elif (key := field.metadata.get("stored_key")) and key.name in values:
                arguments[field.name] = _convert_value(key.decode, values[key.name])
        return cls(**arguments)

    def __getitem__(self, key: str) -> Any:
        """Return the JSON value of a stored key, as in `result.settings["accuracies"]`."""
        return self.to_json()[key]


@dataclass(frozen=True)
class EmptySettings(StoredRecord):
    """The settings of a result that has none."""


def encode_records(records: Iterable[StoredRecord]) -> list[dict[str, Any]]:
    """Convert records to JSON; the `encode` of a field that is a list of records."""
    return [record.to_json() for record in records]


def decode_records[Record: StoredRecord](
    record_type: type[Record],
) -> Callable[[Iterable[Mapping[str, Any]]], list[Record]]:
    """Return the `decode` of a field that is a list of `record_type`."""
    return lambda values: list(map(record_type.from_json, values))


def _get_default(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()


def _convert_value(convert: Callable[[Any], Any] | None, value: Any) -> Any:
    return value if convert is None or value is None else convert(value)
