"""mine_subgraphs, from input to result."""

import csv
import itertools

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from dmspark.mining.subgraphs import search
from dmspark.mining.subgraphs.result import format_graph
from dmspark.performance.generators.graphs import generate_graphs
from tests import result_views
from tests.mining.plans.test_task_splitting import force_splits
from tests.naive import subgraphs as naive

PLANS = [
    {"plan": "grow"},
    {"plan": "count"},
    {"plan": "count", "schedule": "levels"},
    {"plan": "count", "schedule": "dic", "slices": 3},
]
KINDS = ["all", "closed", "maximal"]
EDGE_TYPE = pa.struct({"source": pa.int64(), "target": pa.int64(), "label": pa.string()})
SCHEMA = pa.schema({"nodes": pa.list_(pa.string()), "edges": pa.list_(EDGE_TYPE)})
EXAMPLE = [
    ("CCO", ((0, 1, "1"), (1, 2, "2"), (0, 2, "1"))),
    ("OCCN", ((0, 1, "2"), (1, 2, "1"), (2, 3, "1"))),
    ("CN", ((0, 1, "1"),)),
]
both_plans = pytest.mark.parametrize("plan", ["grow", "count"])


@st.composite
def draw_graphs(draw):
    """Draw graphs with self-loops and parallel edges, each a variation of one common graph."""
    node_labels = st.sampled_from(draw(st.sampled_from(["A", "AB"])))
    edge_labels = st.sampled_from(draw(st.sampled_from(["x", "x", "xy"])))
    labels = tuple(draw(st.lists(node_labels, min_size=2, max_size=6)))
    nodes = range(len(labels))
    pairs = list(itertools.permutations(nodes, 2)) * 2 + [(node, node) for node in nodes]
    edges = st.builds(lambda pair, label: (*pair, label), st.sampled_from(pairs), edge_labels)
    common = draw(st.lists(edges, min_size=2, max_size=5))
    return [
        (labels, (*common[draw(st.integers(0, 2)) :], *draw(st.lists(edges, max_size=2))))
        for _ in range(draw(st.integers(1, 4)))
    ]


def to_table(graphs):
    rows = [{"nodes": list(labels), "edges": list(edges)} for labels, edges in graphs]
    return pa.Table.from_pylist(rows, SCHEMA)


def list_patterns(result, directed=False):
    return [
        naive.canonicalize_graph(
            tuple(row["nodes"]), tuple(tuple(edge.values()) for edge in row["edges"]), directed
        )
        for row in result.to_arrow().to_pylist()
    ]


def get_subgraph_counts(result, directed=False):
    counts = result.to_arrow()["count"].to_pylist()
    actual = dict(zip(list_patterns(result, directed), counts, strict=True))
    assert len(actual) == len(counts)
    return actual


def compute_digest(result):
    return result_views.compute_digest(result, "edges")


@settings(max_examples=300)
@given(
    draw_graphs(),
    st.integers(1, 3),
    st.booleans(),
    st.sampled_from(KINDS),
    st.sampled_from([PLANS[0], PLANS[0], *PLANS]),
    st.integers(1, 2),
    st.none() | st.integers(2, 5),
)
def test_every_plan_and_kind_agrees_with_the_oracle(
    graphs, min_count, directed, kind, plan, min_length, max_length
):
    options = {"kind": kind, "min_length": min_length, "max_length": max_length, **plan}
    actual = dm.mine_subgraphs(to_table(graphs), min_count=min_count, directed=directed, **options)
    assert get_subgraph_counts(actual, directed) == {
        pattern: count
        for pattern, count in naive.mine_subgraphs(graphs, min_count, directed, kind).items()
        if min_length <= len(pattern[1]) <= (max_length or 99)
    }


