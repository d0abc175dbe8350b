"""This module reads the times typed at the start of a text, such as `weekday 9:00`, `1h30` or `tomorrow 9am`.

It never guesses. What is unknown or could mean two things raises a ValueError whose message has examples.
"""

import re
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from core.domain import limits, timetables
from core.domain.timetables import DAYS, Timetable

REPEATING_EXAMPLES = "Try `weekday 9:00`, `monday 8:30`, `mon,thu 5pm`, `day 17:00`, `2h` or `1h30`"
SINGLE_EXAMPLES = "Try `30m`, `2h`, `1h30`, `17:00`, `tomorrow 9:00` or `monday 8:30`"
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_DAY_NUMBERS = {day[:3].lower(): number for number, day in enumerate(DAYS)}
_END = r"(?=$|[\s,;!]|[:.](?:\s|$))"
_UNIT = r"(?:sec(?:ond)?s?|min(?:ute)?s?|hours?|hrs?|days?|weeks?|[smhdw])(?![a-z])"
_AMOUNT = rf"(\d{{1,9}}(?:[.,]\d{{1,2}})?) ?({_UNIT})"
_DAY = r"(?:(?:mon|tues|wednes|thurs|fri|satur|sun)days?|mon|tues?|weds?|thu(?:rs?)?|fri|sat|sun)"
_DAY_RANGE = rf"({_DAY})(?:(?: ?[-–] ?| to )({_DAY}))?"
_CLOCK = r"(?P<hour>\d{1,2})(?:[:.](?P<minute>\d\d))?(?: ?(?P<half>[ap])\.?m\.?)?"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(rf"[\s,]*(?:{text}){_END}".replace(" ?", r"\s*").replace(" ", r"\s+"), re.IGNORECASE)


_DURATION = _pattern(
    rf"(?:in )?(?:(?P<hours>\d{{1,4}})h(?P<minutes>[0-5]\d)|(?P<amounts>{_AMOUNT}(?: ?(?:and )?{_AMOUNT}){{0,3}})"
    r"|(?P<half>half (?:an )?hour)|(?:an? )?(?P<one>minute|hour)|an? (?P<whole>day|week))"
)
_WEEKDAYS = _pattern(
    r"(?:on )?(?:(?P<work>(?:week|work) ?days?)|(?P<weekend>weekends?)|(?P<all>days?|daily)"
    rf"|(?P<listed>{_DAY_RANGE}(?:(?: ?[,/+] ?(?:and )?| and | ){_DAY_RANGE}){{0,6}}))"
)
_NEAR_DAY = _pattern("(?P<day>today|tomorrow)")
_TIME = _pattern(rf"(?P<at>at )?(?:{_CLOCK}|(?P<word>noon|midnight))")
_ZONE = _pattern(r"(?P<zone>utc|gmt|[a-z]+(?:/[a-z][a-z\d_+-]*){1,2})")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?"
_JOINING_WORD = r"(?:and|or|but|not|except|only|at|on|in|of|the|to|until|till|from|between|every|other|next|this)"
_MORE_TIME = (
    r"\d\d?(?:[:.]\d\d| ?[ap]\.?m|[-–]\d\d?)+|\d\d|\d{4}-\d\d-\d\d|\d\d?/\d\d?|\d\d?(?:st|nd|rd|th)",
    rf"(?:{_DAY_RANGE}|{_MONTH} \d\d?|\d {_MONTH}|today|tonight|tomorrow|tmrw|day after|week(?:day|end)s?)",
    r"afternoon|evening|night|noon|midnight|a half|[ap]\.?m\.?",
)
# More about the time, which would otherwise become the start of the request. Some words count only after a joining one.
_LEFT_OVER = _pattern(
    rf"(?:(?:{_JOINING_WORD} |[&-] ?){{1,4}}(?:\d|(?:\d+ ?|an? )?{_UNIT}|months?)"
    rf"|(?:{_JOINING_WORD} |[&(-] ?){{0,4}}(?:{'|'.join(_MORE_TIME)})\)?)"
)
_UNKNOWN_ZONE = _pattern(
    r"\(?(?:[ecmp][sd]?t|[cew]es?t|[bijk]st|ae[sd]t|utc|gmt|(?:utc|gmt)?[+-]\d[\d:]*|eastern|central|mountain|pacific"
    r"|(?:\w+ ){1,2}time(?=\)| @))\)?"
)
_FILLER = _pattern("o['’]clock|from now")


@dataclass
class _Typed:
    """What a text says about time. Its parts may come in any order."""

    rest: str
    zone: str
    seconds: float | None = None
    weekdays: list[int] = field(default_factory=list)
    days_ahead: int | None = None
    clock: time | None = None
    is_bare_number: bool = False

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.rest)
        self.rest = self.rest[found.end() :] if found else self.rest
        return found

    @property
    def has_day(self) -> bool:
        return bool(self.weekdays) or self.days_ahead is not None


