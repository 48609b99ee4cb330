"""Destinations of the tries that search tasks yield, other than the driver."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from dmspark.engine import Dataset, Engine
from dmspark.mining.core.tries import allocate_trie, split_trie
from dmspark_kernels.trie import Trie

type TrieSink = Callable[[Dataset[Any]], list[Any]]

#: Spark copies a value several times in its heap, so a trie is stored in sections of this size.
MAX_SECTION_NODES = 1 << 17


class TrieStore:
    """A sink that persists the tries of each round on the workers."""

    def __init__(self) -> None:
        self.datasets: list[Dataset[Trie]] = []

    def __call__(self, task_outputs: Dataset[Any]) -> list[Any]:
        sections = task_outputs.map_partitions(split_into_sections)
        tries, summaries = sections.persist_with_summaries(on_disk=True)
        self.datasets.append(tries)
        return summaries.collect()


def parallelize_tries(engine: Engine, tries: Sequence[Trie]) -> Dataset[Trie]:
    """Create a dataset, of at least one trie, from the tries on the driver."""
    return engine.parallelize(list(split_into_sections(tries or [allocate_trie(0)])))


def split_into_sections(values: Iterable[Any]) -> Iterator[Any]:
    """Split the tries among `values` into sections of a few megabytes; retain other values."""
    for value in values:
        if isinstance(value, Trie):
            yield from (section for _, section in split_trie(value, MAX_SECTION_NODES))
        else:
            yield value
