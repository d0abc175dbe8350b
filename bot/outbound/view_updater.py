"""Opens modals, and keeps them and Home tabs up to date.

Each view has one update under way, and of those that wait only the newest is kept: fast typing costs few calls.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from bot.slack import Json, RateLimited, Refused, Slack, Unclear
from core.domain.notices import Refusal
from core.domain.records import position_of
from core.store import StoreUnavailable

Render = Callable[[], Awaitable[Json]]
MODALS_REMEMBERED = 1000
OVERTAKEN = ("hash_conflict", "not_found")  # the modal has changed or closed since
log = logging.getLogger(__name__)


@dataclass
class _Modal:
    asked_at: int = 0
    shown: Json | None = None
    hash: str = ""
    replaced: set[str] = field(default_factory=set)  # the hashes that our own updates have made stale


class ViewUpdater:
    def __init__(self, slack: Slack) -> None:
        self._slack = slack
        self._modals: dict[str, _Modal] = {}
        self._next: dict[str, Callable[[], Awaitable[None]]] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    @property
    def is_idle(self) -> bool:
        return not self._tasks

    async def open(self, trigger_id: str, view: Json) -> Json | None:
        """One attempt, because a trigger lasts three seconds. Returns the view as Slack holds it."""
        try:
            return dict((await self._slack.call("views.open", trigger_id=trigger_id, view=view))["view"])
        except (Refused, Unclear, RateLimited) as failure:
            log.warning("The modal %s was not opened: %r", view["callback_id"], failure)
            return None

    def update(self, view: Json, action_ts: str, render: Render) -> None:
        """`view` is the modal as the action found it. Its hash makes Slack refuse an update that comes too late."""
        modal = self._modals[view["id"]] = self._modals.pop(view["id"], _Modal())
        if len(self._modals) > MODALS_REMEMBERED:
            del self._modals[next(iter(self._modals))]

        async def send() -> None:
            new, hash = await render(), modal.hash if view["hash"] in modal.replaced else view["hash"]
            if (new, hash) != (modal.shown, modal.hash):
                reply = await self._slack.insist("views.update", attempts=2, view_id=view["id"], hash=hash, view=new)
                modal.replaced.add(hash)
                modal.shown, modal.hash = new, reply["view"]["hash"]

        if position_of(action_ts) >= modal.asked_at:
            modal.asked_at = position_of(action_ts)
            self._schedule(view["id"], send)

    def publish(self, member_id: str, render: Render) -> None:
        async def send() -> None:
            await self._slack.insist("views.publish", attempts=3, user_id=member_id, view=await render())

        self._schedule(member_id, send)

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _schedule(self, key: str, send: Callable[[], Awaitable[None]]) -> None:
        self._next[key] = send
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._work(key))

    async def _work(self, key: str) -> None:
        while send := self._next.pop(key, None):
            try:
                await send()
            except (Refused, Refusal, Unclear, StoreUnavailable, TimeoutError) as failure:
                level = logging.DEBUG if str(failure) in OVERTAKEN else logging.WARNING
                log.log(level, "The view of %s was not updated: %r", key, failure)
            except Exception:
                log.exception("The view of %s was not updated", key)
        del self._tasks[key]
