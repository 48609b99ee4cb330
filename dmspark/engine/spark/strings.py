"""Normalization of the strings that Spark SQL compares other than by their bytes.

CHAR(n) values lose their padding. Values that are equal under a collation are all replaced by
their most frequent variant. Afterwards, comparing bytes gives Spark SQL's equality.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, functions
from pyspark.sql.types import ArrayType, CharType, DataType, StructField, StructType

from dmspark.columns.arrays import combine_chunks
from dmspark.errors import LimitError

#: The steps from a column to a nested value: a struct's field index, or None for array elements.
type LeafPath = tuple[int | None, ...]
type ArrayTransform = Callable[[pa.Array], pa.Array]

#: The key under which Spark records CHAR(n) in the metadata of a STRING column.
DECLARED_TYPE_KEY = "__CHAR_VARCHAR_TYPE_STRING"
MAX_VARIANT_GROUPS = 200_000


def find_padded_leaves(field: StructField) -> list[LeafPath]:
    """Return the paths of the CHAR(n) values in `field`."""
    declared_type = field.metadata.get(DECLARED_TYPE_KEY, "")
    is_declared = re.search(r"\bchar\(", declared_type)
    leaves = _list_leaves(DataType.fromDDL(declared_type) if is_declared else field.dataType)
    return [path for path, leaf_type in leaves if isinstance(leaf_type, CharType)]


def find_collated_leaves(field: StructField) -> list[LeafPath]:
    """Return the paths of the strings in `field` whose collation is not binary."""
    return [
        path
        for path, leaf_type in _list_leaves(field.dataType)
        if getattr(leaf_type, "collation", None) not in (None, "UTF8_BINARY")
    ]


def create_string_transforms(column: DataFrame) -> list[ArrayTransform]:
    """Create the transforms that normalize the Arrow arrays of a DataFrame of one column."""
    field = column.schema[0]
    transforms: list[ArrayTransform] = []
    for path in find_collated_leaves(field):
        replace = partial(_replace_variants, *_find_variants(column, path))
        transforms.append(partial(_transform_leaf, path, replace))
    transforms += (
        partial(_transform_leaf, path, _trim_padding) for path in find_padded_leaves(field)
    )
    return transforms


def _list_leaves(data_type: DataType, path: LeafPath = ()) -> Iterator[tuple[LeafPath, DataType]]:
    if isinstance(data_type, ArrayType):
        yield from _list_leaves(data_type.elementType, (*path, None))
    elif isinstance(data_type, StructType):
        for index, field in enumerate(data_type.fields):
            yield from _list_leaves(field.dataType, (*path, index))
    else:
        yield path, data_type


def _find_variants(column: DataFrame, path: LeafPath) -> tuple[pa.Array, pa.Array]:
    """Return the strings that have several variants under the collation, and their replacements."""
    values = column.toDF("value")
    for step in path:
        if step is None:
            values = values.select(functions.explode("value").alias("value"))
        else:
            fields = values.select("value.*")
            values = fields.toDF(*map("f{}".format, range(len(fields.columns))))
            values = values.select(values[step].alias("value"))
    counts = values.groupBy("value", values["value"].cast("binary").alias("variant")).count()
    ranked = functions.collect_list(functions.struct(-counts["count"], "variant"))
    groups = counts.groupBy("value").agg(functions.sort_array(ranked)["variant"].alias("variants"))
    groups = groups.where(functions.size("variants") > 1).select("variants")
    variant_lists = combine_chunks(groups.limit(MAX_VARIANT_GROUPS + 1).toArrow()[0])
    if len(variant_lists) > MAX_VARIANT_GROUPS:
        raise LimitError(
            f"column {column.columns[0]} has more than {MAX_VARIANT_GROUPS:,} values with several "
            "variants under its collation; normalize it, for example with lower(), and collate "
            "it as UTF8_BINARY"
        )
    variants = variant_lists.flatten().cast(pa.string())
    offsets = variant_lists.offsets.to_numpy()
    return variants, variants.take(np.repeat(offsets[:-1] - offsets[0], np.diff(offsets)))


def _replace_variants(variants: pa.Array, replacements: pa.Array, values: pa.Array) -> pa.Array:
    indices = pc.index_in(values, variants.cast(values.type))
    return pc.coalesce(replacements.cast(values.type).take(indices), values)


def _trim_padding(values: pa.Array) -> pa.Array:
    return pc.utf8_rtrim(values, " ")


def _transform_leaf(path: LeafPath, transform: ArrayTransform, array: pa.Array) -> pa.Array:
    if not path:
        return transform(array)
    if path[0] is None:
        values = _transform_leaf(path[1:], transform, array.values)
        buffers = array.buffers()[:2]
        return pa.Array.from_buffers(array.type, len(array), buffers, -1, array.offset, [values])
    children = [array.field(index) for index in range(array.type.num_fields)]
    children[path[0]] = _transform_leaf(path[1:], transform, children[path[0]])
    return pa.StructArray.from_arrays(children, fields=list(array.type), mask=array.is_null())
