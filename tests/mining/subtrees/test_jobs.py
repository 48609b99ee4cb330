"""mine_subtrees, from input to result."""

import csv
import random

import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from dmspark.performance.generators.trees import generate_trees
from dmspark.sources.trees.brackets import format_tree
from tests import result_views
from tests.naive import subtrees as naive

EXAMPLE = ["A(B(C), D)", "A(C, B(D))", "B(A(C, D))"]
PLANS = [
    {"plan": "grow"},
    {"plan": "count"},
    {"plan": "count", "schedule": "levels"},
    {"plan": "count", "schedule": "dic", "slices": 3},
]
both_plans = pytest.mark.parametrize("plan", ["grow", "count"])
both_kinds = pytest.mark.parametrize("induced", [False, True])


def format_trees(trees):
    return [format_tree(*zip(*nodes, strict=True)) for nodes in trees]


def get_subtree_counts(result):
    rows = result.to_arrow().to_pylist()
    actual = {tuple(zip(row["labels"], row["depths"], strict=True)): row["count"] for row in rows}
    assert len(actual) == len(rows)
    return actual


def compute_digest(result):
    return result_views.compute_digest(result, "labels")


@both_plans
def test_the_textbook_example(plan):
    actual = dm.mine_subtrees(EXAMPLE, min_count=2, plan=plan)
    expected = dict.fromkeys(["A", "B", "C", "D", "A(C)", "A(D)", "A(C, D)"], 3)
    expected |= dict.fromkeys(["A(B)", "B(C)", "B(D)"], 2)
    assert get_subtree_counts(actual) == {
        naive.parse_tree(text): count for text, count in expected.items()
    }
    assert actual.to_arrow().column_names == ["labels", "depths", "count", "support"]
    assert actual.stats.kernel == {"grow": "depth-first", "count": "pd-tree"}[plan]
    assert "A(C, D)" in repr(actual)


@settings(max_examples=250)
@given(
    naive.forest_strategy(),
    st.integers(1, 3),
    st.booleans(),
    st.sampled_from(["all", "closed", "maximal"]),
    st.sampled_from(PLANS),
    st.integers(1, 3),
    st.none() | st.integers(3, 6),
)
def test_every_plan_and_kind_agrees_with_the_oracle(
    trees, min_count, induced, kind, plan, min_length, max_length
):
    lengths = {"min_length": min_length, "max_length": max_length}
    actual = dm.mine_subtrees(
        format_trees(trees), min_count=min_count, induced=induced, kind=kind, **lengths, **plan
    )
    assert get_subtree_counts(actual) == {
        pattern: count
        for pattern, count in naive.mine_subtrees(trees, min_count, induced, kind).items()
        if min_length <= len(pattern) <= (max_length or 99)
    }


@both_plans
@both_kinds
def test_all_small_trees_on_both_engines(induced, plan, engine_options):
    trees = naive.list_all_trees("AB", 6) + naive.list_all_trees("ABC", 5)
    trees += random.Random(0).choices(trees, k=500)
    actual = dm.mine_subtrees(
        format_trees(trees), min_count=2, induced=induced, plan=plan, **engine_options
    )
    assert get_subtree_counts(actual) == naive.mine_subtrees(trees, 2, induced)


@given(naive.forest_strategy(), st.integers(1, 12), st.booleans())
def test_top_includes_ties_at_the_cutoff(trees, top, induced):
    all_patterns = naive.mine_subtrees(trees, 1, induced)
    cutoff = sorted(all_patterns.values(), reverse=True)[:top][-1]
    actual = dm.mine_subtrees(format_trees(trees), top=top, induced=induced)
    assert get_subtree_counts(actual) == {
        pattern: count for pattern, count in all_patterns.items() if count >= cutoff
    }


@both_plans
def test_a_rare_or_excluded_label_still_separates_induced_neighbours(plan):
    trees = ["A(X(B))", "A(Y(B))", "A(Z(B))", "A(Z(B))"]
    actual = dm.mine_subtrees(trees, min_count=2, induced=True, exclude="Z", plan=plan)
    assert get_subtree_counts(actual) == {naive.parse_tree("A"): 4, naive.parse_tree("B"): 4}


@both_kinds
@pytest.mark.parametrize("shape", ["chain", "star"])
def test_5000_equal_nodes_give_a_pattern_of_each_size(shape, induced):
    depths = list(range(5000)) if shape == "chain" else [0] + [1] * 5000
    trees = {"labels": [[7] * len(depths)] * 2, "depths": [depths] * 2}
    actual = dm.mine_subtrees(trees, min_count=2, induced=induced, kind="closed")
    assert get_subtree_counts(actual) == {tuple((7, depth) for depth in depths): 2}
    count_plan_result = dm.mine_subtrees(
        trees, min_count=2, induced=induced, plan="count", min_length=4990
    )
    assert compute_digest(count_plan_result)[:2] == (len(depths) - 4989, 2 * (len(depths) - 4989))


@both_plans
def test_too_many_subtrees_stop_the_job(plan):
    star = "R(" + ", ".join(map(str, range(60))) + ")"
    with pytest.raises(dm.LimitError, match="max_patterns"):
        dm.mine_subtrees([star], min_count=1, max_patterns=10_000, plan=plan)


def test_a_saved_result_reopens_and_can_be_mined_in_turn(tmp_path):
    actual = dm.mine_subtrees(EXAMPLE, min_count=2, induced=True)
    actual.write(tmp_path / "subtrees.parquet")
    loaded = dm.load(tmp_path / "subtrees.parquet")
    assert (get_subtree_counts(loaded), repr(loaded)) == (get_subtree_counts(actual), repr(actual))
    assert loaded.settings.induced is True
    remined = dm.mine_subtrees(tmp_path / "subtrees.parquet", min_count=1, induced=True)
    assert get_subtree_counts(remined) == naive.mine_subtrees(get_subtree_counts(actual), 1, True)


@pytest.mark.parametrize("name", ["D10", "T1M", "cslog12", "cslogs"])
def test_public_data_gives_the_published_figures(name, data_directory):
    with open(data_directory / "expected.tsv") as lines:
        rows = [row for row in csv.reader(lines, delimiter="\t") if f"trees/{name}.asc.gz" in row]
    assert len(rows) == 3
    for _, file, min_count, kind, *figures, _ in rows:
        for plan in ["grow", "count"] if kind == "all" and name != "cslog12" else ["grow"]:
            actual = dm.mine_subtrees(
                data_directory / file, min_count=int(min_count), kind=kind, plan=plan
            )
            assert compute_digest(actual) == tuple(map(int, figures))


def test_generated_trees_are_seeded_within_their_bounds_and_read_back(tmp_path):
    table = generate_trees("D5F4L10T2K", seed=3).to_arrow()
    assert table == generate_trees("D5F4L10T2K", seed=3).to_arrow()
    assert table != generate_trees("D5F4L10T2K", seed=4).to_arrow()
    assert len(table) == 2000
    assert set(pc.list_flatten(table["labels"]).to_pylist()) == set(range(10))
    assert pc.max(pc.list_flatten(table["depths"])).as_py() == 5
    assert max(depths.count(1) for depths in table["depths"].to_pylist()) <= 4
    with open(tmp_path / "trees.txt", "wb") as stream:
        generate_trees("D5F4L10T2K", seed=3).write_text(stream)
    from_text = dm.mine_subtrees(tmp_path / "trees.txt", min_count=50)
    assert compute_digest(from_text) == compute_digest(dm.mine_subtrees(table, min_count=50))
