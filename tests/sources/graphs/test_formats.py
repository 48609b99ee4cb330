"""Every layout of graphs gives the same records, and bad input is located."""

import networkx as nx
import pytest

import dmspark as dm
from dmspark.sources.text import files
from tests.mining.subgraphs.test_jobs import EXAMPLE, get_subgraph_counts, to_table
from tests.naive import subgraphs as naive

EXPECTED = naive.mine_subgraphs(EXAMPLE, 1)
EDGE_OPTIONS = {"by": "graph", "source": "from", "target": "to"}
LABEL_OPTIONS = {"source_label": "from_label", "target_label": "to_label", "edge_label": "bond"}


def format_gspan(graphs):
    lines = []
    for index, (nodes, edges) in enumerate(graphs):
        lines += [f"t # {index}", *(f"v {node} {label}" for node, label in enumerate(nodes))]
        lines += [f"e {source} {target} {label}" for source, target, label in edges]
    return "\n".join(lines) + "\n"


def format_sdf(graphs):
    lines = []
    for nodes, edges in graphs:
        lines += ["", "", "", f"{len(nodes):3}{len(edges):3}  0  0  0  0  0  0  0  0999 V2000"]
        lines += [f"{0:10.4f}{0:10.4f}{-1234:10.4f} {label:3} 0  0" for label in nodes]
        lines += [f"{source + 1:3}{target + 1:3}{label:>3}  0" for source, target, label in edges]
        lines += ["M  END", "> <id>", "7", "", "$$$$"]
    return "\n".join(lines) + "\n"


def format_edge_rows(graphs):
    return "graph,from,to,from_label,to_label,bond\n" + "".join(
        f"g{index},{source},{target},{nodes[source]},{nodes[target]},{label}\n"
        for index, (nodes, edges) in enumerate(graphs)
        for source, target, label in edges
    )


def to_networkx(graph, graph_type=nx.MultiGraph):
    converted = graph_type()
    converted.add_nodes_from(
        (f"n{node}", {"element": label}) for node, label in enumerate(graph[0])
    )
    converted.add_edges_from((f"n{a}", f"n{b}", {"label": label}) for a, b, label in graph[1])
    return converted


def mine_text(path, text, **options):
    path.write_bytes(text.encode())
    return dm.mine_subgraphs(path, min_count=1, **options)


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("graphs.txt", format_gspan(EXAMPLE), {}),
        (
            "graphs.lg",
            f"\ufeff# comment\n\n{format_gspan(EXAMPLE)}t # -1".replace("\n", "\r\n"),
            {},
        ),
        ("graphs.csv", format_gspan(EXAMPLE).replace(" ", "\t"), {"format": "gspan"}),
        ("molecules.sdf", format_sdf(EXAMPLE).replace("\n", "\r\n") + "\r\n", {}),
        ("molecules.txt", format_sdf(EXAMPLE).removesuffix("$$$$\n"), {}),
        ("edges.csv", format_edge_rows(EXAMPLE), EDGE_OPTIONS | LABEL_OPTIONS),
    ],
    ids=range(6),
)
def test_text_layouts_agree_with_the_oracle(name, text, options, tmp_path):
    assert get_subgraph_counts(mine_text(tmp_path / name, text, **options)) == EXPECTED


@pytest.mark.parametrize("format_graphs", [format_gspan, format_sdf])
def test_a_chunk_never_ends_inside_a_graph(format_graphs, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "get_batch_value_count", lambda engine: 5)
    text = format_graphs(EXAMPLE)
    assert get_subgraph_counts(mine_text(tmp_path / "graphs.txt", text)) == EXPECTED
    with pytest.raises(dm.InputError, match=f"line {text.count('\n') + 1}:"):
        mine_text(tmp_path / "graphs.txt", text + "e 0 9 1\n")


def test_both_engines_read_files(engine_options, tmp_path):
    for text, options in [
        (format_sdf(EXAMPLE), {}),
        (format_edge_rows(EXAMPLE), EDGE_OPTIONS | LABEL_OPTIONS),
    ]:
        result = mine_text(tmp_path / f"{len(options)}.txt", text, **options, **engine_options)
        assert get_subgraph_counts(result) == EXPECTED


@pytest.mark.parametrize(("graph_type", "directed"), [(nx.Graph, False), (nx.MultiDiGraph, True)])
def test_networkx_graphs_agree_with_the_oracle(graph_type, directed):
    graphs = [to_networkx(graph, graph_type) for graph in EXAMPLE]
    result = dm.mine_subgraphs(graphs, min_count=1, node_label="element", directed=directed)
    assert get_subgraph_counts(result, directed) == naive.mine_subgraphs(EXAMPLE, 1, directed)


