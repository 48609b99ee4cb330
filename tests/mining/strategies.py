"""Hypothesis strategies for itemset jobs."""

from hypothesis import strategies as st

basket_strategy = st.lists(st.lists(st.integers(0, 7), max_size=7), min_size=1, max_size=40)


@st.composite
def option_strategy(draw):
    options = {
        "min_count": draw(st.integers(1, 5)),
        "kind": draw(st.sampled_from(["all", "closed", "maximal"])),
    }
    if draw(st.booleans()):
        options["min_length"] = draw(st.integers(1, 4))
    if draw(st.booleans()):
        options["max_length"] = options.get("min_length", 1) + draw(st.integers(0, 3))
    if draw(st.booleans()):
        options["top"] = draw(st.integers(1, 30))
    if draw(st.booleans()):
        options["exclude"] = draw(st.lists(st.integers(0, 8), max_size=2))
    return options
