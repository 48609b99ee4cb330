from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from dmspark.sources.values.keys import KeyIndex, format_keys

INSTANT = datetime(2026, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["4006381333931", "1"], [4006381333931.0, 2.0]),
        (["2.50", "x"], [2.5, 3.0]),
        (["007", "8"], [7, 9]),
        (["17850.0", "007"], ["17850", "7"]),
        (["5", "1.10"], ["5", "1.1"]),
        ([str(2**63 - 1), str(2**63 - 2)], [2**63 - 1, 0]),
        (pa.array([1, 2], pa.uint8()), pa.array([1, -2], pa.int64())),
        ([Decimal("2.50"), Decimal("0.00")], [2.5, 1.0]),
        (["TRUE", "maybe"], [True, False]),
        (["31/01/2026", "30/01/2026"], [date(2026, 1, 31), date(2026, 1, 29)]),
        (["31 Jan 2026", "30 Jan 2026"], ["2026-01-31", "2026-01-29"]),
        ([date(2026, 1, 1), date(2026, 1, 2)], [datetime(2026, 1, 1), datetime(2026, 1, 2, 9)]),
        (pa.array([INSTANT, None], pa.timestamp("s", "Asia/Tokyo")), [INSTANT, None]),
    ],
)
def test_only_the_first_values_match_in_either_direction(first, second):
    first, second = pa.array(first), pa.array(second)
    assert KeyIndex(first).find_rows(second).tolist() == [0, -1]
    assert KeyIndex(second).find_rows(first).tolist() == [0, -1]


def test_equal_text_wins_and_an_ambiguous_key_matches_nothing():
    keys = pa.array(["007", "7", "08", "008"])
    assert KeyIndex(keys).find_rows(pa.array([7, 8, None])).tolist() == [1, -1, -1]


def test_typed_keys_are_formatted_without_artifacts():
    assert format_keys(pa.array([4006381333931.0, 0.5, None])).to_pylist() == [
        "4006381333931",
        "0.5",
        None,
    ]
    times = pa.array([datetime(2026, 1, 1), datetime(2026, 1, 1, 9, 30)])
    assert format_keys(times).to_pylist() == ["2026-01-01", "2026-01-01 09:30:00"]
