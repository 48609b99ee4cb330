import csv

import pytest


@pytest.fixture
def write_column(tmp_path):
    """Return a function that writes values as column x of a CSV file, with row numbers in n."""

    def write_values(values, delimiter=","):
        with open(path := tmp_path / "t.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=delimiter).writerows([("n", "x"), *enumerate(values)])
        return path

    return write_values
