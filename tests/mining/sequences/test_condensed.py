"""The direct search for closed and maximal sequences."""

import random

import pytest

import dmspark as dm
from dmspark.mining.plans import planner
from dmspark.mining.sequences import search
from tests.mining.plans.test_task_splitting import force_splits
from tests.naive import sequences as naive

both_kinds = pytest.mark.parametrize("kind", ["closed", "maximal"])


@pytest.fixture(autouse=True)
def search_directly(monkeypatch):
    monkeypatch.setattr(planner, "MAX_FILTERED_PATTERNS", 0)


def generate_records(rng, labels, max_event_size, max_events):
    """Return mutations of one record, which share long patterns, with some duplicates."""

    def generate_event():
        return rng.choices(labels, k=rng.randint(1, max_event_size))

    template = [generate_event() for _ in range(rng.randint(1, max_events))]
    rate = rng.choice([0.2, 0.5, 1])
    records = [
        [generate_event() if rng.random() < rate else event for event in template][
            rng.randint(0, 1) :
        ]
        for _ in range(rng.randint(1, 6))
    ]
    records = [template, *records, *records[: rng.randint(0, 2)]]
    unique_labels = rng.sample(labels, rng.randint(0, len(labels)))
    return [remove_repeats(record, unique_labels) for record in records]


def remove_repeats(record, labels):
    """Retain only the first event with each of `labels`."""
    return [
        [
            label
            for label in event
            if label not in labels or not any(label in other for other in record[:index])
        ]
        for index, event in enumerate(record)
    ]


def mine_counts(records, **options):
    return naive.get_sequence_counts(dm.mine_sequences(records, plan="grow", **options))


@both_kinds
@pytest.mark.parametrize("labels", ["a", "ab", "abc", "abcde", "aabbcdefgh"])
@pytest.mark.parametrize(("max_event_size", "max_events"), [(1, 8), (3, 4)])
def test_patterns_agree_with_the_oracle(kind, labels, max_event_size, max_events):
    for seed in range(30):
        rng = random.Random(seed)
        records = generate_records(rng, labels, max_event_size, max_events)
        min_count, min_length, max_length = (
            rng.randint(2, 3),
            rng.randint(1, 2),
            rng.choice([2, 99]),
        )
        frequent = naive.mine_sequences(list(map(naive.time_by_position, records)), min_count)
        expected = {
            pattern: count
            for pattern, count in naive.filter_by_kind(frequent, kind).items()
            if min_length <= naive.count_items(pattern) <= max_length
        }
        options = {"min_count": min_count, "min_length": min_length, "max_length": max_length}
        with force_splits(1 if seed % 4 == 0 else 1 << 21):
            assert mine_counts(records, kind=kind, workers=3, **options) == expected


@both_kinds
@pytest.mark.parametrize(("label_count", "max_event_size"), [(150, 1), (600, 3)])
def test_rows_of_several_chunks_give_the_filtered_patterns(
    kind, label_count, max_event_size, monkeypatch
):
    monkeypatch.setattr(search, "MIN_WORKSPACE_CAPACITY", 2)
    rng = random.Random(0)
    records = [
        [
            rng.choices(range(label_count), k=rng.randint(1, max_event_size))
            for _ in range(rng.choice([0, 5, 62, 63, 64, 130]))
        ]
        for _ in range(14)
    ]
    # A span that excludes no match selects the filter over all frequent patterns.
    expected = mine_counts(records, min_count=3, kind=kind, max_span=1000)
    assert len(expected) > 100
    assert mine_counts(records, min_count=3, kind=kind) == expected


@both_kinds
@pytest.mark.parametrize("event_size", [1, 4, 60])
def test_a_long_shared_sequence_is_the_only_pattern(kind, event_size):
    shared = [list(range(start, start + event_size)) for start in range(0, 60, event_size)]
    records = [[[100], *shared], [*shared, [101]]]
    assert mine_counts(records, min_count=2, kind=kind) == {tuple(map(tuple, shared)): 2}


def test_a_label_that_repeats_thousands_of_times_gives_one_pattern():
    assert mine_counts([["a"] * 5000] * 2, min_count=2, kind="closed") == {(("a",),) * 5000: 2}


@pytest.mark.parametrize("max_filtered_patterns", [0, 10, 1000])
def test_only_reported_patterns_count_toward_max_patterns(max_filtered_patterns, monkeypatch):
    monkeypatch.setattr(planner, "MAX_FILTERED_PATTERNS", max_filtered_patterns)
    records = naive.parse_sequences(*["a b c d e"] * 2, *["e d c b a"] * 2, "a b c")
    options = {"min_count": 2, "kind": "closed"}
    assert len(mine_counts(records, max_patterns=8, **options)) == 8
    with pytest.raises(dm.LimitError, match="more than 7 "):
        mine_counts(records, max_patterns=7, **options)
    assert mine_counts(records, kind="closed", top=3) == {((label,),): 5 for label in "abc"}
    assert mine_counts(records, starts_with="e", min_length=2, **options) == {
        tuple(zip("edcba", strict=True)): 2
    }
