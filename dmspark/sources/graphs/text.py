"""Text formats in which a graph spans lines: gSpan text, and SD files."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import view_buffer
from dmspark.columns.dictionary import DictionaryColumn
from dmspark.columns.lookup import find_indices
from dmspark.columns.strings import to_string_array
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.sources.graphs.batch import GraphBatch
from dmspark.sources.graphs.edge_types import EdgeList
from dmspark.sources.text.files import InputFiles, TextChunk
from dmspark.sources.text.tokenizer import Dialect, encode_fields, tokenize_chunk
from dmspark_kernels.graphs import gspan, sdf

GSPAN_DIALECT = Dialect(quote="", comments="#%")
GSPAN_ERRORS = {
    gspan.UNKNOWN_LINE: "a line of gSpan text must start with t, v or e",
    gspan.NO_GRAPH: 'the line is outside a graph; a graph starts with a line such as "t # 0"',
    gspan.BAD_NODE: 'a node must have an id and a label without spaces, as in "v 0 C"',
    gspan.BAD_EDGE: 'an edge must have two node ids and at most one label, as in "e 0 1 2"',
    gspan.DUPLICATE_NODE: "the node id is already declared in this graph",
    gspan.UNDECLARED_NODE: "the edge has an undeclared node; declare it in an earlier v line",
}
SDF_ERRORS = {
    sdf.BAD_COUNTS: "a record's fourth line must start with its atom and bond counts",
    sdf.VERSION_3: "the record is in the V3000 format; export the file as V2000",
    sdf.TRUNCATED: 'the record is truncated: it ends before its atoms, bonds and "M  END" do',
    sdf.BAD_ATOM: "expected an atom, with its symbol in column 32; check the record's atom count",
    sdf.BAD_BOND: "expected a bond, as three numbers of width 3; check the record's counts",
    sdf.UNDECLARED_ATOM: "the bond has an undeclared atom",
    sdf.NO_SEPARATOR: 'a second "M  END" in one record; separate the records with "$$$$"',
}
MAX_QUOTED_LINE_LENGTH = 60


class GraphSplitter(NamedTuple):
    """A `RowSplitter` whose rows are graphs. `pattern` matches all the complete graphs."""

    pattern: re.Pattern[bytes]

    def find_complete_rows_end(self, data: bytes) -> int:
        match = self.pattern.match(data)
        return match.end() if match else 0


GSPAN_SPLITTER = GraphSplitter(re.compile(rb".*\n(?=[ \t]*t\s)", re.DOTALL))
SDF_SPLITTER = GraphSplitter(re.compile(rb".*\n\$\$\$\$[^\n]*\n", re.DOTALL))


def read_gspan_files(files: InputFiles) -> Dataset[GraphBatch]:
    return _scan_graphs(files, GSPAN_SPLITTER).map_batches(_parse_gspan_chunk)


def read_sdf_files(files: InputFiles) -> Dataset[GraphBatch]:
    return _scan_graphs(files, SDF_SPLITTER).map_batches(_parse_sdf_chunk)


def _scan_graphs(files: InputFiles, splitter: GraphSplitter) -> Dataset[TextChunk]:
    """Return chunks of complete graphs. A file is not split, since a split could cut a graph."""
    read_chunks = files.create_chunk_reader(splitter)
    return files.scan_streams(lambda file, stream: read_chunks(file, stream, 1))


def _make_line_error(chunk: TextChunk, line: int, problem: str) -> InputError:
    text = chunk.data.split(b"\n")[line - chunk.line].decode().strip()[:MAX_QUOTED_LINE_LENGTH]
    return InputError(f'{chunk.format_location(line)}: "{text}": {problem}')


def _parse_gspan_chunk(chunk: TextChunk) -> GraphBatch:
    offsets, codes, words, lines = tokenize_chunk(chunk, GSPAN_DIALECT)
    line_kinds = find_indices(words, to_string_array(["t", "v", "e"])) + gspan.GRAPH_LINE
    end_word = int(find_indices(to_string_array(["-1"]), words)[0])
    graphs, status, row = gspan.parse_gspan_rows(offsets, codes, line_kinds, end_word)
    if status != gspan.OK:
        raise _make_line_error(chunk, int(lines[row]), GSPAN_ERRORS[status])
    node_labels = DictionaryColumn(words, graphs.node_labels).to_arrow()
    edge_labels = DictionaryColumn(words, graphs.edge_labels).to_arrow()
    edges = EdgeList(node_labels, graphs.sources, graphs.targets, edge_labels)
    return GraphBatch(graphs.offsets, edges, chunk.get_positions(lines[graphs.rows]))


def _parse_sdf_chunk(chunk: TextChunk) -> GraphBatch:
    text = view_buffer(pa.py_buffer(chunk.data), np.uint8)
    line_starts = np.concatenate([[0], np.flatnonzero(text == ord("\n")) + 1])
    molecules, status, line = sdf.parse_molecules(text, line_starts)
    if status != sdf.OK:
        raise _make_line_error(chunk, chunk.line + line, SDF_ERRORS[status])
    atoms = encode_fields(text, *molecules.atom_spans).to_arrow()
    orders = encode_fields(text, *molecules.order_spans).to_arrow()
    edges = EdgeList(atoms, molecules.sources, molecules.targets, orders)
    return GraphBatch(molecules.offsets, edges, chunk.get_positions(chunk.line + molecules.lines))
