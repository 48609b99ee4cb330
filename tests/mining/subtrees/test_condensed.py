"""The direct search for closed and maximal subtrees."""

import json
import random

import pytest

import dmspark as dm
from dmspark.mining.plans import planner
from dmspark.mining.subtrees import search
from tests.mining.plans.test_task_splitting import force_splits
from tests.mining.subtrees.test_family import generate_tree
from tests.mining.subtrees.test_jobs import format_trees, get_subtree_counts
from tests.naive import subtrees as naive

pytestmark = [
    pytest.mark.parametrize("kind", ["closed", "maximal"]),
    pytest.mark.parametrize("induced", [False, True]),
]


@pytest.fixture(autouse=True)
def search_directly(monkeypatch):
    monkeypatch.setattr(planner, "MAX_FILTERED_PATTERNS", 0)


def generate_trees(rng, labels, max_nodes):
    """Return mutations of one tree, which share large patterns, among unrelated trees."""
    template = generate_tree(rng, labels, rng.randint(2, max_nodes))
    trees = [template] * rng.randint(1, 2)
    for _ in range(rng.randint(1, 5)):
        tree = template if rng.random() < 0.6 else generate_tree(rng, labels, len(template))
        tree = rng.choice([tree, *sorted(naive.list_deletions(tree, False))])
        trees.append(
            tuple((rng.choice(labels) if rng.random() < 0.2 else old, depth) for old, depth in tree)
        )
    return trees


def mine_counts(trees, plan="grow", **options):
    return get_subtree_counts(dm.mine_subtrees(format_trees(trees), plan=plan, **options))


@pytest.mark.parametrize("labels", ["A", "AB", "ABC", "AABBCDEFGH"])
def test_patterns_agree_with_the_oracle(labels, induced, kind):
    for seed in range(25):
        rng = random.Random(seed)
        trees = generate_trees(rng, labels, 8)
        min_count, min_length, max_length = (
            rng.randint(1, 3),
            rng.randint(1, 2),
            rng.choice([3, 99]),
        )
        expected = {
            pattern: count
            for pattern, count in naive.mine_subtrees(trees, min_count, induced, kind).items()
            if min_length <= len(pattern) <= max_length
        }
        options = {"min_count": min_count, "min_length": min_length, "max_length": max_length}
        with force_splits(1 if seed % 4 == 0 else 1 << 21):
            assert mine_counts(trees, kind=kind, induced=induced, workers=3, **options) == expected


@pytest.mark.parametrize("labels", ["A", "AB", "ABC"])
def test_larger_trees_give_the_filtered_patterns(labels, induced, kind, monkeypatch):
    monkeypatch.setattr(search, "EXTRA_WORKSPACE_CAPACITY", 64)
    for seed in range(8):
        trees = generate_trees(random.Random(seed), labels, 14)
        options = {"min_count": 2, "kind": kind, "induced": induced}
        assert mine_counts(trees, **options) == mine_counts(trees, "count", **options)


def test_json_objects_with_many_shared_keys_give_one_pattern(induced, kind, tmp_path, monkeypatch):
    monkeypatch.undo()
    path = tmp_path / "objects.jsonl"
    objects = [{f"key{index}": row for index in range(45)} for row in range(2)]
    path.write_text("\n".join(map(json.dumps, objects)))
    counts = get_subtree_counts(dm.mine_subtrees(path, min_count=2, kind=kind, induced=induced))
    assert [(len(pattern), count) for pattern, count in counts.items()] == [(46, 2)]


@pytest.mark.parametrize(
    "depths",
    [range(60), [0, *(depth for depth in range(1, 30) for _ in "ab")], [0, *[1, 2, 3, 3, 2] * 12]],
    ids=["chain", "comb", "bush"],
)
def test_a_large_shared_tree_is_the_only_pattern(depths, induced, kind):
    tree = tuple((f"n{index}", depth) for index, depth in enumerate(depths))
    assert mine_counts([tree, tree], min_count=2, kind=kind, induced=induced) == {tree: 2}
