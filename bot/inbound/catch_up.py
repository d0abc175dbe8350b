"""Reads from history what no event brought: after each start and reconnect, and every few minutes as a net.

What it finds takes the same path as live events, so a message that is already stored changes nothing. A channel's
`read_until` moves only once all of its gap is stored, so whatever is interrupted is read again.
"""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass

from bot.inbound import lookups
from bot.inbound.lookups import Lookups
from bot.slack import Json, Refused, Slack, Unclear, backoff
from core import issues, outbox
from core.domain import limits
from core.domain.records import Discussion, Issue, Workspace
from core.inbound import channels, members
from core.inbound.channels import Channel
from core.store import Store, StoreUnavailable, Topic, Tx, queries

RANK = 100  # behind the lookups that someone is waiting for
OVERLAP_SECONDS = 60  # Slack's clock is not ours
EDITS_WITHIN_SECONDS = 3600
THREADS_WITHIN_SECONDS = 7 * outbox.DAY
QUIET_CHANNELS_EVERY = 12  # rounds
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Gap:
    channel: Channel
    start: float
    replies_from: float  # earlier than the start, if replies may have been edited unheard
    threads: list[str]  # those that were active in the days before it
    is_first: bool
    is_active: bool


class CatchUp:
    def __init__(self, store: Store, slack: Slack, directory: Lookups) -> None:
        self._store = store
        self._slack = slack
        self._lookups = directory
        self._caught_up_with: int | None = None

    @property
    def is_idle(self) -> bool:
        return self._caught_up_with == self._store.signals.counts[Topic.CATCH_UP]

    async def serve(self) -> None:
        signals, self._caught_up_with = self._store.signals, None
        failed: set[str] = set()
        pauses = backoff()
        for round in itertools.count():
            seen = signals.counts[Topic.CATCH_UP]
            after_a_break = seen != self._caught_up_with
            try:
                failed = await self.read(after_a_break, round % QUIET_CHANNELS_EVERY == 0, failed)
            except (StoreUnavailable, Unclear, Refused) as failure:
                log.warning("Catch-up will be tried again: %s", failure)
                await asyncio.sleep(next(pauses))
                continue
            self._caught_up_with, pauses = seen, pauses if failed else backoff()
            every = self._store.settings.catch_up_seconds
            await signals.wait(Topic.CATCH_UP, seen, min(every, 8 * next(pauses)) if failed else every)

    async def read(self, after_a_break: bool = False, quiet_too: bool = False, again: Iterable[str] = ()) -> set[str]:
        """One round. Returns the channels that are to be read `again` soon."""
        listed_at, again = self._store.clock(), set(again)
        gaps = [
            await self._store.run(_gap, channel, after_a_break or channel.id in again)
            for channel in await self._channels()
        ]
        failed = set()
        # The longest unread go first, or rounds that keep being cut short would never reach the last channels.
        for gap in sorted(gaps, key=lambda gap: (not gap.is_active, gap.start)):
            id = gap.channel.id
            is_due = after_a_break or quiet_too or gap.is_active or id in again
            if is_due and not await _went_well(f"Catch-up in {id}", self._read_channel(gap, listed_at)):
                failed.add(id)
        if after_a_break or quiet_too:
            await _went_well("Reading the list of people", self._read_people())
        return failed

    async def _channels(self) -> list[Channel]:
        were_open = await self._store.run(lambda tx: tx.all(Issue, is_known=True, is_closed=False))
        pages = self._slack.pages("users.conversations", "channels", RANK, types="public_channel,private_channel,im")
        try:
            listed = [lookups.channel(raw) async for page in pages for raw in page]
        except Refused as refusal:
            log.warning("Slack does not list the app's channels (%s), so only the known ones are read", refusal.error)
            return [channels.as_known(issue) for issue in were_open]
        are_open = {channel.id: channel for channel in listed if channel.is_open}
        for issue in were_open:
            if issue.channel not in are_open:
                await self._store.run(channels.look_again, issue.channel)
        return list(are_open.values())

    async def _read_people(self) -> None:
        async for page in self._slack.pages("users.list", "members", RANK):
            people = [lookups.member(user, self._slack.identity) for user in page]
            await self._store.run(members.learn, *people, only_known=True)

    async def _read_channel(self, gap: _Gap, listed_at: float) -> None:
        """History lists a thread by the time of its root, so older pages are read too, for their latest replies."""
        id, began = gap.channel.id, self._store.clock()
        raws: list[Json] = []
        unlisted: list[str] = []
        async for page in self._slack.pages(
            "conversations.history", "messages", RANK, channel=id, include_all_metadata=True
        ):
            raws += page
            if page and float(page[-1]["ts"]) < gap.start:
                await self._take(gap, raws, listed_at)
                raws, unlisted = [], [ts for ts in gap.threads if ts < page[-1]["ts"]]
                if sum(float(ts) > gap.start - THREADS_WITHIN_SECONDS for ts in unlisted) < 2:
                    break  # asking for the rest one by one takes fewer calls
        else:
            unlisted = []
            await self._take(gap, raws, listed_at)
        await self._read_threads(gap, unlisted)
        await self._store.run(channels.describe, id, read_until=began)

    async def _take(self, gap: _Gap, raws: list[Json], listed_at: float) -> None:
        me = self._slack.identity.user_id
        joinings = [float(raw["ts"]) for raw in raws if raw.get("subtype") == "channel_join" and raw.get("user") == me]
        if joinings:
            await self._store.run(channels.record_join, gap.channel.id, max(joinings))
        elif gap.is_first:
            await self._store.run(issues.of_channel, gap.channel.id, listed_at)
        context = 2 * limits.CHANNEL_COMMENTS if gap.is_first else 0
        news = [raw for number, raw in enumerate(raws) if number < context or _changed_at(raw) >= gap.start]
        threads = {raw["ts"] for raw in raws if _answered_at(raw) >= gap.replies_from}
        # A reply that was also sent to the channel is routed with its thread, and may be all that shows of it.
        broadcasts = [raw for raw in news if raw.get("thread_ts", raw["ts"]) != raw["ts"]]
        threads |= {raw["thread_ts"] for raw in broadcasts if float(raw["ts"]) >= gap.start}
        roots = [raw for raw in news if raw.get("thread_ts", raw["ts"]) not in threads]
        batch = await self._lookups.batch(gap.channel.id, roots[: 2 * limits.CHANNEL_COMMENTS], roots, RANK)
        await self._store.run(lookups.take_roots, gap.channel, batch, roots)
        await self._read_threads(gap, threads)

    async def _read_threads(self, gap: _Gap, threads: Iterable[str]) -> None:
        for ts in sorted(threads):
            is_known = await self._store.run(_is_known, gap.channel.id, ts)
            await self._lookups.read_thread(gap.channel.id, ts, f"{gap.replies_from:.6f}" if is_known else None, RANK)


