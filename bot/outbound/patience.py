"""This module decides when a post that keeps failing is given up.

During an outage every post fails, and none may be given up. So one is given up only if Slack has lately taken another.
"""

from dataclasses import dataclass, field

FAILURES = 8  # with the growing pauses between them, these take about a minute
SECONDS = 60  # for failures that are slow, as time-outs are
RECENT = 3  # another post must have succeeded since this many failures ago


@dataclass
class Failures:
    """These are the unclear failures of one part of one entry."""

    key: str = ""
    part: int = 0
    error: str = ""
    sends: int = 0  # the other failures were those of looking for it in history
    is_reported: bool = False
    _first_at: float = 0
    _successes: list[int] = field(default_factory=list)

    def add(self, error: str, now: float, successes: int) -> None:
        """Notes a failure. `successes` is how many calls of its kind Slack had taken when this one was made."""
        self.error, self._first_at = error, self._first_at or now
        self._successes.append(successes)

    def are_too_many(self, now: float) -> bool:
        count = len(self._successes)
        return count >= FAILURES or (count >= RECENT and now - self._first_at >= SECONDS)

    @property
    def others_succeed(self) -> bool:
        latest = self._successes[-RECENT - 1 :]
        return latest[-1] > latest[0]
