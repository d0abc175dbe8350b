"""Makes people take turns when runs wait for a free place on a runtime.

Waiting runs start in the order of `Run.turn`. A new run gets the turn that the runtime has reached or, if its
requester has runs there already, the one after their last. This is start-time fair queueing.
"""

import sqlalchemy as sa

from core.domain.states import ACTIVE, RunState
from core.store import Tx, tables

_runs, _requesters = tables.runs.c, tables.requesters.c
_is_theirs = sa.exists().where(_requesters.run_id == _runs.id, _requesters.member_id == sa.bindparam("member_id"))
_reached = sa.func.coalesce(
    sa.func.max(_runs.turn).filter(_runs.state == RunState.RUNNING), sa.func.min(_runs.turn), sa.literal_column("0")
)
_NEXT_TURN = sa.select(
    sa.func.coalesce(sa.func.max(_runs.turn).filter(_is_theirs) + sa.literal_column("1"), _reached)
).where(sa.or_(*(_runs.state == state for state in ACTIVE)), _runs.runtime == sa.bindparam("runtime"))


def next_turn(tx: Tx, runtime: str, member_id: str) -> int:
    [turn] = tx.column(_NEXT_TURN, runtime=runtime, member_id=member_id)
    return int(turn)