@settings(max_examples=40)
@given(draw_graphs(), draw_graphs(), st.booleans())
def test_match_agrees_with_the_oracle(mined_graphs, graphs, directed):
    mined = dm.mine_subgraphs(to_table(mined_graphs), min_count=1, directed=directed)
    graphs = graphs + mined_graphs
    expected = [
        (record, index)
        for record, graph in enumerate(graphs, 1)
        for index, pattern in enumerate(list_patterns(mined, directed))
        if pattern in naive.list_subgraphs(graph, directed)
    ]
    matches = mined.match(to_table(graphs), records=True).to_arrow().to_pydict()
    assert sorted(zip(matches["record"], matches["pattern"], strict=True)) == expected
    counts = mined.match(to_table(graphs)).to_arrow()["count"].to_pylist()
    assert counts == [matches["pattern"].count(index) for index in range(len(mined))]


@pytest.mark.parametrize("plan", PLANS[::2])
def test_a_clique_contains_every_connected_graph(plan):
    """OEIS A001349: there are 1, 2, 6, 21 and 112 connected graphs of 2 to 6 nodes."""
    clique = ("A" * 6, [(*pair, None) for pair in itertools.combinations(range(6), 2)])
    assert len(dm.mine_subgraphs(to_table([clique]), min_count=1, **plan)) == 142


@both_plans
@pytest.mark.parametrize("hub_count", [1, 2])
def test_equal_neighbours_do_not_multiply_embeddings(plan, hub_count):
    leaf_count = 80 if hub_count == 1 else 12
    labels = "AB"[:hub_count] + "C" * leaf_count
    edges = [
        (hub, leaf, None) for hub in range(hub_count) for leaf in range(hub_count, len(labels))
    ]
    result = dm.mine_subgraphs(to_table([(labels, edges)]), min_count=1, kind="maximal", plan=plan)
    assert compute_digest(result) == (1, 1, len(edges))