async def _went_well(what: str, reading: Awaitable[None]) -> bool:
    """False if it is worth trying again soon. Only a failure of the database stops the round."""
    try:
        await reading
    except StoreUnavailable:
        raise
    except Exception as failure:
        is_slacks = isinstance(failure, Unclear | Refused)
        log.warning("%s failed: %s", what, failure if is_slacks else "a fault in Beckon", exc_info=not is_slacks)
        return isinstance(failure, Refused)
    return True


def _answered_at(raw: Json) -> float:
    """A root with replies that does not say when may have had one just now."""
    return float(raw.get("latest_reply", "inf" if raw.get("reply_count") else 0))


def _changed_at(raw: Json) -> float:
    """A deleted root does not say when it was deleted."""
    return float("inf" if raw.get("subtype") == "tombstone" else (raw.get("edited") or raw)["ts"])


def _gap(tx: Tx, channel: Channel, after_a_break: bool) -> _Gap:
    issue, horizon = tx.find(Issue, channel=channel.id), tx.get(Workspace, 1).horizon
    if not issue or not issue.read_until:
        start = max(horizon, tx.now - THREADS_WITHIN_SECONDS) - OVERLAP_SECONDS
        return _Gap(channel, start, start, [], is_first=True, is_active=True)
    start = max(issue.read_until, horizon) - OVERLAP_SECONDS
    threads = tx.column(queries.THREADS_ACTIVE_SINCE, issue_id=issue.id, ts=f"{start - THREADS_WITHIN_SECONDS:017.6f}")
    recent = tx.column(queries.ANY_COMMENT_SINCE, issue_id=issue.id, ts=f"{start - outbox.DAY:017.6f}")
    replies_from = start - (EDITS_WITHIN_SECONDS if after_a_break else 0)
    return _Gap(channel, start, replies_from, threads, is_first=False, is_active=bool(recent))


def _is_known(tx: Tx, channel_id: str, ts: str) -> bool:
    issue = tx.find(Issue, channel=channel_id)
    return bool(issue and tx.find(Discussion, issue_id=issue.id, ts=ts, is_known=True))
