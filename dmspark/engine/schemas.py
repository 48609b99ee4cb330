"""Unification of the Arrow schemas of files that differ in their columns or types."""

from collections.abc import Callable, Mapping

import pyarrow as pa

from dmspark.errors import InputError


def map_leaf_types(
    data_type: pa.DataType, convert: Callable[[pa.DataType], pa.DataType]
) -> pa.DataType:
    """Apply `convert` to each non-nested type in `data_type`.

    Dictionary types become their value types, and all list layouts become `pa.list_`.
    """
    if pa.types.is_dictionary(data_type):
        return map_leaf_types(data_type.value_type, convert)
    if pa.types.is_map(data_type):
        key_type, item_type = data_type.key_type, data_type.item_type
        return pa.map_(map_leaf_types(key_type, convert), map_leaf_types(item_type, convert))
    if pa.types.is_struct(data_type):
        return pa.struct((field.name, map_leaf_types(field.type, convert)) for field in data_type)
    if isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.list_(map_leaf_types(data_type.value_type, convert))
    return convert(data_type)


def unify_schemas(schemas: Mapping[str, pa.Schema]) -> pa.Schema:
    """Return the union of the columns of `schemas`, which are keyed by file name.

    A column whose types differ gets the type to which Arrow promotes them, such as float64 for
    int32 and float64. Types without a common supertype raise an InputError.
    """
    unified_types: dict[str, pa.DataType] = {}
    defining_files: dict[str, str] = {}
    for file_name, schema in schemas.items():
        for name, data_type in zip(schema.names, schema.types, strict=True):
            previous_type = unified_types.get(name, pa.null())
            if pa.types.is_null(previous_type):
                unified_types[name], defining_files[name] = data_type, file_name
            elif data_type != previous_type:
                try:
                    unified_types[name] = _promote_types(previous_type, data_type)
                except pa.ArrowException:
                    raise InputError(
                        f"column {name} has type {previous_type} in {defining_files[name]} and "
                        f"{data_type} in {file_name}; convert the files to one type"
                    ) from None
    return pa.schema(unified_types)


def _promote_types(*data_types: pa.DataType) -> pa.DataType:
    schemas = [pa.schema({"": map_leaf_types(type_, _drop_view_layout)}) for type_ in data_types]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def _drop_view_layout(data_type: pa.DataType) -> pa.DataType:
    return pa.string() if pa.types.is_string_view(data_type) else data_type


def conform_batch(batch: pa.RecordBatch, schema: pa.Schema, file_name: str) -> pa.RecordBatch:
    """Cast `batch` to `schema` without loss, filling the columns that it lacks with nulls.

    A dictionary-encoded column stays encoded if its values have the expected type.
    """
    if not schema.names:
        return batch.select([])
    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
    columns = []
    for field in schema:
        array = arrays.get(field.name)
        if array is None:
            array = pa.nulls(len(batch), field.type)
        elif field.type != array.type and not (
            pa.types.is_dictionary(array.type) and array.type.value_type == field.type
        ):
            try:
                array = array.cast(field.type)
            except pa.ArrowException as error:
                raise InputError(
                    f"{file_name}: column {field.name} cannot be converted from {array.type} to "
                    f"{field.type}, its type in the other files: {error}"
                ) from None
        columns.append(array)
    return pa.RecordBatch.from_arrays(columns, schema.names)
