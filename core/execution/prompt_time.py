"""Words times for an agent. Comments are dated in UTC, so that they read the same whoever asks."""

from collections.abc import Iterable
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from core.domain.records import Member

_FORMAT = "%a %Y-%m-%d %H:%M"


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):{_FORMAT}} UTC"


def present(now: float, requesters: Iterable[Member]) -> str:
    return "\n".join(["# Now", f"It is {moment(now)}.", *(_local_time(now, each) for each in requesters)])


def _local_time(now: float, member: Member) -> str:
    try:
        local = datetime.fromtimestamp(now, ZoneInfo(member.time_zone))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return f"The time zone of {member.name} is not known."
    return f"{member.name} is in the time zone {member.time_zone} (UTC{local:%z}), where it is {local:{_FORMAT}}."
