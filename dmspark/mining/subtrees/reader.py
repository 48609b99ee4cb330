"""Trees as the input of a job."""

from dataclasses import dataclass
from typing import Any

from dmspark.engine import Dataset, Engine
from dmspark.mining.core.display_names import DisplayNames
from dmspark.sources.options import ReadOptions
from dmspark.sources.records import Records
from dmspark.sources.trees import TreeOptions, read_trees


@dataclass(frozen=True)
class TreeReader:
    """The `read` function of a `RecordSource` of trees."""

    read_options: ReadOptions
    tree_options: TreeOptions
    with_keys: bool = False
    #: The display names that the input may use in place of codes.
    accepted_names: DisplayNames | None = None

    def __call__(self, engine: Engine, data: Any) -> Dataset[Records]:
        records = read_trees(engine, data, self.read_options, self.tree_options, self.with_keys)
        if self.accepted_names:
            records = records.map_batches(self.accepted_names.replace_names)
        return records
