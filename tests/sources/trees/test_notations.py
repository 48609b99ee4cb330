"""Trees from bracket text, Zaki's notation, depth lists and one row per node."""

import gzip
import json
import random
from datetime import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmspark import InputError
from dmspark.sources.trees.brackets import format_tree
from tests.naive import subtrees as naive
from tests.sources.record_views import count_dropped, list_records, list_trees

TREES = ["A(B(C), D)", "A(C, B(D))", "B(A(C, D))", "C"]
NODE_OPTIONS = {"by": "trace", "node": "span", "parent": "parent", "item": "name"}
NODE_HEADER = "trace,span,parent,name\n"
FILE_CONTENTS = {
    "counted.asc": "0 0 7 A B C -1 -1 D -1\n1 1 7 A C -1 B D -1 -1\n"
    "2 2 7 B A C -1 D -1 -1\n3 3 1 C",
    "bare.txt": "A B C -1 -1 D -1 -1 \r\n\r\nA C -1 B D -1 -1\r\nB\tA C -1 D -1 -1 -1\r\nC -1\r\n",
    "padded.txt": "A;B;C;-1;-1;D;-1;\nA;C;-1;B;D;-1;-1;\nB;A;C;-1;D;-1;-1;\nC;;;;;;;\n",
    "brackets.txt.gz": gzip.compress(
        b'\xef\xbb\xbfA(B(C),D)\n \n A ( C() , "B"(D) )\nB(A(C, D))\nC'
    ),
    "fenced.txt": "```\n" + "\n".join(TREES) + "\n```\n",
    "lists.jsonl": "\n".join(
        json.dumps(dict(zip(["labels", "depths"], zip(*nodes, strict=True), strict=True)))
        for nodes in map(naive.parse_tree, TREES)
    ),
}


def build_node_rows(trees):
    """Return one row per node, shuffled."""
    rows = []
    for trace, nodes in enumerate(trees):
        ancestors = []
        for span, (name, depth) in enumerate(nodes, 5):
            ancestors[depth:] = [span]
            parent = ancestors[-2] if depth else None
            rows.append({"trace": trace, "span": span, "parent": parent, "name": name})
    random.Random(1).shuffle(rows)
    return rows


@pytest.mark.parametrize("name", FILE_CONTENTS)
def test_each_notation_gives_the_same_trees(name, write_input, engine_options):
    assert list_trees(write_input(name, FILE_CONTENTS[name]), **engine_options) == TREES


def test_tables_give_the_same_trees(tmp_path, engine_options):
    frame = pd.DataFrame(build_node_rows(map(naive.parse_tree, TREES)))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    pq.write_table(pa.table({"id": range(4), "tree": TREES}), tmp_path / "text.parquet")
    assert list_trees(tmp_path / "rows.csv", **NODE_OPTIONS, **engine_options) == TREES
    assert list_trees(frame, **NODE_OPTIONS, **engine_options) == TREES
    assert list_trees(tmp_path / "text.parquet", item="tree", **engine_options) == TREES
    assert list_trees([*TREES, None, " "], **engine_options) == TREES


def test_a_spark_frame_of_node_rows_is_read(spark):
    table = pa.Table.from_pylist(build_node_rows(map(naive.parse_tree, TREES)))
    assert list_trees(spark.createDataFrame(table), **NODE_OPTIONS) == TREES


def test_zaki_labels_stay_text_and_are_not_mistaken_for_a_count(write_input):
    path = write_input("a.txt", "# comment\n007 7 3 -1 -1 -1\n5 7 4 9 -1 -1 -1\n")
    assert list_trees(path) == ["007(7(3))", "5(7(4(9)))"]


@given(naive.forest_strategy())
def test_shuffled_node_rows_are_sorted_into_preorder(trees):
    expected = [format_tree(*zip(*nodes, strict=True)) for nodes in trees]
    assert list_trees(pa.Table.from_pylist(build_node_rows(trees)), **NODE_OPTIONS) == expected


@given(naive.tree_strategy(), st.data())
def test_any_label_round_trips_through_bracket_text(nodes, data):
    label_strategy = st.text('a ,()"\\\n\t-1n{<é\xa0', max_size=4)
    labels, depths = [data.draw(label_strategy) for _ in nodes], [depth for _, depth in nodes]
    assert list_records("trees", [format_tree(labels, depths)]) == [((1,), labels, depths, 1)]


@pytest.mark.parametrize(
    "times",
    [
        ["10", "10", "9", "9"],
        ["1700000000000000002"] * 2 + ["1700000000000000001"] * 2,
        ["02/01/2026 10:00"] * 2 + ["31/12/2025 10:00"] * 2,
        ["2026-01-01T10:00:00.000000002"] * 2 + ["2026-01-01T10:00:00.000000001"] * 2,
        [datetime(2026, 1, day) for day in (1, 3, 2, 2)],
    ],
)
def test_siblings_are_ordered_by_the_time_columns_and_then_by_id(times):
    table = {
        "trace": [1] * 4,
        "span": ["r", "1", "10", "9"],
        "parent": ["", "r", "r", "r"],
        "name": list("RABC"),
        "start": times,
        "line": ["1", "1", "9", "10"],
    }
    assert list_trees(table, **NODE_OPTIONS) == ["R(A, C, B)"]
    assert list_trees(table, **NODE_OPTIONS, time="start") == ["R(C, B, A)"]
    assert list_trees(table, **NODE_OPTIONS, time=["start", "line"]) == ["R(B, C, A)"]


