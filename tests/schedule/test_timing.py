"""Times of schedules, around daylight saving."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_nb.schedule.timing import next_time

ZONES = ["America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago", "America/Havana"]
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def changes(zone):
    hours = [datetime(2025, 1, 1, tzinfo=UTC) + HOUR * count for count in range(8760)]
    offsets = [hour.astimezone(ZoneInfo(zone)).utcoffset() for hour in hours]
    return [(zone, hours[i]) for i in range(1, len(hours)) if offsets[i] != offsets[i - 1]]


near_a_change = st.sampled_from([change for zone in ZONES for change in changes(zone)])


def firings(rule, zone, start, end):
    found = []
    while (start := next_time("cron", rule, zone, start)) < end:
        found.append(start)
    return found


@settings(max_examples=300)
@given(near_a_change, st.sampled_from([23, 0, 1, 2, 3, 9]), st.integers(0, 59))
def test_a_daily_time_fires_once_for_each_day_at_that_time_or_just_after_the_gap(change, hour, minute):
    name, moment = change
    zone = ZoneInfo(name)
    wanted = moment.astimezone(zone).replace(hour=hour, minute=minute, fold=0) - 2 * DAY
    fired = firings(f"{minute} {hour} * * *", name, wanted.astimezone(UTC) - HOUR, wanted.astimezone(UTC) + 4.5 * DAY)
    assert len(fired) == 5
    for days, actual in enumerate(fired):
        on_the_clock = wanted + days * DAY
        if on_the_clock.astimezone(UTC).astimezone(zone).time() == on_the_clock.time():
            assert actual == on_the_clock.astimezone(UTC)
        else:
            assert (actual - timedelta(minutes=1)).astimezone(zone).utcoffset() < actual.astimezone(zone).utcoffset()


@settings(max_examples=300)
@given(
    near_a_change,
    st.integers(-7200, 7200),
    st.sampled_from(["30 1 * * *", "15 0-3 * * *", "*/15 * * * *", "45 23 * * *", "0 * * * *"]),
)
def test_the_next_time_is_later_and_the_same_whenever_it_is_asked_for(change, seconds, rule):
    zone, moment = change
    asked = moment + timedelta(seconds=seconds)
    series = firings(rule, zone, moment - 3 * HOUR, moment + 2 * DAY)
    assert next_time("cron", rule, zone, asked) == min(each for each in series if each > asked)


@given(near_a_change)
def test_a_frequent_rule_neither_pauses_nor_doubles_at_a_change(change):
    zone, moment = change
    assert len(firings("*/15 * * * *", zone, moment - 3 * HOUR, moment + 3 * HOUR)) == 23


@given(st.integers(1, 10**6), st.integers(0, 10**8))
def test_an_interval_keeps_its_rhythm_however_late_it_is_asked(step, late):
    anchor = datetime(2025, 1, 1, tzinfo=UTC)
    seconds = next_time("every", f"{step}s", "Europe/Berlin", anchor + timedelta(seconds=late), anchor) - anchor
    assert seconds.total_seconds() % step == 0
    assert late < seconds.total_seconds() <= late + step


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("2025-07-01 09:00", "07-01 07:00"), ("2025-07-01T09:00Z", "07-01 09:00"), ("2025-03-30 02:30", "03-30 01:30")],
)
def test_a_single_time_is_in_the_schedules_zone_unless_it_names_one(rule, expected):
    assert f"{next_time('at', rule, 'Europe/Berlin', datetime(2025, 1, 1, tzinfo=UTC)):%m-%d %H:%M}" == expected
