"""Moments as people type them. What could mean two things is refused."""

import re
from datetime import date, datetime, timedelta

from loadprint.core.errors import LoadprintError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d+(?:\.\d+)?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?|rs?)?|d(?:ays?)?|w(?:eeks?)?)"
_AGO = re.compile(rf"(?:now ?- ?|-)?(?P<span>(?:{_PART} ?)+)(?:ago)?", re.ASCII)
_MOMENT = re.compile(
    r"(?P<day>\d{4}-\d\d-\d\d|TODAY|YESTERDAY)"
    r"(?:[T ](?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?))? ?(?P<zone>Z|UTC|[+-]\d\d(?::?\d\d)?)?",
    re.ASCII,
)
_UNIX_SECONDS = (1e9, 1e10)  # from 2001 on, so that 2027 or 20270102 is not taken for one
_EXAMPLES = "write 2027-01-02T22:00, 'yesterday 22:00', 8h (ago), now, or Unix seconds"


def parse_time(text: str, now: float) -> float:
    """Unix seconds. A time with no offset is local."""
    words = " ".join(text.split())
    if words.lower() == "now":
        return now
    if re.fullmatch(r"\d+(\.\d+)?", words, re.ASCII):
        if not _UNIX_SECONDS[0] <= float(words) < _UNIX_SECONDS[1]:
            raise LoadprintError(f"the time {text!r} is ambiguous, as Unix seconds have ten digits: {_EXAMPLES}")
        return float(words)
    if ago := _AGO.fullmatch(words):
        return now - sum(float(count) * _UNITS[unit[0]] for count, unit in re.findall(_PART, ago["span"]))
    if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", words):
        raise LoadprintError(f"the time {text!r} needs a day, as in 'yesterday {words}' or 'today {words}'")
    moment = _MOMENT.fullmatch(words.upper())
    if not moment or (moment["zone"] and not moment["day"][0].isdigit()):
        raise LoadprintError(f"cannot read the time {text!r}: {_EXAMPLES}")
    try:
        return _timestamp(moment, text, now)
    except (ValueError, OverflowError, OSError) as error:
        raise LoadprintError(f"cannot read the time {text!r}: {error}") from error


def _timestamp(parts: re.Match[str], text: str, now: float) -> float:
    day = parts["day"]
    if not day[0].isdigit():
        day = (date.fromtimestamp(now) - timedelta(days=day == "YESTERDAY")).isoformat()
    zone = (parts["zone"] or "").replace("UTC", "Z")
    moment = datetime.fromisoformat(f"{day}T{parts['hour'] or 0:0>2}{parts['rest'] or ':00'}{zone}")
    first, second = moment.timestamp(), moment.replace(fold=1).timestamp()
    if first != second:
        what = "comes twice" if first < second else "is skipped"
        raise LoadprintError(f"the local time {text!r} {what} as the clocks change: add an offset, such as +01:00")
    return first


def show_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")
