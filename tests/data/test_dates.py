import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from rgml_numba.data.columns.dates import AmbiguousDates, days_in, layout_of


def days(*moments):
    return [datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp() / 86400 for moment in moments]


SPELLINGS = {
    "2020-11-22": "2020-11-22|20201122T000000|22-Nov-20|22NOV2020|November 22 2020|Nov. 22nd, 2020|11/22/20"
    "|22.11.2020|22. 11. 2020|2020/11/22|2020年11月22日|Sunday, 22 November 2020|Sun 11/22/2020"
    "|22nd of November 2020|2020-Nov-22|2020-11-22 UTC|2020-W47-7|22 Nov '20",
    "2020-11-01": "2020-11|2020/11|11/2020|Nov 2020|November, 2020|Nov-20|2020 Nov|2020年11月",
    "1955-03-04": "4-Mar-55|March 4, 1955",
    "2020-11-22T14:30": "2020-11-22 14:30:00 UTC|2020-11-22T14:30Z|2020-11-22T16:30+02:00|11/22/2020 2:30 PM"
    "|22/11/2020, 14:30|Sun, 22 Nov 2020 09:30:00 -0500|Sun Nov 22 14:30:00 +0000 2020|20201122T143000 UTC"
    "|22/Nov/2020:07:30:00 -0700|November 22, 2020 at 2:30 p.m.|Sun Nov 22 2020 15:30:00 GMT+0100 (CET)"
    "|Sun Nov 22 14:30:00 PST 2020|2020-11-22 14:30:00 +0000 UTC|22NOV2020:14:30:00|2:30pm 11/22/2020",
    "2020-11-22T00:00:01.25": "2020-11-22 00:00:01.250|22.11.2020 00:00:01,25|11/22/2020 12:00:01.25 AM",
}


@pytest.mark.parametrize(("moment", "text"), [(m, t) for m, ts in SPELLINGS.items() for t in ts.split("|")])
def test_a_date_is_read_however_it_is_spelled_and_whatever_was_stored(moment, text):
    for layout in (layout_of([text]), "iso"):
        assert layout is not None
        assert days_in([text], layout).tolist() == days(moment)


@pytest.mark.parametrize(
    "column",
    (  # noqa: SIM905
        ";1|2;20141013|20150101;2020|2021;2020.11|2020.12;1.2.3|1.10.12;10-19|1-5;3-1;2:1|0:3;45:30;1/2|3/4"
        ";may|march;sat|sun;Nov 22;22-Nov;MAR-1234;1234-05;20200101-01;2020-01-01-07;2009-10|2010-11"
        ";555-12-1234;10.0.0.1;2020-11-22|soon;31/02/2020;12 Market St 2020;may 3 or 4;5 m;1-2-3;09:00-12:00"
    ).split(";"),
)
def test_what_is_not_dates_is_refused(column):
    assert layout_of(column.split("|") if column else []) is None


@pytest.mark.parametrize(
    ("column", "layout"),
    [
        ("01/02/2020|13/02/2020", "dmy"),
        ("1/2/20|2/13/20", "mdy"),
        ("98-01-02|99-03-04", "ymd"),
        ("2020-01-02|3 Feb 2020", "iso"),
        ("01/01/2020|01/01/2021", "iso"),
        ("14:30|2:30 PM", "time"),
    ],
)
def test_the_column_settles_the_order(column, layout):
    assert layout_of(column.split("|")) == layout


@pytest.mark.parametrize(
    "column", ["01/02/2020|03/04/2020", "13/01/2020|01/13/2020", "20-11-05|20-11-17|20-12-30"]
)
def test_an_order_that_the_column_cannot_settle_is_refused_with_an_example(column):
    with pytest.raises(AmbiguousDates, match=column[:8]):
        layout_of(column.split("|"))


def test_later_dates_are_read_in_the_stored_order():
    texts = ["01/02/2020", "2020-03-04", "5 June 2020", "soon", "31/02/20"]
    rest = [*days("2020-03-04", "2020-06-05"), np.nan, np.nan]
    np.testing.assert_array_equal(days_in(texts, "dmy"), days("2020-02-01") + rest)
    np.testing.assert_array_equal(days_in(texts, "mdy"), days("2020-01-02") + rest)
    assert days_in([], "dmy").shape == days_in([], "iso").shape == (0,)


def test_later_dates_settle_an_order_that_was_not_stored():
    assert days_in(["01/02/2020", "01/13/2020"], "iso").tolist() == days("2020-01-02", "2020-01-13")
    with pytest.raises(AmbiguousDates, match="01/02/2020"):
        days_in(["01/02/2020"], "iso")


def test_the_opposite_order_is_read_only_where_no_date_could_be_either():
    assert days_in(["12/25/2020", "03/03/2020"], "dmy").tolist() == days("2020-12-25", "2020-03-03")
    with pytest.raises(AmbiguousDates, match="01/02/2020"):
        days_in(["12/25/2020", "01/02/2020"], "dmy")


@pytest.mark.parametrize("day", ["%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%m-%d-%Y", "%d-%b-%Y", "%B %d, %Y"])
@pytest.mark.parametrize("clock", ["", " %H:%M", " %I:%M:%S %p"])
def test_a_stored_pattern_gives_what_strptime_does(day, clock):
    pattern = day + clock
    for step in range(40):
        text = (datetime(1931, 1, 2) + step * timedelta(days=811, seconds=4111)).strftime(pattern)
        assert days_in([text], pattern).tolist() == days(datetime.strptime(text, pattern).isoformat())


def test_a_time_of_day_is_a_fraction_of_the_day():
    read = days_in(["06:00", "6 PM", "12:00:00 am", "01:00:00+04:00", "25:00", "2020-11-22"], "time")
    np.testing.assert_array_equal(read, [0.25, 0.75, 0, 0.875, np.nan, np.nan])


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the zone cannot be set")
def test_the_zone_of_the_machine_does_not_count(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5EDT")
        time.tzset()
        read = days_in(["2 Jan 1999 03:00", "2 Jan 1999 03:00 EST", "1999-01-02 03:00"], "iso")
    time.tzset()
    assert read.tolist() == days("1999-01-02T03:00") * 3


def test_a_lone_short_year_comes_last_in_training_but_is_unclear_after_iso():
    assert days_in(["22/11/20"], layout_of(["22/11/20"])).tolist() == days("2020-11-22")
    assert days_in(["22/11/20", "13/11/20"], "iso").tolist() == days("2020-11-22", "2020-11-13")
    with pytest.raises(ValueError, match="is not clear"):
        days_in(["22/11/20"], "iso")
