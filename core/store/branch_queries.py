"""A branch has one run at a time, and its runs start oldest first."""

import sqlalchemy as sa

from core.store.tables import runs, runtimes

_other = runs.alias("on_branch")
_is_running = _other.c.state == sa.literal_column("'running'")
_is_waiting = _other.c.state == sa.literal_column("'waiting'")
_can_start = _other.c.runtime.in_(sa.select(runtimes.c.id).where(runtimes.c.online))
_on_same_branch = (_other.c.issue_id == runs.c.issue_id) & (_other.c.branch_id == runs.c.branch_id)

WAITS_FOR_BRANCH = (runs.c.branch_id != sa.literal_column("0")) & (
    sa.exists().where(_is_running, _on_same_branch)
    | sa.exists().where(_is_waiting, _on_same_branch, _other.c.id < runs.c.id, _can_start)
)
