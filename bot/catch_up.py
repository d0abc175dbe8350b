"""Reads from history what no event brought: after each start and reconnect, and every few minutes as a net.

What it finds takes the same path as live events, so a message that is already stored changes nothing.
"""

import itertools
import logging
from dataclasses import dataclass

from bot import directory
from bot.directory import Directory
from bot.slack import Json, Refused, Slack
from core import channels, members, outbox
from core.channels import Channel
from core.model import Discussion, Issue, Workspace
from core.store import Store, Topic, Tx, queries

RANK = 100  # behind the lookups that someone is waiting for
OVERLAP_SECONDS = 60  # Slack's clock is not ours
EDITS_WITHIN_SECONDS = 3600
THREADS_WITHIN_SECONDS = 7 * outbox.DAY
QUIET_CHANNELS_EVERY = 12  # rounds
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Gap:
    start: float
    threads: list[str]  # those that were active in the days before it
    is_active: bool


class CatchUp:
    def __init__(self, store: Store, slack: Slack, directory: Directory) -> None:
        self._store = store
        self._slack = slack
        self._directory = directory
        self._caught_up_with: int | None = None

    @property
    def is_idle(self) -> bool:
        return self._caught_up_with == self._store.signals.counts[Topic.CATCH_UP]

    async def serve(self) -> None:
        signals, self._caught_up_with = self._store.signals, None
        for round in itertools.count():
            seen = signals.counts[Topic.CATCH_UP]
            after_a_break = seen != self._caught_up_with
            await self.read(
                after_a_break=after_a_break, all_channels=after_a_break or round % QUIET_CHANNELS_EVERY == 0
            )
            self._caught_up_with = seen
            await signals.wait(Topic.CATCH_UP, seen, self._store.settings.catch_up_seconds)

    async def read(self, *, after_a_break: bool, all_channels: bool) -> None:
        were_open = await self._store.run(lambda tx: tx.all(Issue, is_known=True, is_closed=False))
        pages = self._slack.pages("users.conversations", "channels", RANK, types="public_channel,private_channel,im")
        found = {raw["id"]: directory.channel(raw) async for page in pages for raw in page}
        for issue in were_open:
            if issue.channel not in found or not found[issue.channel].is_open:
                await self._store.run(channels.look_again, issue.channel)
        gaps = {id: await self._store.run(_gap, id) for id, channel in found.items() if channel.is_open}
        for id, gap in sorted(gaps.items(), key=lambda item: not item[1].is_active):
            try:
                if all_channels or gap.is_active:
                    await self._read_channel(found[id], gap, after_a_break)
            except Refused as refusal:
                log.warning("Cannot catch up in %s: %s", id, refusal.error)
        if all_channels:
            async for page in self._slack.pages("users.list", "members", RANK):
                people = [directory.member(user, self._slack.identity) for user in page]
                await self._store.run(members.learn, *people, only_known=True)

    async def _read_channel(self, channel: Channel, gap: _Gap, after_a_break: bool) -> None:
        began = self._store.clock()
        raws = await self._history(channel.id, gap.start)
        me = self._slack.identity.user_id
        joinings = [float(raw["ts"]) for raw in raws if raw.get("subtype") == "channel_join" and raw.get("user") == me]
        if joinings:
            await self._store.run(channels.joined, channel.id, max(joinings))
        since = gap.start - (EDITS_WITHIN_SECONDS if after_a_break else 0)
        answered = [raw["ts"] for raw in raws if float(raw.get("latest_reply", 0)) >= since]
        roots = [raw for raw in raws if raw["ts"] not in answered]
        batch = await self._directory.batch(channel.id, roots[:40], roots, RANK)
        await self._store.run(directory.take_roots, channel, batch, roots)
        # History lists a thread by the time of its root, so replies to older ones have to be asked for.
        listed_from = min((raw["ts"] for raw in raws), default="9")
        older = [ts for ts in gap.threads if ts < listed_from] if after_a_break else []
        for ts in sorted([*answered, *older]):
            is_known = await self._store.run(_is_known, channel.id, ts)
            await self._directory.read_thread(channel.id, ts, f"{since:.6f}" if is_known else None, RANK)
        await self._store.run(channels.describe, channel.id, read_until=began)

    async def _history(self, channel_id: str, start: float) -> list[Json]:
        """The whole gap, and with it at least one page: its older messages may have been edited or answered."""
        raws: list[Json] = []
        async for page in self._slack.pages(
            "conversations.history", "messages", RANK, channel=channel_id, include_all_metadata=True
        ):
            raws += page
            if not page or float(page[-1]["ts"]) < start:
                break
        return raws


def _gap(tx: Tx, channel_id: str) -> _Gap:
    issue, horizon = tx.find(Issue, channel=channel_id), tx.get(Workspace, 1).horizon
    if not issue:
        return _Gap(max(horizon, tx.now - THREADS_WITHIN_SECONDS) - OVERLAP_SECONDS, [], is_active=True)
    start = max(issue.read_until or issue.since, horizon) - OVERLAP_SECONDS
    threads = tx.column(queries.THREADS_ACTIVE_SINCE, issue_id=issue.id, ts=f"{start - THREADS_WITHIN_SECONDS:017.6f}")
    recent = tx.column(queries.ANY_COMMENT_SINCE, issue_id=issue.id, ts=f"{start - outbox.DAY:017.6f}")
    return _Gap(start, threads, is_active=bool(recent) or not issue.read_until)


def _is_known(tx: Tx, channel_id: str, ts: str) -> bool:
    issue = tx.find(Issue, channel=channel_id)
    return bool(issue and tx.find(Discussion, issue_id=issue.id, ts=ts, is_known=True))
