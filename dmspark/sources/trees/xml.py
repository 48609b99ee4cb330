"""XML documents as trees, in which each element is a node named without its namespace prefix."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, repeat
from typing import IO

from dmspark.engine.files import InputFile
from dmspark.errors import InputError
from dmspark.options import format_suggestion
from dmspark.sources.rows import LINE_BITS, RowBatch, sum_counts
from dmspark.sources.trees.batch import TreeBatch
from dmspark.sources.trees.builder import TreeBatchBuilder
from dmspark.sources.trees.options import TreeOptions
from dmspark.sources.xml_parser import MAX_TOKEN_LENGTH, XmlParser, strip_namespace

MAX_CANDIDATE_NAMES = 1000
SKIPPED_ENTITIES = "references to external XML entities"


class _XmlTreeParser(XmlParser):
    """Adds one document's records to `builder`, each with the next of `positions`."""

    def __init__(
        self,
        options: TreeOptions,
        builder: TreeBatchBuilder,
        positions: Iterator[int],
        encoding: str | None,
        format_location: Callable[[int], str],
    ) -> None:
        super().__init__(encoding, format_location, options.values)
        self._record_name = options.record and strip_namespace(options.record)
        self._reads_values = options.values
        self._builder, self._positions = builder, positions
        #: The number of open elements in the current record.
        self._depth = 0
        #: Counts of the elements outside any record; without `record`, of the root's children.
        self.candidate_counts: Counter[str] = Counter()
        self._candidate_depth = 0 if self._record_name else 1
        #: The text of the innermost element, or None once it has a child.
        self._text_chunks: list[str] | None = None
        self._text_length = 0
        self.on_record_end: Callable[[], None] = lambda: None
        self.expat.StartElementHandler = self._start_element
        self.expat.EndElementHandler = self._end_element
        if options.values:
            self.expat.CharacterDataHandler = self._append_text

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        name, depth = strip_namespace(name) if ":" in name else name, self._depth
        if depth == self._candidate_depth and (
            name in self.candidate_counts or len(self.candidate_counts) < MAX_CANDIDATE_NAMES
        ):
            self.candidate_counts[name] += 1
        if not depth:
            if self._record_name and name != self._record_name:
                return
            self._builder.start_tree(next(self._positions))
        self._builder.add_node(name, depth)
        self._depth = depth + 1
        if self._reads_values:
            self._text_chunks, self._text_length = [], 0
            local_attributes = [
                (strip_namespace(key), value)
                for key, value in attributes.items()
                if not key.startswith("xmlns")
            ]
            for key, value in sorted(local_attributes):
                self._builder.add_node(f"@{key}", depth + 1)
                if value.strip():
                    self._builder.add_node(value, depth + 2)

    def _append_text(self, text: str) -> None:
        if self._text_chunks is not None:
            self._text_chunks.append(text)
            self._text_length += len(text)
            if self._text_length > MAX_TOKEN_LENGTH:
                raise self.create_length_error("an XML text", "characters; omit values to skip it")

    def _end_element(self, name: str) -> None:
        if self._text_chunks and (text := "".join(self._text_chunks).strip()):
            self._builder.add_node(text, self._depth)
        self._text_chunks = None
        if self._depth:
            self._depth -= 1
            if not self._depth:
                self.on_record_end()


def read_xml_file(
    options: TreeOptions,
    encoding: str | None,
    is_only_file: bool,
    batch_node_count: int,
    file: InputFile,
    stream: IO[bytes],
) -> Iterator[TreeBatch]:
    """Yield a file's records in batches of about `batch_node_count` nodes."""
    builder, batches = TreeBatchBuilder(), []
    positions = count((file.file_index << LINE_BITS) + 1)
    parser = _XmlTreeParser(
        options, builder, positions, encoding, lambda line: f"{file.name}, line {line}"
    )

    def flush_full_batch() -> None:
        if len(builder) >= batch_node_count:
            batches.append(builder.flush_batch())

    parser.on_record_end = flush_full_batch
    for _ in parser.parse_stream(stream):
        repeated = [name for name, total in parser.candidate_counts.most_common(5) if total > 1]
        if is_only_file and not options.record and repeated:
            raise InputError(
                f"{file.name} is one document; set record to the element that is a tree, "
                f"such as {', '.join(repeated)}, or to the root element for a single tree"
            )
        yield from batches
        batches.clear()
    record_name = strip_namespace(options.record or "")
    if is_only_file and record_name and record_name not in parser.candidate_counts:
        suggestion = format_suggestion(record_name, parser.candidate_counts)
        raise InputError(f"{file.name} has no element {record_name}{suggestion}")
    yield builder.flush_batch(sum_counts([{SKIPPED_ENTITIES: parser.skipped_entity_count}]))


def parse_xml_fields(options: TreeOptions, name: str, rows: RowBatch) -> TreeBatch:
    """Parse the records of the document in each field of column `name`."""
    builder, skipped_count = TreeBatchBuilder(), 0
    for row, text in enumerate(rows.batch[name].to_pylist()):
        if text.strip():
            positions = repeat(int(rows.positions[row]))
            format_location = partial(_format_field_location, rows, row)
            parser = _XmlTreeParser(options, builder, positions, None, format_location)
            parser.parse_block(text.strip(), is_final=True)
            skipped_count += parser.skipped_entity_count
    return builder.flush_batch(sum_counts([rows.dropped, {SKIPPED_ENTITIES: skipped_count}]))


def _format_field_location(rows: RowBatch, row: int, line: int) -> str:
    return f"{rows.format_location(row)}, line {line} of the field"