def repeating(text: str, zone: str) -> tuple[Timetable, str]:
    """Reads what follows "every". Returns the timetable, and the rest of the text."""
    try:
        typed = _read(text, zone)
        if typed.seconds is not None:
            return Timetable(every_seconds=_whole_minutes(typed.seconds), zone=zone), typed.rest
        if typed.days_ahead is not None:
            raise ValueError("That day comes only once, so it needs `!later`")
        assert typed.clock is not None
        days = ",".join(map(str, sorted(set(typed.weekdays)))) or "*"
        return Timetable(f"{typed.clock.minute} {typed.clock.hour} * * {days}", zone=typed.zone), typed.rest
    except ValueError as fault:
        raise ValueError(f"{fault}. {REPEATING_EXAMPLES}") from None


def single(text: str, zone: str, now: float) -> tuple[float, str]:
    """Reads what follows "!later". Returns the moment, and the rest of the text."""
    try:
        typed = _read(text, zone)
        return now + _within_limits(typed.seconds) if typed.seconds is not None else _moment(typed, now), typed.rest
    except ValueError as fault:
        raise ValueError(f"{fault}. {SINGLE_EXAMPLES}") from None


def _moment(typed: _Typed, now: float) -> float:
    assert typed.clock is not None
    if len(typed.weekdays) > 1:
        raise ValueError("A follow-up happens once, so it needs one day")
    zone = ZoneInfo(typed.zone)
    today = datetime.fromtimestamp(now, zone).date()
    for ahead in range(8) if typed.days_ahead is None else [typed.days_ahead]:
        moment = datetime.combine(today + timedelta(ahead), typed.clock, zone)
        if moment.timestamp() > now and typed.weekdays in ([], [moment.isoweekday() % 7]):
            return moment.timestamp()
    raise ValueError("That time has passed")


def _read(text: str, zone: str) -> _Typed:
    typed = _Typed(text, zone)
    if found := typed.take(_DURATION):
        typed.seconds = _seconds(found)
    else:
        _read_day(typed)
        _read_clock(typed)
        if not typed.has_day:
            _read_day(typed)
        if typed.clock is None:
            raise ValueError("It needs a time of day too" if typed.has_day else "Beckon does not understand that time")
        if typed.is_bare_number and not typed.has_day:
            raise ValueError("A number alone could be a time of day or a length of time")
    typed.take(_FILLER)
    if _LEFT_OVER.match(typed.rest) or (typed.clock is not None and _UNKNOWN_ZONE.match(typed.rest)):
        raise ValueError(
            "Beckon understands only the first part of that time. If the rest is your request, put a colon before it. "
            "A zone is written like `Europe/Berlin`"
        )
    typed.rest = re.sub(r"^[,;!:.]", "", typed.rest).strip()
    return typed


def _read_day(typed: _Typed) -> None:
    if found := typed.take(_NEAR_DAY):
        typed.days_ahead = int(found["day"].lower() == "tomorrow")
    elif found := typed.take(_WEEKDAYS):
        typed.weekdays = [1, 2, 3, 4, 5] if found["work"] else [0, 6] if found["weekend"] else []
        for first, last in re.findall(_DAY_RANGE, " ".join((found["listed"] or "").lower().split())):
            start = _DAY_NUMBERS[first[:3]]
            length = (_DAY_NUMBERS[(last or first)[:3]] - start) % 7
            typed.weekdays += [(start + step) % 7 for step in range(length + 1)]
        typed.weekdays = typed.weekdays or list(range(7))


def _read_clock(typed: _Typed) -> None:
    if not (found := typed.take(_TIME)):
        return
    hour = int(found["hour"]) if found["hour"] else 12 * (found["word"].lower() == "noon")
    minute, half = int(found["minute"] or 0), (found["half"] or "").lower()
    if minute > 59 or hour > 23 or (half and not 1 <= hour <= 12):
        raise ValueError("There is no such time of day")
    typed.clock = time(hour % 12 + 12 * (half == "p") if half else hour, minute)
    typed.is_bare_number = not (found["at"] or found["minute"] or found["word"] or half)
    if (named := _ZONE.match(typed.rest)) and (zone := timetables.find_zone(named["zone"])):
        typed.take(_ZONE)
        typed.zone = zone
    elif named and timetables.is_region(named["zone"].partition("/")[0]):
        raise ValueError("There is no such time zone")


def _seconds(found: re.Match[str]) -> float:
    if found["hours"]:
        return int(found["hours"]) * 3600 + int(found["minutes"]) * 60
    if found["half"]:
        return 1800
    if unit := found["one"] or found["whole"]:
        return _UNIT_SECONDS[unit[0].lower()]
    amounts = re.findall(_AMOUNT, "".join(found["amounts"].lower().replace("and", "").split()))
    return sum(float(number.replace(",", ".")) * _UNIT_SECONDS[unit[0]] for number, unit in amounts)


def _within_limits(seconds: float) -> int:
    if seconds < 60:
        raise ValueError("The shortest time is one minute")
    if seconds > limits.FOLLOW_UP_DAYS * _UNIT_SECONDS["d"]:
        raise ValueError(f"The longest time is {limits.FOLLOW_UP_DAYS} days")
    return round(seconds)


def _whole_minutes(seconds: float) -> int:
    if _within_limits(seconds) % 60:
        raise ValueError("A schedule repeats after a whole number of minutes")
    return round(seconds)