def test_list_columns_may_have_named_fields_and_weights():
    nodes, edges = [{"kind": 5}, {"kind": 7}], [{"source": 1, "target": 0, "cost": 0.5}]
    rows = [{"nodes": nodes, "edges": edges, "n": 3}, {"nodes": [], "edges": [], "n": 1}]
    result = dm.mine_subgraphs(rows, min_count=1, node_label="kind", edge_label="cost", weight="n")
    edge = {"source": 0, "target": 1, "label": 0.5}
    expected = {"nodes": [5, 7], "edges": [edge], "count": 3, "support": 0.75}
    assert result.to_arrow().to_pylist() == [expected]


def test_endpoints_are_labels_and_a_row_without_one_is_a_graph_without_that_edge(tmp_path):
    text = "graph,from,to\n1,Web,db\n1,web,db\n1,,web\n2,,web\n"
    result = mine_text(tmp_path / "calls.csv", text, **EDGE_OPTIONS, ignore_case=True)
    edge = {"source": 0, "target": 1, "label": None}
    expected = {"nodes": ["db", "web"], "edges": [edge], "count": 1, "support": 0.5}
    assert result.to_arrow().to_pylist() == [expected]
    assert "2 rows with no from or no to" in result.stats.notes[0]


def test_a_node_with_a_missing_label_matches_nothing():
    result = dm.mine_subgraphs(to_table(EXAMPLE), min_count=1, missing=["O", "N"])
    assert result.to_arrow()["nodes"].to_pylist() == [["C", "C"]]


SDF = format_sdf(EXAMPLE[:1])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.txt", "t # 0\nv 0 C\nv 1 C\nt # 1\nv 0 C\ne 0 1 2\n", "line 6: .*undeclared node"),
        ("g.txt", "t # 0\nv 0 C\n\nv 0 O\n", "line 4: .*already declared"),
        ("g.txt", "v 0 C\n", "line 1: .*outside a graph"),
        ("g.txt", "t # 0\nv 0\n", "line 2: .*an id and a label"),
        ("g.txt", "t # 0\nv 0 C\ne 0\n", "line 3: .*two node ids"),
        ("g.txt", "t # 0\nnode 0 C\n", "line 2: .*start with t, v or e"),
        ("m.sdf", SDF + "".join(SDF.splitlines(True)[:9]), "line 24: .*truncated"),
        ("m.sdf", "".join(SDF.splitlines(True)[:6]) + SDF, "line 7: .*expected an atom"),
        ("m.sdf", SDF.replace("  1  3  1", "  1  4  1"), "line 10: .*undeclared atom"),
        ("m.sdf", SDF.replace("  3  3", "  3  4"), "line 11: .*expected a bond"),
        ("m.sdf", SDF.replace("V2000", "V3000"), "line 4: .*V3000"),
        ("m.sdf", SDF.replace("$$$$\n", "") + SDF, "line 25: .*separate the records"),
        ("m.sdf", "\n" + SDF, "line 4: .*atom and bond counts"),
        (
            "g.jsonl",
            '{"nodes": ["C"], "edges": [{"source": 0, "target": 1}]}',
            "line 1: .*undeclared",
        ),
    ],
    ids=range(14),
)
def test_bad_input_is_reported_with_its_file_and_line(name, text, message, tmp_path):
    with pytest.raises(dm.InputError, match=f"{name}, {message}"):
        mine_text(tmp_path / name, text)


def test_a_node_must_have_one_label_in_its_graph(tmp_path):
    text = format_edge_rows(EXAMPLE) + "g0,1,0,S,C,1\n"
    with pytest.raises(dm.InputError, match=r'edges\.csv, line 9: node "1" has the label "S"'):
        mine_text(tmp_path / "edges.csv", text, **EDGE_OPTIONS, **LABEL_OPTIONS)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([to_networkx(EXAMPLE[0])], {}, "no node has the attribute 'label'"),
        ([to_networkx(EXAMPLE[0])], {"directed": True}, "graph 1 is undirected"),
        (to_networkx(EXAMPLE[0]), {}, "pass a list of graphs"),
        ({"a": [1]}, {}, "set by, source and target"),
        ({"a": [1]}, {"by": "a"}, "add source and target"),
        (to_table(EXAMPLE), {"edge_label": "bond"}, "without a field bond"),
    ],
)
def test_options_that_do_not_fit_the_input_are_rejected(data, options, message):
    with pytest.raises(dm.InputError, match=message):
        dm.mine_subgraphs(data, min_count=1, **options)
