import operator
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dmspark import InputError
from dmspark.sources.tables import evaluate_conditions
from tests.sources.tables.reading import read_column

TIMES = ["2026-01-30 09:00", "2026-01-31 15:00", "2026-02-01 00:00"]


@pytest.mark.parametrize(
    ("values", "where", "expected"),
    [
        (["10", "9", "", "-1"], "x>0", [0, 1]),
        (["10", "9", "", "-1"], ["x > 0", " X<=9"], [1]),
        (["2,5", "10"], "x<2.6", [0]),
        (["2,5", "10"], "x=2,5", [0]),
        (["7", "7.0", "007", "x"], "x=7", [0, 1]),
        (["7", "007", ""], "x!=007", [0]),
        (["7", ""], "x!=", [0]),
        (["7", ""], "x is null", [1]),
        (["17000000000000000", "17000000000000001"], "x>17000000000000000", [1]),
        (["17000000000000000", "17000000000000001"], "x=17000000000000001", [1]),
        (["5%", "20%", "100%"], "x>10%", [1, 2]),
        (["9:05", "10:30", "2:00 pm"], "x>=10:00", [1, 2]),
        (["True", "FALSE"], "x=true", [0]),
        (["Apr", "Feb", "Dec"], "x<=march", [1]),
        (["United Kingdom", "a>b"], "x='United Kingdom'", [0]),
        (["United Kingdom", "a>b"], "x=a>b", [1]),
        (["<=50K", ">50K"], "x=>50K", [1]),
        (["b", "a"], "x<b", [1]),
        (["536365", "C536379", "536366"], "x<C", [0, 2]),
        (["31/12/2023", "02/01/2024"], "x>=2024-01-01", [1]),
        (["31/12/2023", "02/01/2024"], "x=02/01/2024", [1]),
        (TIMES, "x<=2026-01-31", [0, 1]),
        (TIMES, "x=2026-01-31", [1]),
        (TIMES, "x!=2026-01-31", [0, 2]),
        (TIMES, "x>2026-01-31", [2]),
        (TIMES, "x>2026-01-31 00:00", [1, 2]),
        (["a", "b,c", "d", ""], "x in (a, 'b,c')", [0, 1]),
        (["a", "b", "d", ""], "x NOT IN (a,b)", [2]),
        (["1", "2.0", "3"], "x in (1, 2)", [0, 1]),
        (["a", "b", "c"], "x=a or x=b and n>1 or n=2", [0, 2]),
        (["Trinidad and Tobago", "a"], "x=Trinidad and Tobago or n>5", [0]),
        (["O'Brien", "O'Neil", "a"], "x=O'Brien or x=O'Neil", [0, 1]),
        (["a or n=1", "b"], "x='a or n=1'", [0]),
        (["MUG, BLUE", "MUG"], "x!=MUG, BLUE", [1]),
    ],
)
def test_where_compares_text_in_its_inferred_type(write_column, values, where, expected):
    assert read_column(write_column(values), "n", where=where) == list(map(str, expected))


@pytest.mark.parametrize(
    ("column", "where"),
    [
        (pa.array([2**60, 2**60 + 1, None]), f"x>{2**60}"),
        (pa.array([0, 1, None], pa.uint8()), "x>0.5"),
        (pa.array([0.2, 0.1, float("nan")], pa.float32()), "x<=0.1"),
        (pa.array([Decimal("0.29"), Decimal("0.30"), None]), "x=0.3"),
        (pa.array([False, True, None]), "x=true"),
        (pa.array([False, True, None]), "x=1"),
        (pa.array([date(2024, 1, 1), date(2024, 1, 2), None]), "x>2024-01-01"),
        (pa.array([time(9), time(11), None]), "x>10:00"),
    ],
)
def test_where_compares_typed_columns_in_their_type(column, where):
    assert read_column({"n": [0, 1, 2], "x": column}, "n", where=where) == [1]


def test_times_in_a_condition_are_local_unless_they_have_an_offset():
    instants = [datetime(2026, 1, 31, hour, tzinfo=UTC) for hour in (10, 20)]
    data = {"n": [0, 1], "x": pa.array(instants, pa.timestamp("us", "Asia/Tokyo"))}
    assert read_column(data, "n", where="x=2026-02-01") == [1]
    assert read_column(data, "n", where="x=2026-02-01", time_zone="UTC") == []
    assert read_column(data, "n", where="x<2026-01-31T12:00Z") == [0]
    data["x"] = [int(instant.timestamp()) for instant in instants]
    assert read_column(data, "n", where="x>2026-01-31 12:00", time_format="epoch") == [1]


OPERATORS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}


@settings(max_examples=60)
@given(
    st.lists(st.none() | st.integers(0, 3), min_size=1, max_size=6),
    st.lists(
        st.lists(
            st.tuples(st.sampled_from(list(OPERATORS)), st.integers(0, 3)), min_size=1, max_size=3
        ),
        min_size=1,
        max_size=3,
    ),
)
def test_and_binds_more_tightly_than_or(values, alternatives):
    text = " or ".join(" and ".join(f"sum(x){op}{n}" for op, n in terms) for terms in alternatives)
    expected = [
        value is not None
        and any(all(OPERATORS[op](value, n) for op, n in terms) for terms in alternatives)
        for value in values
    ]
    table = pa.table({"sum(x)": pa.array(values, pa.int64())})
    assert evaluate_conditions(table, text, "having").tolist() == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("x", "expected a condition such as"),
        ("x in ()", "empty value"),
        ("x=one", "expected a number"),
        ("x!=1,2", r"in \(1,2\)"),
        ("y>1", "no column y"),
        ("k!=fuel,misc", r"k not in \(fuel, misc\)"),
        ("k=fuel or misc", r"k in \(fuel, misc\)"),
        ("p>10", "write the value with %"),
        ("d>01/02/2024", "ambiguous"),
    ],
)
def test_an_invalid_or_ambiguous_condition_is_refused(where, message):
    data = {"x": [1], "k": ["fuel"], "p": ["20%"], "d": ["2024-01-31"]}
    with pytest.raises(InputError, match=message):
        read_column(data, "x", where=where)
