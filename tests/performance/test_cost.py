import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dmspark as dm
from dmspark.mining.plans import cost_model as cost
from dmspark.mining.plans.cost_model import CostModel, JobWork, RoundWork, SearchWork
from dmspark.mining.plans.profile import ClusterSpec, Profile
from dmspark.performance.generators.baskets import generate_baskets

GB = 1 << 30
#: A profile of format version 1.
VERSION_1 = """{"format_version": 1, "profile": {"engine": "spark", "workers": 4,
"efficiency": 0.9, "job": 0.2, "task": 0.001, "send": 5e7, "collect": 2e8, "store": 3e8,
"scan": 5e8, "reference": 0.01, "kernels": {
"itemsets": {"encode": 1, "prepare": 2, "search": 3, "tally": 4},
"sequences": {"encode": 5, "prepare": 6, "search": 7, "tally": 8},
"subtrees": {"encode": 9, "prepare": 10, "search": 11, "tally": 12}}}}"""
ZERO_OVERHEAD_PROFILE = Profile(
    efficiency=1, job=0, task=0, store=1e30, scan=1e30, send=1e30, collect=1e30
)


def make_work(byte_count=GB, search_seconds=100.0, count_seconds=100.0):
    return JobWork(
        byte_count,
        byte_count,
        8.0,
        4.0,
        SearchWork(byte_count, 3.0, search_seconds, 1.0),
        SearchWork(),
        [RoundWork(1000, count_seconds)],
        2.0,
    )


def test_version_1_profile_round_trips(tmp_path):
    (tmp_path / "old.json").write_text(VERSION_1)
    profile = Profile.read(tmp_path / "old.json")
    assert json.loads(profile.to_json()) == json.loads(VERSION_1)
    profile.write(tmp_path / "new.json")
    assert Profile.read(tmp_path / "new.json") == profile


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a profile"),
        ("[1]", "not a profile"),
        ('{"format_version": 1, "profile": {}}', "not a profile"),
        (VERSION_1.replace('"format_version": 1', '"format_version": 2'), "upgrade dmspark"),
        (VERSION_1.replace('"send": 5e7', '"send": 0'), "send must be"),
        (VERSION_1.replace('"job": 0.2', '"job": "slow"'), "job must be"),
    ],
)
def test_invalid_profile_is_rejected(tmp_path, text, message):
    (tmp_path / "profile.json").write_text(text)
    with pytest.raises(dm.InputError, match=message):
        Profile.read(tmp_path / "profile.json")


def test_only_parallel_work_is_divided():
    model = CostModel(ZERO_OVERHEAD_PROFILE, ClusterSpec(1, 4, 8 * GB))
    assert model.predict_cost(make_work(), "grow").seconds == pytest.approx((8 + 4 + 3 + 100) / 4)
    assert model.predict_cost(make_work(), "count").seconds == pytest.approx((8 + 4 + 100) / 4 + 2)
    large_cluster = CostModel(ZERO_OVERHEAD_PROFILE, ClusterSpec(250, 4, 8 * GB))
    assert large_cluster.predict_cost(make_work(), "grow").phases["search"] == pytest.approx(3 + 1)


@given(st.integers(2, 2000), st.floats(1e6, 1e10), st.sampled_from(["grow", "count"]))
def test_slower_network_increases_the_time(machines, network, plan):
    fast, slow = (
        CostModel(Profile.from_defaults("spark"), ClusterSpec(machines, 4, GB, rate)).predict_cost(
            make_work(), plan
        )
        for rate in (network, network / 2)
    )
    assert slow.seconds > fast.seconds


def test_auto_chooses_the_faster_plan_that_fits_in_memory():
    large_memory, small_memory = (
        CostModel(ZERO_OVERHEAD_PROFILE, ClusterSpec(1, 2, memory)) for memory in (8 * GB, GB)
    )
    assert large_memory.choose_plan(make_work(search_seconds=10)) == "grow"
    assert large_memory.choose_plan(make_work(count_seconds=10)) == "count"
    assert large_memory.choose_plan(make_work(byte_count=1 << 20, count_seconds=10)) == "grow"
    assert small_memory.choose_plan(make_work(search_seconds=10)) == "count"


def test_auto_depends_on_the_profile_and_the_density(monkeypatch):
    monkeypatch.setattr(cost, "CACHE_RESIDENT_BYTES", 0)
    sparse, dense = (
        generate_baskets(f"T10I4D100KN{label_count}").to_arrow() for label_count in (2000, 25)
    )

    def get_chosen_plan(baskets, support, **rates):
        kernels = {"itemsets": Profile().kernels["itemsets"]._replace(**rates)}
        profile = replace(Profile(), kernels=Profile().kernels | kernels)
        return dm.mine_itemsets(baskets, min_support=support, profile=profile).stats.plan

    assert get_chosen_plan(sparse, "1%", prepare_ns=1000) == "count"
    assert get_chosen_plan(sparse, "1%", count_ns=1000) == "grow"
    assert get_chosen_plan(dense, "20%") == "grow"
