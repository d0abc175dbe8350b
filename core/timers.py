"""Fires deadlines. They are columns, so they survive a restart and any replica can fire them.

APScheduler calls `fire` at the earliest deadline that this process knows of, and every few seconds for the rest.
"""

import asyncio
import logging
import math
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import sqlalchemy as sa
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from core.capabilities import CAPABILITIES
from core.comments import rereading, retention
from core.domain.records import Draft, Preview, Run, Trigger
from core.previews import previews
from core.runs import claims, endings, fallbacks
from core.store import Store, StoreUnavailable, Tx
from core.store.tables import TABLES

SWEEP_SECONDS = 2
PURGE_SECONDS = 3600
AT_ONCE = 100
HANDLERS: dict[type, Callable[[Tx, Any], None]] = {
    Preview: previews.on_deadline,
    Draft: Tx.remove,
    Trigger: fallbacks.fire,
    Run: endings.on_deadline,
    **{kind: handler for capability in CAPABILITIES for kind, handler in capability.deadlines.items()},
}
_KINDS = list(HANDLERS)
_EARLIEST = sa.union_all(
    *(
        sa.select(table.c.due_at, sa.literal_column(str(number)).label("kind"), table.c.id)
        .where(table.c.due_at.is_not(None), rereading.lets_fire(table))
        .order_by(table.c.due_at, table.c.id)
        .limit(AT_ONCE)
        .subquery()
        .select()
        for number, table in enumerate(TABLES[kind] for kind in _KINDS)
    )
)
log = logging.getLogger(__name__)


class _Deadline(NamedTuple):
    due_at: float
    kind: int  # its index in `_KINDS`
    id: int


class Timers:
    def __init__(self, store: Store) -> None:
        self._store = store
        never_skipped = {"misfire_grace_time": None, "max_instances": sys.maxsize}
        self._scheduler = AsyncIOScheduler(timezone=UTC, job_defaults=never_skipped)
        self._woken = asyncio.Event()
        self._firing = asyncio.Lock()
        self._next = math.inf
        self._purged_at = -math.inf

    async def serve(self) -> None:
        self._store.signals.on_deadline = self._wake_at
        self._scheduler.add_job(self._wake, "interval", seconds=SWEEP_SECONDS)
        self._scheduler.start()
        try:
            while True:
                self._woken.clear()
                try:
                    await self.fire()
                except StoreUnavailable as error:
                    log.warning("Timers wait for the database: %s", error)
                await self._woken.wait()
        finally:
            self._store.signals.on_deadline = lambda deadline: None
            self._scheduler.shutdown(wait=False)

    async def fire(self) -> None:
        """Fires all that is due, oldest first, each in its own transaction."""
        async with self._firing:
            failed: set[_Deadline] = set()
            while True:
                self._next = math.inf
                deadlines, lapsed = await self._store.run(lambda tx: (_deadlines(tx), claims.lapsed_workers(tx)))
                for worker in lapsed:
                    await self._try(
                        f"The lease of worker {worker}", partial(claims.dismiss, worker_id=worker, only_if_lapsed=True)
                    )
                now = self._store.clock()
                due = [deadline for deadline in deadlines if deadline.due_at <= now and deadline not in failed]
                if not due:
                    break
                failed |= {deadline for deadline in due if not await self._fire(_KINDS[deadline.kind], deadline.id)}
            self._wake_at(min((due_at for due_at, _, _ in deadlines if due_at > now), default=math.inf))
            if now - self._purged_at >= PURGE_SECONDS and not await self._store.run(_purge):
                self._purged_at = now

    async def _fire(self, kind: type, id: int) -> bool:
        return await self._try(f"The deadline of {kind.__name__} {id}", partial(fire_if_due, kind=kind, id=id))

    async def _try(self, what: str, use_case: Callable[[Tx], None]) -> bool:
        try:
            await self._store.run(use_case)
        except StoreUnavailable:
            raise
        except Exception:  # one bad record must not hold up every other deadline
            log.exception("%s could not be dealt with", what)
            return False
        return True

    def _wake_at(self, deadline: float) -> None:
        if deadline < self._next and self._scheduler.running:
            self._next = deadline
            when = datetime.now(UTC) + timedelta(seconds=deadline - self._store.clock())
            self._scheduler.add_job(self._wake, "date", run_date=when, id="next", replace_existing=True)

    async def _wake(self) -> None:
        self._woken.set()


def _purge(tx: Tx) -> bool:
    has_more = [retention.purge(tx), *(capability.purge(tx) for capability in tx.capabilities)]
    return any(has_more)


def _deadlines(tx: Tx) -> list[_Deadline]:
    return sorted(_Deadline(*row) for row in tx.connection.execute(_EARLIEST).all())


def fire_if_due(tx: Tx, kind: type[Any], id: int) -> None:
    """A click, or another replica, may have got there first."""
    record = tx.find(kind, id=id)
    if record and (issue_id := vars(record).get("issue_id")) and tx.lock(issue_id):
        record = tx.find(kind, id=id)
    if record and record.due_at and record.due_at <= tx.now:
        HANDLERS[kind](tx, record)
