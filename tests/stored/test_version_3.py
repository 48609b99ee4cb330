"""A directory that was stored in format version 3 opens whole."""

from pathlib import Path

import dmspark as dm
from tests.result_views import get_itemset_counts


def test_a_directory_of_itemsets_opens():
    itemsets = dm.load(Path(__file__).with_name("version_3") / "itemsets")
    assert get_itemset_counts(itemsets) == {("tea",): 3, ("milk",): 2, ("milk", "tea"): 2}
    assert itemsets.format_heading() == "3 itemsets in 3 records, with a count of 2 or more"
