"""The two databases, each with its way of being away for a while, and what the checks read from them."""

import asyncio
import json
import sqlite3
import time
from contextlib import asynccontextmanager, closing, contextmanager, suppress

import psycopg
import sqlalchemy as sa

from tests.faults.story_checker import Audited
from tests.support.postgres import Postgres

_TOKENS = """
    SELECT handle, sum(input_tokens), sum(CASE WHEN is_estimated THEN input_tokens ELSE 0 END)
    FROM ledger JOIN agents_and_teams ON agents_and_teams.id = agent_id GROUP BY handle
"""
_CUT_OFF = """
    SELECT handle, count(*) FROM runs JOIN agents_and_teams ON agents_and_teams.id = agent_id
    WHERE runs.state IN ('running', 'stopped', 'cancelled') AND started_at IS NOT NULL OR cause = 'cut_off'
    GROUP BY handle
"""
_BACKLOG = "SELECT (SELECT count(*) FROM outbox) + (SELECT count(*) FROM runs WHERE state = 'waiting')"
_KEPT = {("audit_entries", "arguments"), ("audit_entries", "outcome")}
_AUDITED = "SELECT action, actor, CAST(details AS TEXT), arguments FROM audit_entries"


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

    def shorten_takeover(self):
        """Ends a dead deliverer's lease early. Otherwise kills come faster than takeovers, and little is posted."""
        with suppress(psycopg.OperationalError), psycopg.connect(self.url) as connection:
            connection.execute("UPDATE workspace SET deliverer_until = %s", [time.time() + 1])


def read(url):
    """Returns all rows as one text, the audit trail, and by agent the ledger's input tokens and the cut-off runs.

    The text lacks what the trail keeps by design when a comment is deleted: the arguments and outcomes of writes.
    """
    with _connect(url) as connection:
        tables = sa.inspect(connection).get_table_names()
        rows = [
            [value for column, value in row.items() if (name, column) not in _KEPT]
            for name in tables
            for row in connection.exec_driver_sql(f'SELECT * FROM "{name}"').mappings()
        ]
        trail = [
            Audited(action, actor, json.loads(details), arguments or "")
            for action, actor, details, arguments in connection.exec_driver_sql(_AUDITED)
        ]
        tokens = {agent: sums for agent, *sums in connection.exec_driver_sql(_TOKENS)}
        cut_off = dict(connection.exec_driver_sql(_CUT_OFF).all())
    return str(rows), trail, tokens, cut_off


def backlog(url):
    """Returns how many posts and runs wait."""
    with _connect(url) as connection:
        return connection.exec_driver_sql(_BACKLOG).scalar()


def _connect(url):
    return sa.create_engine(url.replace("postgresql://", "postgresql+psycopg://"), poolclass=sa.NullPool).connect()


@contextmanager
def database(name, folder):
    if name == "sqlite":
        yield Sqlite(folder)
    else:
        with Postgres(durable=True) as server:
            yield Postgresql(server)
