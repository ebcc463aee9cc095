"""When a schedule is due. Every moment here is in UTC, where subtraction and order mean what they say."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from hive_nb.errors import HiveError
from hive_nb.text import one_line

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = re.compile(
    r"(\d{1,9}(?:\.\d{1,9})?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?) ?"
)
LONGEST_INTERVAL = timedelta(days=366)


def now() -> datetime:
    return datetime.now(UTC)


def zone_named(name: str) -> ZoneInfo:
    """With no name, this machine's."""
    try:
        if not name:
            from tzlocal import get_localzone_name

            name = get_localzone_name() or "UTC"
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError, TypeError):
        raise HiveError(f"There is no time zone {name!r}. Give a name such as Europe/Paris or UTC.") from None


def interval(text: str) -> timedelta:
    text = text.lower()
    seconds = 0 if _PART.sub("", text) else sum(float(n) * _UNITS[unit[0]] for n, unit in _PART.findall(text))
    if not 1 <= seconds <= LONGEST_INTERVAL.total_seconds():
        raise HiveError(f"every needs a time from 1s to 366d, such as 30m or 1h30m, not {one_line(text, 40)!r}.")
    return timedelta(seconds=seconds)


def next_time(kind: str, rule: str, timezone: str, after: datetime, anchor: datetime | None = None) -> datetime | None:
    """The first moment later than `after`. Intervals count from `anchor`, so that lateness does not add up."""
    zone = zone_named(timezone)
    if kind == "every":
        step, anchor = interval(rule), anchor or after
        return anchor + ((after - anchor) // step + 1) * step
    if kind == "at":
        return moment if (moment := _moment(rule, zone)) > after else None
    try:
        if len(rule.split()) != 5:
            raise CronSimError("Wrong number of fields")
        moments = (moment.astimezone(UTC) for moment in CronSim(rule, after.astimezone(zone)))
        # In a repeated hour, cronsim also offers the times of its first pass.
        return next((moment for moment in moments if moment > after), None)
    except (CronSimError, ValueError) as error:
        raise HiveError(
            f"The cron rule {one_line(rule, 60)!r} is not valid: {one_line(str(error), 60)}. Give minute, hour, day, "
            'month and weekday, in quotes: "0 9 * * MON".'
        ) from None


def in_words(kind: str, rule: str, timezone: str) -> str:
    if kind == "every":
        return f"Every {rule}"
    return f"{CronSim(rule, now()).explain() if kind == 'cron' else f'Once, at {rule}'} ({timezone})"


def _moment(text: str, zone: ZoneInfo) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError):
        raise HiveError(f'at needs a date and time such as "2030-01-31 09:00", not {one_line(text, 40)!r}.') from None
