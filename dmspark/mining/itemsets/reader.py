"""Baskets as the input of a job."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from dmspark.engine import Dataset, Engine
from dmspark.mining.core.display_names import DisplayNames
from dmspark.mining.itemsets.settings import ItemsetSettings
from dmspark.mining.itemsets.taxonomy import Taxonomy
from dmspark.options import ensure_list
from dmspark.sources.baskets import BasketOptions, read_baskets
from dmspark.sources.options import ReadOptions
from dmspark.sources.records import Records
from dmspark.sources.tables import open_table


@dataclass(frozen=True)
class BasketReader:
    """The `read` function of a `RecordSource` of baskets."""

    read_options: ReadOptions
    basket_options: BasketOptions
    taxonomy: Taxonomy | None = None
    with_keys: bool = False
    #: The display names that the input may use in place of codes.
    accepted_names: DisplayNames | None = None

    @classmethod
    def from_settings(
        cls, settings: ItemsetSettings, read_options: ReadOptions, basket_options: BasketOptions
    ) -> Self:
        """Return a reader of new baskets, with keys, for the result that has `settings`."""
        return cls(read_options, basket_options, settings.taxonomy, True, settings.display_names)

    def __call__(self, engine: Engine, data: Any) -> Dataset[Records]:
        records = read_baskets(engine, data, self.read_options, self.basket_options, self.with_keys)
        if self.accepted_names:
            records = records.map_batches(self.accepted_names.replace_names)
        return records.map_batches(self.taxonomy.add_ancestors) if self.taxonomy else records

    def get_frame_key_schema(self, engine: Engine, frame: Any) -> pa.Schema:
        """Return the schema of the keys of a DataFrame's baskets, without reading the baskets."""
        table = open_table(engine, frame, self.read_options)
        if by := list(map(table.resolve_column, ensure_list(self.basket_options.by))):
            return pa.schema((name, table.get_type(name)) for name in by)
        return table.origin.build_record_keys(np.empty(0, np.int64)).schema