def test_a_record_may_have_several_roots_marked_by_a_missing_value(write_input):
    path = write_input("a.csv", f"{NODE_HEADER}x,1,-1,A\nx,2,-1,B\nx,3,1,C\n,4,1,D\n")
    options = NODE_OPTIONS | {"missing": "-1"}
    assert list_records("trees", path, **options) == [(("x",), list("ACB"), [0, 1, 0], 1)]
    assert count_dropped("trees", path, **options) == {"rows with no trace": 1}


def test_an_orphan_starts_its_own_tree_with_a_note(write_input):
    path = write_input("a.csv", f"{NODE_HEADER}1,1,,A\n1,2,7,B\n1,3,2,C\n2,4,1,D\n")
    records = list_records("trees", path, **NODE_OPTIONS)
    assert [record[1:3] for record in records] == [(list("ABC"), [0, 0, 1]), (["D"], [0])]
    ((note, orphan_count),) = count_dropped("trees", path, **NODE_OPTIONS).items()
    assert ("start their own tree" in note, orphan_count) == (True, 2)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,1,,A\n1,4,3,D\n1,2,3,B\n1,3,2,C", r'line [45]: "[23]" in column span .* cycle'),
        ("1,1,1,A", "line 2: .* cycle"),
        ("1,1,,A\n1,1,,B", "line [23]: .* twice"),
        ("1,1,,A\n1,,1,B", "line 3: .* each node needs an id"),
    ],
)
def test_an_invalid_node_row_is_reported_with_its_location(rows, message, write_input):
    with pytest.raises(InputError, match=f"a.csv, {message}"):
        list_trees(write_input("a.csv", f"{NODE_HEADER}{rows}\n"), **NODE_OPTIONS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 -1\n\n1 2 3 -1\n", "line 3: the line is unbalanced"),
        ("1 2 -1\n1 -1 -1\n", "line 2: the line is unbalanced"),
        ("1 2 -1\n1 -1 2 -1\n", "line 2: the line is unbalanced"),
        ("0 0 1 5\n1 1 3 5 6 -1\n2 2 4 5 6 -1\n", "line 3: the third token"),
        ("1;;-1\n", "line 1: a label is empty"),
        ("A(B)\n\nA(B(C)\nA\n", "line 3: the brackets are unbalanced"),
        ("A(B))\n", "line 1: the brackets are unbalanced"),
        ("A(B,,C)\n", "line 1: a label is missing"),
        ("A(B(C) D)\n", "line 1: a comma is missing"),
        ("A(B), C\n", "line 1: there is more"),
        ('A\nA("B)\nA("C")\n', "line 2: a quote is not closed"),
    ],
)
def test_a_syntax_error_is_reported_with_its_location(text, message, write_input):
    with pytest.raises(InputError, match=f"a.txt, {message}"):
        list_trees(write_input("a.txt", text))


@pytest.mark.parametrize("depths", [[1, 2], [0, 2], [0, 0], [0, -1], [0, None], [0], None])
def test_depths_that_are_not_a_preorder_are_rejected(depths):
    with pytest.raises(InputError, match=r"row 2: .* in column depths"):
        list_trees({"labels": [["A"], ["A", "B"], []], "depths": [[0], depths, []]})


def test_a_chain_of_5000_nodes_is_read_in_every_notation(write_input):
    text = "A(" * 4999 + "A" + ")" * 4999
    assert list_trees([text]) == [text]
    assert list_trees(write_input("a.txt", "A " * 5000 + "-1 " * 5000)) == [text]
    assert list_trees(write_input("a.xml", "<A>" * 5000 + "</A>" * 5000)) == [text]
    rows = build_node_rows([[("A", depth) for depth in range(5000)]])
    assert list_trees(pa.Table.from_pylist(rows), **NODE_OPTIONS) == [text]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "trace", "item": "name"}, "add node and parent"),
        ({"values": True}, "apply to XML and JSON"),
        ({"where": "a>1"}, "where needs a table"),
    ],
)
def test_options_that_do_not_apply_to_the_input_are_rejected(options, message, write_input):
    with pytest.raises(InputError, match=message):
        list_trees(write_input("a.txt", "A(B)"), **options)


def test_both_forms_of_a_public_zaki_file_give_the_same_trees(data_directory):
    bare, counted = data_directory / "trees/D10_bare.data.gz", data_directory / "trees/D10.asc.gz"
    assert list_records("trees", bare) == list_records("trees", counted)
