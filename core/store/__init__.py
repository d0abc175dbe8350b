"""Runs use cases: plain functions of a `Tx`, each in one transaction, off the event loop."""

import asyncio
import itertools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from core.config import WorkspaceConfig
from core.roster import Roster
from core.store import database
from core.store.signals import CHANNEL, Signals, Topic
from core.store.transaction import Tx

__all__ = ["Store", "StoreUnavailable", "Topic", "Tx"]

P = ParamSpec("P")
T = TypeVar("T")
ATTEMPTS = 5
_NOTIFY = sa.select(sa.func.pg_notify(CHANNEL, sa.bindparam("payload")))


class StoreUnavailable(Exception):
    """The database is unreachable, busy or full. Trying again later may work."""


class Store:
    def __init__(self, url: str, settings: WorkspaceConfig, clock: Callable[[], float] = time.time) -> None:
        self.engine = database.connect(url)
        self.is_shared = self.engine.dialect.name == "postgresql"
        self.settings = settings
        self.clock = clock
        self.signals = Signals()
        self._rosters: dict[str, Roster] = {}
        self._threads = ThreadPoolExecutor(database.POOL_SIZE if self.is_shared else 1, "store")

    async def run(self, use_case: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        loop = asyncio.get_running_loop()

        def work() -> T:
            tx, result = self._commit(lambda tx: use_case(tx, *args, **kwargs))
            if tx.topics or tx.deadline:  # sent from here, so that cancelling the caller loses no signal
                loop.call_soon_threadsafe(self._signal, tx)
            return result

        return await loop.run_in_executor(self._threads, work)

    def call(self, use_case: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """For code that has no event loop."""
        return self._commit(lambda tx: use_case(tx, *args, **kwargs))[1]

    async def announce(self, topic: Topic) -> None:
        """Signals every replica. While the database is away it reaches none, but they all look when it returns."""
        try:
            await self.run(lambda tx: tx.topics.add(topic))
        except StoreUnavailable:
            self.signals.send([topic])

    async def listen(self) -> None:
        if self.is_shared:
            await self.signals.listen(self.engine.url.set(drivername="postgresql").render_as_string(False))

    def close(self) -> None:
        self._threads.shutdown()
        self.engine.dispose()

    def _commit(self, work: Callable[[Tx], T]) -> tuple[Tx, T]:
        for attempt in itertools.count(1):
            committing = False
            try:
                with self.engine.begin() as connection:
                    database.begin(connection)
                    tx = Tx(connection, self.clock(), self.settings, self._rosters)
                    result = work(tx)
                    if tx.topics and self.is_shared:
                        connection.execute(_NOTIFY, {"payload": self.signals.payload(tx.topics)})
                    committing = True
                if Topic.ERASED in tx.topics:
                    database.wipe_log(self.engine)
                return tx, result
            except sa.exc.DBAPIError as error:
                stale = error.connection_invalidated and not committing
                if attempt < ATTEMPTS and (stale or getattr(error.orig, "sqlstate", None) in database.CONFLICTS):
                    continue
                if not database.may_pass(error):
                    raise
                raise StoreUnavailable(database.cause(error)) from None
        raise AssertionError

    def _signal(self, tx: Tx) -> None:
        self.signals.on_letters(tx.lanes)  # more exact than the topic, which is for other replicas
        self.signals.send(tx.topics - {Topic.OUTBOX})
        if tx.deadline:
            self.signals.on_deadline(tx.deadline)
