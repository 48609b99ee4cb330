"""Conversion of Spark array columns to the types that are mined, and back to MLlib's types."""

from collections.abc import Callable
from operator import methodcaller
from typing import NamedTuple, Self

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, functions, types
from pyspark.sql.types import ArrayType, DataType, StructField, StructType

from dmspark.errors import InputError

#: Item types whose Arrow form does not depend on the session.
DIRECT_ITEM_TYPES = (types.NumericType, types.BooleanType, types.BinaryType, types.DateType)
#: Spark's default formats drop microseconds, and use the session's time zone.
JSON_OPTIONS = {
    "timeZone": "UTC",
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}

type ItemConverter = Callable[[Column], Column]


class ItemEncoding(NamedTuple):
    """A lossless mapping of items to `encoded_type`. The converters are None for the identity."""

    encoded_type: DataType
    encode: ItemConverter | None = None
    decode: ItemConverter | None = None


def choose_item_encoding(item_type: DataType) -> ItemEncoding:
    """Return an encoding under which two items are equal exactly if they are equal in MLlib."""
    string_type = types.StringType()
    cast_to_string = methodcaller("cast", string_type)
    if isinstance(item_type, DIRECT_ITEM_TYPES) or item_type == string_type:
        return ItemEncoding(item_type)
    if isinstance(item_type, types.StringType | types.CharType | types.VarcharType):
        # MLlib compares strings by their bytes, whatever their collation.
        return ItemEncoding(string_type, cast_to_string, lambda text: text.cast(item_type))
    if isinstance(item_type, types.TimestampType):
        return ItemEncoding(types.LongType(), functions.unix_micros, functions.timestamp_micros)
    if isinstance(item_type, types.NullType):
        return ItemEncoding(string_type, cast_to_string, lambda _: functions.lit(None))

    def encode_json(item: Column) -> Column:
        text = functions.to_json(functions.array(item), JSON_OPTIONS)
        return functions.when(item.isNotNull(), text)

    def decode_json(text: Column) -> Column:
        return functions.from_json(text, ArrayType(item_type), JSON_OPTIONS)[0]

    return ItemEncoding(string_type, encode_json, decode_json)


class ArrayColumn(NamedTuple):
    """A column of `data_type`: arrays of `item_type`, nested `depth` levels deep."""

    name: str
    data_type: DataType
    depth: int
    item_type: DataType

    @classmethod
    def from_frame(cls, dataset: DataFrame, name: str, depth: int) -> Self:
        """Describe the column `name`, or raise InputError if it is missing or has another type."""
        if name not in dataset.columns:
            raise InputError(f"no column {name!r}; the columns are {', '.join(dataset.columns)}")
        item_type = data_type = dataset.schema[name].dataType
        for _ in range(depth):
            if not isinstance(item_type, ArrayType):
                expected = "an array" + " of arrays" * (depth - 1)
                raise InputError(
                    f"column {name} must be {expected}, not {data_type.simpleString()}"
                )
            item_type = item_type.elementType
        return cls(name, data_type, depth, item_type)

    @property
    def column(self) -> Column:
        """The column, with its name quoted."""
        return functions.col(f"`{self.name.replace('`', '``')}`")

    @property
    def encoded_type(self) -> DataType:
        """The type of `encode_items()`."""
        encoded_type, encode, _ = choose_item_encoding(self.item_type)
        if encode is None:
            return self.data_type
        return ArrayType(encoded_type if self.depth == 1 else ArrayType(encoded_type))

    def encode_items(self) -> Column:
        """Return the column in the form that is mined."""
        return _map_items(self.column, self.depth, choose_item_encoding(self.item_type).encode)

    def decode_items(self, encoded: Column) -> Column:
        """Convert a column of `encoded_type` to the original item type."""
        return _map_items(encoded, self.depth, choose_item_encoding(self.item_type).decode)

    def create_frame(
        self,
        session: SparkSession,
        table: pa.Table,
        array_names: list[str],
        other_fields: list[StructField],
    ) -> DataFrame:
        """Convert a table of encoded columns, named `array_names`, followed by `other_fields`."""
        array_fields = [StructField(name, self.encoded_type, False) for name in array_names]
        schema = StructType(array_fields + other_fields)
        frame = session.createDataFrame(table.rename_columns(schema.names), schema)
        return frame.withColumns({name: self.decode_items(frame[name]) for name in array_names})


def _map_items(column: Column, depth: int, convert: ItemConverter | None) -> Column:
    if convert is None:
        return column
    if depth == 0:
        return convert(column)
    return functions.transform(column, lambda element: _map_items(element, depth - 1, convert))
