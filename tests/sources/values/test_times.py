from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dmspark import InputError
from dmspark.sources.values.times import (
    create_local_time_converter,
    create_time_of_day_converter,
    create_timestamp_converter,
)
from tests.sources.tables.reading import read_column


def read_absolute_times(values, **options):
    return read_column({"x": values}, "x", create_timestamp_converter, **options)


def read_local_times(values, **options):
    return read_column({"x": values}, "x", create_local_time_converter, **options)


@settings(max_examples=150)
@given(
    st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)), max_size=4),
    st.sampled_from(
        ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%m/%d/%y", "%d-%b-%y", "%a, %B %d, %Y"]
    ),
    st.sampled_from(["", " %H:%M", "T%H:%M:%S.%f", " %I:%M:%S %p"]),
    st.booleans(),
)
def test_times_equal_those_of_strptime(times, date_format, clock_format, is_declared):
    time_format = date_format + clock_format
    texts = [time.strftime(time_format) for time in [*times, datetime(2024, 9, 30)]]
    actual = read_absolute_times(texts, time_format=time_format if is_declared else None)
    assert actual == [datetime.strptime(text, time_format) for text in texts]


def test_offsets_give_absolute_time_and_leave_local_time_as_written():
    texts = ["2024-01-31T23:30:00Z", "2024-02-01T05:00:00+05:30", "2024-01-31 18:30 -0500"]
    assert read_absolute_times(texts) == [datetime(2024, 1, 31, 23, 30)] * 3
    assert [time.hour for time in read_local_times(texts)] == [23, 5, 18]
    assert read_local_times(texts, time_zone="Asia/Tokyo") == [datetime(2024, 2, 1, 8, 30)] * 3


@pytest.mark.parametrize("suffixes", [("Z", "Z"), ("+01:00", "-05:30"), ("+01:00", "+01", "Z")])
def test_iso_offsets_equal_those_of_fromisoformat(suffixes):
    texts = [f"2024-01-31T10:2{index}{suffix}" for index, suffix in enumerate(suffixes)]
    times = [datetime.fromisoformat(text) for text in texts]
    assert read_local_times(texts) == [time.replace(tzinfo=None) for time in times]
    instants = [time.astimezone(UTC).replace(tzinfo=None) for time in times]
    assert read_absolute_times(texts) == instants


@settings(max_examples=25)
@given(
    st.datetimes(datetime(1980, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)),
    st.sampled_from(["America/New_York", "Australia/Lord_Howe"]),
)
def test_local_times_equal_those_of_zoneinfo(instant, zone):
    expected = [instant.astimezone(ZoneInfo(zone)).replace(tzinfo=None)]
    assert read_local_times(pa.array([instant], pa.timestamp("us", zone))) == expected
    assert read_local_times(pa.array([instant]), time_zone=zone) == expected
    assert read_local_times([instant.isoformat()], time_zone=zone) == expected


def test_daylight_saving_time_applies_after_2037():
    texts = ["2050-06-30T22:30:00Z", None, "2050-12-31T22:30:00Z", "9999-12-31T00:00:00Z"]
    expected = [datetime(2050, 7, 1, 0, 30), None, datetime(2050, 12, 31, 23, 30)]
    expected.append(datetime(9999, 12, 31, 1))
    assert read_local_times(texts, time_zone="Europe/Paris") == expected


@pytest.mark.parametrize(
    ("text", "time_format", "expected"),
    [
        ("1Sept2024", None, datetime(2024, 9, 1)),
        ("Tues, 3rd Dec 24 0:05 a.m.", None, datetime(2024, 12, 3, 0, 5)),
        ("12/31/2024 13:05\u202fPM", None, datetime(2024, 12, 31, 13, 5)),
        ("2016-12-31 23:59:60,5", None, datetime(2017, 1, 1, 0, 0, 0, 500_000)),
        ("2024年3月9日 10:00:01.25", "%Y年%m月%d日", datetime(2024, 3, 9, 10, 0, 1, 250_000)),
        ("2112042", "%d%m%Y", datetime(2042, 1, 21)),
        (" 3 May 2024\u00a0", None, datetime(2024, 5, 3)),
        ("March", "%B", datetime(1970, 3, 1)),
    ],
)
def test_notations_that_strptime_lacks(text, time_format, expected):
    assert read_local_times([text], time_format=time_format) == [expected]


