"""Selection of the graph reader for an input."""

import re
from functools import partial
from typing import Any

from dmspark.engine import Dataset, Engine
from dmspark.errors import InputError
from dmspark.options import deduplicate_names
from dmspark.sources.graphs.batch import GraphBatch, convert_to_records
from dmspark.sources.graphs.edge_rows import read_edge_rows
from dmspark.sources.graphs.lists import EDGES_COLUMN, NODES_COLUMN, read_graph_lists
from dmspark.sources.graphs.networkx import is_networkx_graph, read_networkx_graphs
from dmspark.sources.graphs.options import GraphOptions
from dmspark.sources.graphs.text import read_gspan_files, read_sdf_files
from dmspark.sources.options import ReadOptions
from dmspark.sources.record_lines import reject_table_options
from dmspark.sources.records import Records
from dmspark.sources.rows import RowOrigin
from dmspark.sources.tables import Table, open_table
from dmspark.sources.text.files import InputFiles, get_extension, resolve_input_files

SDF_EXTENSIONS = (".sdf", ".sd", ".mol")
GSPAN_START = re.compile(rb"(\s*[#%][^\n]*\n)*+\s*(t|[ve][ \t]+\d+)\s")
SDF_START = re.compile(rb"([^\n]*\n){3}[ \d]{6}[^\n]*V[23]000")


def read_graphs(
    engine: Engine,
    data: Any,
    read_options: ReadOptions,
    graph_options: GraphOptions,
    directed: bool = False,
    for_matching: bool = False,
) -> Dataset[Records]:
    """Read the graphs in `data`; `for_matching` is as in `convert_to_records`."""
    if is_networkx_graph(data):
        raise InputError("data is one graph; pass a list of graphs, each of which is a record")
    files = resolve_input_files(engine, data, read_options)
    notation = _detect_notation(files) if files and not graph_options.by else None
    if files and notation:
        reject_table_options(read_options, f"{files.path} has the format {notation}")
        if graph_options.node_label or graph_options.edge_label:
            raise InputError(f"node_label and edge_label do not apply to the format {notation}")
        if directed and notation == "sdf":
            raise InputError("the bonds of an SD file have no direction; remove directed")
        read_files = read_sdf_files if notation == "sdf" else read_gspan_files
        origin, batches = files.origin, read_files(files)
    elif isinstance(data, list | tuple) and data and is_networkx_graph(data[0]):
        reject_table_options(read_options, "the input is a list of NetworkX graphs")
        if graph_options.by:
            raise InputError("by needs a table; the input is a list of NetworkX graphs")
        origin, batches = RowOrigin(), read_networkx_graphs(engine, data, graph_options, directed)
    else:
        names = [graph_options.source, graph_options.target]
        expected_columns = [*deduplicate_names(graph_options.by), *filter(None, names)]
        table = open_table(engine, files or data, read_options, expected_columns)
        origin, batches = table.origin, _read_table(table, graph_options)
    convert = partial(convert_to_records, read_options, directed, origin if for_matching else None)
    return batches.map_batches(convert)


def _detect_notation(files: InputFiles) -> str | None:
    """Return "gspan" or "sdf", or None if the files contain a table."""
    if files.format != "text":
        return files.format if files.format in ("gspan", "sdf") else None
    if get_extension(files.head.file.name) in SDF_EXTENSIONS or SDF_START.match(files.head.data):
        return "sdf"
    return "gspan" if GSPAN_START.match(files.head.data) else None


def _read_table(table: Table, options: GraphOptions) -> Dataset[GraphBatch]:
    if options.by:
        return read_edge_rows(table, options)
    if table.has_column(NODES_COLUMN) and table.has_column(EDGES_COLUMN):
        return read_graph_lists(table, options)
    raise InputError(
        f"{table.name} has no columns {NODES_COLUMN} and {EDGES_COLUMN} among "
        f"{', '.join(table.names[:12])}. For one row per edge, set by, source and target; for "
        'text, format="gspan" or "sdf"'
    )
