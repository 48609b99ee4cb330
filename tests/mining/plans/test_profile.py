"""The stored form of a profile."""

import json

import dmspark as dm
from dmspark.mining.plans.profile import KernelRates, Profile

STORED_PROFILE = {
    "engine": "spark",
    "workers": 3,
    "efficiency": 0.5,
    "job": 1,
    "task": 2,
    "send": 3,
    "collect": 4,
    "store": 5,
    "scan": 6,
    "reference": 7,
    "kernels": {"itemsets": {"encode": 8, "prepare": 9, "search": 10, "tally": 11}},
}


def write_profile(directory):
    path = directory / "profile.json"
    path.write_text(json.dumps({"format_version": 1, "profile": STORED_PROFILE}))
    return path


def test_stored_keys_map_to_their_attributes(tmp_path):
    rates = KernelRates(encode_ns=8, prepare_ns=9, search_ns=10, count_ns=11)
    expected = Profile("spark", 3, 0.5, 1, 2, 3, 4, 5, 6, 7, {"itemsets": rates})
    assert Profile.read(write_profile(tmp_path)) == expected
    assert json.loads(expected.to_json()) == {"format_version": 1, "profile": STORED_PROFILE}


def test_a_missing_family_uses_the_built_in_rates(tmp_path):
    path = write_profile(tmp_path)
    profile = Profile.read(path)
    assert profile.get_kernel_rates("itemsets").count_ns == 11
    assert profile.get_kernel_rates("subtrees") == Profile().kernels["subtrees"]
    assert len(dm.mine_subtrees(["A(B)"], min_count=1, profile=path)) == 3