@pytest.mark.parametrize("day", ["2024-03-31", "2050-03-27"])
def test_times_without_a_zone_are_local_to_time_zone(day):
    texts, options = [f"{day} 01:30", f"{day} 03:30"], {"time_zone": "Europe/Paris"}
    before, after = read_absolute_times(texts, **options)
    assert after - before == timedelta(hours=1)
    assert [time.hour for time in read_local_times(texts, **options)] == [1, 3]


@pytest.mark.parametrize(
    ("time_format", "value"),
    [
        ("epoch", 1706711405.25),
        ("epoch_ms", 1706711405250),
        ("epoch_us", 1706711405250000),
        ("epoch_ns", 1706711405250000000),
        ("excel", 45322.60422743),
    ],
)
def test_numeric_times(time_format, value):
    for values in ([value, None], [str(value), None]):
        actual = read_absolute_times(values, time_format=time_format)
        assert actual == [datetime(2024, 1, 31, 14, 30, 5, 250_000), None]


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (["1970-01-01T00:00:01.000000001", "1970-01-01T00:00:01.000000002"], {}),
        (["1000000001", "1000000002"], {"time_format": "epoch_ns"}),
        (pa.array([10**9 + 1, 10**9 + 2], pa.timestamp("ns")), {}),
    ],
)
def test_exact_timestamps_keep_nanoseconds(values, options):
    def create_converter(table, name):
        convert = create_timestamp_converter(table, name, exact=True)
        return lambda rows: convert(rows).cast(pa.int64())

    assert read_column({"x": values}, "x", create_converter, **options) == [10**9 + 1, 10**9 + 2]


def test_nanoseconds_after_the_sample_are_not_truncated_silently():
    values = ["2024-01-31 10:00:00"] * 3000 + ["2024-01-31 10:00:00.000000001"]
    with pytest.raises(InputError, match=r"row 3001.*has nanoseconds"):
        read_column({"x": values}, "x", partial(create_timestamp_converter, exact=True))


def test_times_of_day_are_durations():
    actual = read_column({"x": ["12:05 am", "13:00:30", None]}, "x", create_time_of_day_converter)
    assert actual == [timedelta(minutes=5), timedelta(hours=13, seconds=30), None]


def test_time_format_leaves_a_column_of_iso_dates_alone():
    assert read_local_times(["2024-02-01"], time_format="%m/%d/%Y") == [datetime(2024, 2, 1)]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (["01/02/2024", "03/04/2024"], {}, "line 2.*day first and month first; set time_format"),
        (["13/02/2026", "31/02/2026"], {}, 'line 3: "31/02/2026" in column x is not a valid date'),
        (["31/02/2026"], {"time_format": "%d/%m/%Y"}, "line 2.*not a valid date in the format"),
        (["13/02/2024", "02/13/2024"], {}, "line 3.*not a valid date with the day first"),
        (["20240131", "30240131"], {}, 'line 3: "30240131" in column x is not a valid date'),
        (["2031.01", "1931.01"], {"time_format": "20%y.%m"}, "line 3.*date in the format"),
        (["28.02.1900", "29.02.2000", "29.02.1900"], {}, "line 4.*not a valid date"),
        (["24-01-28", "24-01-29"], {}, "line 2.*may start with the year.*%y-%m-%d"),
        (["24/01/28", "24/01/29"], {}, "line 2.*may start with the year"),
        (["1706711405"], {}, "set time_format to epoch"),
        (["1706711405250"], {"time_format": "epoch"}, "outside the years 1 to 9999.*epoch_ms"),
        (["2024-01-01"], {"time_format": "yyyy-MM-dd"}, "invalid time_format"),
        (["Mon PM"], {"time_format": "%a %p"}, "no hour"),
        (["2024-01-01"], {"time_zone": "Mars/Olympus"}, "unknown time_zone"),
    ],
)
def test_a_date_is_never_guessed(write_column, values, options, message):
    with pytest.raises(InputError, match=message):
        read_column(write_column(values), "x", create_timestamp_converter, **options)


def test_two_digit_years_come_last_if_the_day_varies():
    assert read_local_times(["28-01-24", "29-01-24"])[1] == datetime(2024, 1, 29)
    assert read_local_times(["24-01-28"], time_format="%y-%m-%d") == [datetime(2024, 1, 28)]
