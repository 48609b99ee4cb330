"""Conversion of pattern tries to result rows."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import allocate_array, to_arrow, to_numpy
from dmspark.columns.dictionary import dictionary_decode
from dmspark.columns.strings import is_string_type
from dmspark.engine.driver import map_on_driver
from dmspark.mining.core.family import PatternCodec
from dmspark.mining.core.tries import (
    allocate_trie,
    coalesce_tries,
    count_patterns,
    split_by_symbol_count,
)
from dmspark_kernels.trie import Trie

#: Upper bounds on the labels in one result chunk, well within Arrow's 32-bit offsets.
MAX_CHUNK_LABELS, MAX_CHUNK_BYTES = 1 << 24, 1 << 30
#: The approximate size of a batch that a worker decodes for distributed output.
STREAMED_CHUNK_BYTES = 8 << 20
#: The bytes of a label beside its text: an offset, and its share of the row's other columns.
LABEL_OVERHEAD_BYTES = 12
#: Decoding a smaller trie takes less time than dispatching it to a thread.
MIN_NODES_PER_TASK = 1 << 16


class PatternDecoder:
    """Converts the visible nodes of tries to rows with `count` and `support`. It is picklable.

    `named_columns` has the values of two parallel columns by code: the label column, with display
    names, and the code column. A codec orders the labels of a set by value, so it then decodes each
    label's rank by name.
    """

    def __init__(
        self,
        codec: PatternCodec,
        labels: pa.Array,
        row_count: int,
        named_columns: Mapping[str, pa.Array] | None = None,
    ) -> None:
        self._codec, self._row_count = codec, row_count
        self._codec_labels = labels
        self._max_label_bytes = _get_max_width(labels)
        #: The values of the label column and the code column, by rank.
        self._ranked_values: dict[str, pa.Array] = {}
        if named_columns:
            names = next(iter(named_columns.values()))
            order = pc.sort_indices(names)
            self._codec_labels = to_arrow(np.argsort(to_numpy(order)).astype(np.int32))
            self._ranked_values = {key: array.take(order) for key, array in named_columns.items()}
            self._max_label_bytes = max(self._max_label_bytes, _get_max_width(names))

    @property
    def schema(self) -> pa.Schema:
        """The schema of the rows."""
        return self._decode_batch(allocate_trie(0)).schema

    def decode_table(self, tries: list[Trie], worker_count: int) -> pa.Table:
        """Decode `tries` on the driver's threads."""
        max_symbols = min(MAX_CHUNK_LABELS, MAX_CHUNK_BYTES // self._max_label_bytes)

        def decode_sections(trie: Trie) -> list[pa.RecordBatch]:
            return list(map(self._decode_batch, split_by_symbol_count(trie, max_symbols)))

        tasks = coalesce_tries(tries or [allocate_trie(0)], MIN_NODES_PER_TASK)
        batches = map_on_driver(decode_sections, tasks, worker_count)
        return pa.Table.from_batches(itertools.chain(*batches))

    def decode_batches(self, tries: Iterable[Trie]) -> Iterator[pa.RecordBatch]:
        """Decode `tries` one small batch at a time, in their order."""
        max_symbols = STREAMED_CHUNK_BYTES // (self._max_label_bytes + LABEL_OVERHEAD_BYTES)
        for trie in tries:
            yield from map(self._decode_batch, split_by_symbol_count(trie, max_symbols))

    def _decode_batch(self, trie: Trie) -> pa.RecordBatch:
        columns = self._codec.decode_patterns(trie, self._codec_labels)
        if self._ranked_values:
            ranks = columns.pop(next(iter(self._ranked_values)))
            labels = {key: _take_nested(array, ranks) for key, array in self._ranked_values.items()}
            columns = labels | columns
        has_hidden_nodes = count_patterns(trie) < len(trie.counts)
        counts = trie.counts[trie.counts > 0] if has_hidden_nodes else trie.counts
        supports = np.divide(counts, self._row_count, out=allocate_array(len(counts), np.float64))
        measures = {"count": to_arrow(counts), "support": to_arrow(supports)}
        return pa.RecordBatch.from_pydict(columns | measures)


def _get_max_width(labels: pa.Array) -> int:
    if not is_string_type(labels.type):
        return 1
    return int(pc.max(pc.binary_length(labels)).as_py() or 1)


def _take_nested(values: pa.Array, indices: pa.Array) -> pa.Array:
    """Replace the innermost integers of nested lists by the `values` that they index."""
    if pa.types.is_list(indices.type):
        return pa.ListArray.from_arrays(indices.offsets, _take_nested(values, indices.values))
    return values.take(dictionary_decode(indices))