def test_a_graph_of_more_nodes_than_mask_bits_has_its_cycle():
    ring = ("B" + "A" * 131, [(node, (node + 1) % 132, None) for node in range(132)])
    result = dm.mine_subgraphs(to_table([ring]), min_count=1)
    paths_with_b = sum(length // 2 + 1 for length in range(1, 132))
    assert len(result) == 130 + paths_with_b + 1


def test_a_closed_search_does_not_list_the_subtrees_of_a_shared_tree():
    tree = ([f"n{node}" for node in range(46)], [(0, node, None) for node in range(1, 46)])
    result = dm.mine_subgraphs(to_table([tree, tree]), min_count=2, kind="closed")
    assert compute_digest(result) == (1, 2, 90)


def test_too_many_embeddings_raise_a_limit_error(monkeypatch):
    monkeypatch.setattr(search, "MAX_CAPACITY", 1000)
    clique = ("A" * 12, [(*pair, None) for pair in itertools.combinations(range(12), 2)])
    with pytest.raises(dm.LimitError, match="too many embeddings"):
        dm.mine_subgraphs(to_table([clique]), min_count=1)


@pytest.mark.parametrize("kind", KINDS)
def test_split_tasks_and_the_count_plan_agree_on_generated_graphs(kind):
    table = generate_graphs("T14I5L3D150").to_arrow()
    expected = compute_digest(dm.mine_subgraphs(table, min_count=6, kind=kind, plan="count"))
    with force_splits():
        actual = dm.mine_subgraphs(table, min_count=6, kind=kind, plan="grow", workers=3)
    assert compute_digest(actual) == expected
    assert expected[0] > 50


def test_public_data_has_the_figures_of_gaston(data_directory):
    with open(data_directory / "graphs" / "expected.tsv") as lines:
        cases = list(csv.DictReader(lines, delimiter="\t"))
    for case in cases:
        options = {"min_count": int(case["min_count"]), "kind": case["kind"]}
        expected = tuple(int(case[name]) for name in ("patterns", "count_sum", "length_count_sum"))
        assert (
            compute_digest(dm.mine_subgraphs(data_directory / case["file"], **options)) == expected
        )


def test_top_returns_the_most_frequent_subgraphs_with_ties():
    actual = dm.mine_subgraphs(to_table(EXAMPLE), top=2)
    assert get_subgraph_counts(actual) == naive.mine_subgraphs(EXAMPLE, 2)


@pytest.mark.parametrize("label", ["O", "2"])
def test_exclude_removes_nodes_and_edges_by_label(label):
    actual = dm.mine_subgraphs(to_table(EXAMPLE), min_count=1, exclude=[label])
    graphs = [
        (nodes, tuple(e for e in edges if label not in (nodes[e[0]], nodes[e[1]], e[2])))
        for nodes, edges in EXAMPLE
    ]
    assert get_subgraph_counts(actual) == naive.mine_subgraphs(graphs, 1)
    assert not actual.stats.notes


def test_an_excluded_label_that_matches_nothing_is_reported():
    assert "Cl" in dm.mine_subgraphs(to_table(EXAMPLE), min_count=1, exclude=["Cl"]).stats.notes[0]
    with pytest.raises(dm.InputError, match="differs only in case"):
        dm.mine_subgraphs(to_table(EXAMPLE), min_count=1, exclude=["o"])


@both_plans
def test_an_empty_result_has_its_columns(plan, tmp_path):
    result = dm.mine_subgraphs(to_table(EXAMPLE), min_count=3, plan=plan)
    assert result.to_arrow().column_names == ["nodes", "edges", "count", "support"]
    assert "2 of 3 records" in result.stats.notes[0]
    assert len(result.match(to_table(EXAMPLE))) == 0
    result.write(tmp_path / "empty.html")


def test_a_stored_result_reopens_and_matches_labels_of_another_type(tmp_path):
    generated = generate_graphs("T8I3L3D40")
    mined = dm.mine_subgraphs(generated.to_arrow(), min_count=3, directed=True)
    mined.write(tmp_path / "subgraphs.parquet")
    with open(tmp_path / "graphs.txt", "wb") as stream:
        generate_graphs("T8I3L3D40").write_text(stream)
    matches = dm.load(tmp_path / "subgraphs.parquet").match(tmp_path / "graphs.txt")
    assert matches.to_arrow()["count"].to_pylist() == mined.to_arrow()["count"].to_pylist()


@both_plans
def test_both_engines_write_a_directory(plan, engine_options, tmp_path):
    options = {"min_count": 1, "plan": plan, "output": f"{tmp_path}/out/", **engine_options}
    dm.mine_subgraphs(to_table(EXAMPLE), **options)
    assert get_subgraph_counts(dm.load(tmp_path / "out")) == naive.mine_subgraphs(EXAMPLE, 1)


def test_the_command_prints_and_draws_subgraphs(run_command, tmp_path):
    (tmp_path / "calls.csv").write_text("trace,caller,callee\n1,<a>,b\n1,b,b\n1,b,<a>\n")
    options = ["--by", "trace", "--source", "caller", "--target", "callee", "--directed"]
    arguments = ["subgraphs", tmp_path / "calls.csv", *options, "--min-count", 1]
    assert run_command(*arguments, "-o", tmp_path / "report.html")[0] == 0
    page = (tmp_path / "report.html").read_text()
    assert "&lt;a&gt; -&gt; b" in page
    assert "Frequent subgraphs" in page


@pytest.mark.parametrize(
    ("nodes", "edges", "directed", "expected"),
    [
        ("CCO", [(0, 1, 1), (1, 2, 2), (0, 2, 1)], False, "C#0 -1- C -2- O -1- C#0"),
        ("abcd", [(0, 1, None), (2, 1, "x"), (1, 3, None)], True, "a -> b <-x- c, b -> d"),
        ("a", [(0, 0, None)], True, "a -> a"),
    ],
)
def test_a_subgraph_is_displayed_as_paths(nodes, edges, directed, expected):
    edges = [dict(zip(EDGE_TYPE.names, edge, strict=True)) for edge in edges]
    assert format_graph(list(nodes), edges, directed) == expected


def test_estimate_measures_subgraphs_without_the_excluded_labels():
    table = generate_graphs("T10I4L4D200").to_arrow()
    estimate = dm.estimate("subgraphs", table, min_count=5, directed=True, exclude=[0])
    assert {*estimate.to_arrow()["plan"].to_pylist()} >= {"grow"}
