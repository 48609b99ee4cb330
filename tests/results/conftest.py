import pytest

import dmspark as dm


@pytest.fixture(scope="session")
def special_labels():
    """Labels that need escaping in at least one output format."""
    return ['say "hi", twice', "=SUM(A1)", "back\\slash", "two\nlines", "é\x1b[31m", "[bold]x[/]"]


@pytest.fixture(scope="session")
def itemsets(special_labels):
    baskets = [special_labels[:3], special_labels[1:], special_labels[1:2]]
    return dm.mine_itemsets(baskets, min_count=1)
