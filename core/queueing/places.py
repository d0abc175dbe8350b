"""Knows whether a runtime has a free place, so that a preview does not promise a start that has to wait.

Only a worker knows how many runs it takes. So when a check-in fills it, the number of its runs is noted as its limit.
"""

import math

import sqlalchemy as sa

from core import outbox
from core.domain.records import Throttle
from core.store import Tx, prepared, queries, tables

_NOTED = sa.select(tables.told.c.id).where(tables.told.c.id.startswith(sa.bindparam("prefix")))


def note_full(tx: Tx, worker_id: str, max_runs: int) -> None:
    outbox.take_turn_to_say(tx, math.inf, _subject(worker_id, max_runs))


def forget(tx: Tx, worker_id: str) -> None:
    for subject in tx.column(_NOTED, prefix=_subject(worker_id, "")):
        outbox.reset_throttle(tx, subject)


def are_all_taken(tx: Tx, runtime: str) -> bool:
    loads = prepared.rows(tx.connection, queries.LOADS_OF_WORKERS, {"runtime": runtime})
    return bool(loads) and all(running and tx.find(Throttle, id=_subject(id, running)) for id, running in loads)


def _subject(worker_id: str, max_runs: int | str) -> str:
    return f"full:{worker_id}:{max_runs}"
