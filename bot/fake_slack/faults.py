"""What can go wrong on the wire: scripted for the next calls of a method, or by seeded chance.

Faults of the sockets themselves are methods of `Sockets`.
"""

import math
import random
import time
from collections import defaultdict, deque
from dataclasses import dataclass

# Calls a minute, by Slack's tier.
PER_MINUTE = {1: 1, 2: 20, 3: 50, 4: 100, 5: 600}
POST_BURST = 3
HISTORY_READS = ("conversations.history", "conversations.replies")


@dataclass(frozen=True)
class Fault:
    """One call's fate. With `after`, the call takes effect first."""

    after: bool = False
    delay: float = 0
    drop: bool = False
    status: int = 200
    error: str | None = None
    retry_after: int | None = None

    @property
    def outcome(self) -> str | None:
        """How the call fails in the app's eyes, if it does."""
        return self.error or ("dropped" if self.drop else None if self.status == 200 else f"http_{self.status}")


@dataclass
class Chances:
    """Probabilities: the first six per Web API call, the rest per event."""

    rate_limit: float = 0
    server_error: float = 0
    drop_before: float = 0
    drop_after: float = 0
    delay: float = 0
    echo_first: float = 0
    repeat_event: float = 0
    reorder_event: float = 0
    drop_event: float = 0
    drop_echo: float = 0


class Faults:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.chances = Chances()
        self.tier_limits = False
        self.strict_history = False  # one read a minute, of 15 messages: what distributed apps get
        self.strict_reads_per_minute = 1
        self._scripts: defaultdict[str, deque[Fault]] = defaultdict(deque)
        self._lasting: list[tuple[str, str, Fault]] = []
        self._event_script: deque[str] = deque()
        self._buckets: dict[tuple[str, str], tuple[float, float]] = {}

    def rate_limit(self, method: str, retry_after: int = 1, *, times: int = 1) -> None:
        self._scripts[method] += [_too_many(retry_after)] * times

    def server_error(self, method: str, status: int = 503, *, after: bool = False, times: int = 1) -> None:
        self._scripts[method] += [Fault(after, status=status)] * times

    def refuse(self, method: str, error: str, *, after: bool = False, times: int = 1) -> None:
        self._scripts[method] += [Fault(after, error=error)] * times

    def delay(self, method: str, seconds: float = 3600, *, after: bool = False, times: int = 1) -> None:
        """Delays a call, by default for ever. With `after`, the echo of a post arrives before the response."""
        self._scripts[method] += [Fault(after, delay=seconds)] * times

    def drop_connection(self, method: str, *, after: bool = False, times: int = 1) -> None:
        self._scripts[method] += [Fault(after, drop=True)] * times

    def always(self, method: str, text: str, fault: Fault) -> None:
        """Fails every call whose arguments hold the text, as a proxy that objects to it would."""
        self._lasting.append((method, text, fault))

    def repeat_event(self, times: int = 1) -> None:
        """The next event arrives again as a retry, although it was acked."""
        self._event_script += ["repeat"] * times

    def reorder_event(self, times: int = 1) -> None:
        """The next event is held back for a moment, so that later ones overtake it."""
        self._event_script += ["reorder"] * times

    def drop_event(self, times: int = 1) -> None:
        """The next event never arrives, not even as a retry."""
        self._event_script += ["drop"] * times

    def clear(self) -> None:
        """Ends all scripts and chances. The rate limits stay as they are."""
        self._scripts.clear()
        self._lasting.clear()
        self._event_script.clear()
        self.chances = Chances()

    def for_call(self, method: str, tier: int, channel: str, arguments: object = "") -> Fault:
        for its_method, text, fault in self._lasting:
            if its_method == method and text in str(arguments):
                return fault
        if script := self._scripts.get(method):
            return script.popleft()
        if wait := self._over_limit(method, tier, channel):
            return _too_many(math.ceil(wait))
        if self._happens(self.chances.rate_limit):
            return _too_many(1)
        if self._happens(self.chances.server_error):
            return Fault(after=self._happens(0.5), status=503)
        if self._happens(self.chances.drop_before):
            return Fault(drop=True)
        if self._happens(self.chances.drop_after):
            return Fault(after=True, drop=True)
        if self._happens(self.chances.delay):
            return Fault(delay=self.random.random())
        return Fault(after=True, delay=0.05 if self._happens(self.chances.echo_first) else 0)

    def for_event(self, *, echo: bool) -> str | None:
        """Returns what happens to the next event: repeat, reorder, drop, or None for no fault."""
        if self._event_script:
            return self._event_script.popleft()
        if self._happens(self.chances.drop_event) or (echo and self._happens(self.chances.drop_echo)):
            return "drop"
        if self._happens(self.chances.repeat_event):
            return "repeat"
        return "reorder" if self._happens(self.chances.reorder_event) else None

    def _happens(self, chance: float) -> bool:
        return chance > 0 and self.random.random() < chance

    def _over_limit(self, method: str, tier: int, channel: str) -> float:
        """Seconds until the call would be allowed, or 0 if it is."""
        if self.strict_history and method in HISTORY_READS:
            return self._take((method, "strict"), self.strict_reads_per_minute, burst=1)
        if not self.tier_limits:
            return 0
        if method == "chat.postMessage" and (wait := self._take((method, channel), per_minute=60, burst=POST_BURST)):
            return wait
        return self._take((method, ""), PER_MINUTE[tier], burst=PER_MINUTE[tier])

    def _take(self, bucket: tuple[str, str], per_minute: int, burst: int) -> float:
        now, per_second = time.monotonic(), per_minute / 60
        tokens, then = self._buckets.get(bucket, (burst, now))
        tokens = min(burst, tokens + (now - then) * per_second)
        if tokens < 1:
            return (1 - tokens) / per_second
        self._buckets[bucket] = (tokens - 1, now)
        return 0


def _too_many(retry_after: int) -> Fault:
    return Fault(status=429, error="ratelimited", retry_after=retry_after)
