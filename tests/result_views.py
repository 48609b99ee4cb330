"""Views of results as plain Python values, for comparison with expected values."""

import pyarrow.compute as pc


def get_itemset_counts(result):
    rows = result.to_arrow().to_pylist()
    by_pattern = {tuple(row["items"]): row["count"] for row in rows}
    assert len(by_pattern) == len(rows)
    assert all(row["support"] == row["count"] / result.stats.rows for row in rows)
    return by_pattern


def get_rule_measures(result):
    rows = result.to_arrow().to_pylist()
    by_pattern = {
        (tuple(row["antecedent"]), tuple(row["consequent"])): (
            row["count"],
            row["confidence"],
            row["lift"],
        )
        for row in rows
    }
    assert len(by_pattern) == len(rows)
    return by_pattern


def compute_digest(result, column="items"):
    """Return the pattern count, the sum of counts, and the sum of length × count."""
    table = result.to_arrow()
    counts = table["count"].to_numpy()
    return len(counts), counts.sum(), counts @ pc.list_value_length(table[column]).to_numpy()


def get_sorted_rows(table):
    return sorted(table.to_pylist(), key=repr)
