"""Fills the tables of release 0.2 from the rows that release 0.1 left."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ROWS_AT_ONCE = 500
Row = dict[str, Any]


def upgrade() -> None:
    op.execute("UPDATE workspace SET is_caught_up = true")
    _insert("requesters", _requesters())
    _insert("requests", _requests())
    _insert("readings", _readings())
    _insert("ledger", _ledger())


def _requesters() -> Iterator[Row]:
    for run in _read("runs"):
        yield from ({"run_id": run.id, "member_id": id} for id in json.loads(run.requesters))


def _requests() -> Iterator[Row]:
    """A run had one status line, which stood in its newest discussion."""
    for run in _read("runs"):
        discussions = json.loads(run.discussions)
        for id in discussions:
            is_newest = id == discussions[-1]
            yield {
                "issue_id": run.issue_id,
                "run_id": run.id,
                "discussion_id": id,
                "requesters": "[]" if run.state == "cancelled" or run.retried_as else run.requesters,
                "speakers": "[]",
                "passed_to": run.retried_as,
                "is_folded": not is_newest and run.ended_at is not None,
                "line_ts": run.line_ts if is_newest else None,
                "line_pinged": is_newest and bool(run.line_pinged),
            }


def _readings() -> Iterator[Row]:
    for prompt in _read("prompts"):
        ids = {passage["comment_id"] for passage in json.loads(prompt.job)["passages"]}
        yield from ({"run_id": prompt.id, "comment_id": id} for id in ids if id)


def _ledger() -> Iterator[Row]:
    """Each run that started is divided equally among its requesters."""
    for run in _read("runs"):
        people = json.loads(run.requesters) if run.started_at is not None else []
        used = {name: figure for name, figure in json.loads(run.usage).items() if 0 <= (figure or 0) <= 10**12}
        for number, member_id in enumerate(people):
            entry = {"run_id": run.id, "issue_id": run.issue_id, "agent_id": run.agent_id, "member_id": member_id}
            for name in ("input_tokens", "output_tokens"):
                share, remainder = divmod(used.get(name) or 0, len(people))
                entry[name] = share + (number < remainder)
            cost = used.get("cost_usd")
            yield entry | {"at": run.started_at, "cost_usd": None if cost is None else cost / len(people)}


def _read(table: str) -> Iterator[sa.Row[Any]]:
    """Reads a table in pages, since all prompts together may not fit in memory."""
    page, last = sa.text(f"SELECT * FROM {table} WHERE id > :last ORDER BY id LIMIT {ROWS_AT_ONCE}"), 0
    while rows := op.get_bind().execute(page, {"last": last}).all():
        yield from rows
        last = rows[-1].id


def _insert(table: str, rows: Iterable[Row]) -> None:
    rows = iter(rows)
    while page := list(islice(rows, ROWS_AT_ONCE)):
        op.get_bind().execute(sa.table(table, *map(sa.column, page[0])).insert(), page)
