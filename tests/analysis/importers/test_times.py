import math
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadprint.analysis.importers.times import parse_time
from loadprint.core.errors import LoadprintError

NOW = datetime(2027, 1, 2, 12, tzinfo=UTC).timestamp()


@pytest.fixture(autouse=True, scope="module")
def central_europe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("hours_ago", "texts"),
    [
        (0, ["now", " NOW ", "2027-01-02T12:00:00Z", "2027-01-02 13:00", "today 13:00", f"{NOW:.0f}", f"{NOW:.3f}"]),
        (1.5, ["1h30m", "90m", "1.5h", "1 hour 30 minutes ago", "now-90min", "-5400s", "2027-01-02t10:30z"]),
        (4, ["2027-01-02 9:00", "2027-01-02 08:00 UTC", "2027-01-02T03:00-05:00", "2027-01-02 10:00:00 +0200"]),
        (13, ["2027-01-02", "today"]),
        (15, ["yesterday 22:00"]),
        (192, ["1w1d", "8 days ago"]),
    ],
)
def test_times_as_people_type_them(hours_ago, texts):
    assert {text: parse_time(text, NOW) for text in texts} == dict.fromkeys(texts, NOW - 3600 * hours_ago)


@pytest.mark.parametrize(
    ("words", "texts"),
    [
        ("ambiguous", ["8", "2027", "20270102", "1798891200000"]),
        ("needs a day", ["22:00"]),
        ("comes twice", ["2026-10-25 02:30"]),
        ("is skipped", ["2026-03-29 02:30"]),
        ("cannot read", ["", "01/02/2027", "1M", "5ms", "2027-02-30", "2027-01-02 25:00", "2027-01-02 10:00 EST", "nan", "today 1:00Z"]),
    ],
)  # fmt: skip
def test_what_is_unclear_is_refused(words, texts):
    for text in texts:
        with pytest.raises(LoadprintError, match=words):
            parse_time(text, NOW)


@given(st.datetimes(datetime(1990, 1, 1), datetime(2200, 1, 1)), st.integers(-720, 840), st.sampled_from("T "))
def test_rfc_3339(moment, minutes, separator):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert parse_time(moment.isoformat(separator), NOW) == moment.timestamp()


@given(st.text() | st.text("0123456789-:+. TZhmd") | st.from_regex(r"\d{4}-\d\d-\d\d \d\d:\d\d", fullmatch=True))
def test_any_text_is_a_time_or_a_clear_error(text):
    with suppress(LoadprintError):
        assert math.isfinite(parse_time(text, NOW))
