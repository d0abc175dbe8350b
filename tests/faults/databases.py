"""The two databases, each with its way of being away for a while."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing, contextmanager

from tests.support.postgres import Postgres


class Sqlite:
    replicas = 1

    def __init__(self, folder):
        self._path = folder / "beckon.db"
        self.url = f"sqlite:///{self._path}"

    @asynccontextmanager
    async def outage(self):
        """Someone else holds the write lock."""
        with closing(sqlite3.connect(self._path, timeout=60, check_same_thread=False)) as connection:
            await asyncio.to_thread(connection.execute, "BEGIN IMMEDIATE")
            yield


class Postgresql:
    replicas = 3

    def __init__(self, server):
        self._server = server
        self.url = server.new_database()

    @asynccontextmanager
    async def outage(self):
        """The server stops with no checkpoint, and recovers from its log."""
        await asyncio.to_thread(self._server.stop, "immediate")
        yield
        await asyncio.to_thread(self._server.start)


@contextmanager
def database(name, folder):
    if name == "sqlite":
        yield Sqlite(folder)
    else:
        with Postgres(durable=True) as server:
            yield Postgresql(server)
