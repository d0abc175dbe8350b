"""Statements on the kernel's tables that `Tx.all` cannot express. They are built once; `Tx.select` runs them.

States are written into the SQL, because only then can a partial index be used.
"""

from typing import Any, NamedTuple

import sqlalchemy as sa

from core.domain.records import Discussion, Issue, Member, Workspace
from core.domain.states import LIVE, CommentKind, CommentState, RunState, TriggerState
from core.store.tables import (
    channel_instructions,
    comments,
    discussions,
    issues,
    members,
    outbox,
    runs,
    triggers,
    workers,
    workspace,
)


class Joined(NamedTuple):
    """A statement for `Tx.find_joined`. After the columns of the record that it finds come those of these kinds."""

    statement: sa.Executable
    kinds: tuple[type[Any], ...]


def _is(column: sa.ColumnElement[Any], *states: str) -> sa.ColumnElement[bool]:
    return sa.or_(*(column == sa.literal_column(f"'{state}'") for state in states))


def _given(*columns: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
    return sa.and_(*(column == sa.bindparam(column.name) for column in columns))


def _overlap(scope: sa.ColumnElement[int], other: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    """The whole issue and one of its discussions meet when a channel changes how it merges."""
    return (scope == other) | (scope == 0) | (other == 0)


_readable = _is(comments.c.kind, CommentKind.PLAIN) & ~_is(comments.c.state, CommentState.DELETED)
_in_discussion = _given(comments.c.discussion_id)
_earlier = comments.c.position < sa.bindparam("position")
_newest_first = comments.c.position.desc()

COMMENT_WITH_AUTHOR = Joined(
    sa.select(comments, members, workspace)
    .select_from(workspace)
    .outerjoin(comments, _given(comments.c.issue_id, comments.c.ts))
    .outerjoin(members, members.c.id == sa.bindparam("member_id")),
    (Member, Workspace),
)
ALL_PENDING = sa.select(comments).where(_is(comments.c.state, CommentState.PENDING))
PENDING = ALL_PENDING.where(_in_discussion).order_by(comments.c.position)
FIRST_PENDING = PENDING.limit(sa.bindparam("count"))
COMMENT_BEFORE = sa.select(comments).where(_in_discussion, _earlier, _readable).order_by(_newest_first).limit(1)
ANSWER_BEFORE = COMMENT_BEFORE.where(comments.c.agent_id.is_not(None))
OWN_COMMENT_BEFORE = COMMENT_BEFORE.where(_given(comments.c.member_id))
LAST_COMMENT_ID = sa.select(sa.func.max(comments.c.id))
LAST_POSITION = sa.select(sa.func.max(comments.c.position)).where(_in_discussion)
SPEAKERS = (
    sa.select(comments.c.member_id).where(_in_discussion, _readable, comments.c.member_id.is_not(None)).distinct()
)
HISTORY = sa.select(comments).where(_in_discussion, _readable).order_by(_newest_first).limit(sa.bindparam("count"))
ROOTS_BEFORE = (
    sa.select(comments)
    .join(discussions, (discussions.c.issue_id == comments.c.issue_id) & (discussions.c.ts == comments.c.ts))
    .where(_given(discussions.c.issue_id), discussions.c.ts < sa.bindparam("ts"), _readable)
    .order_by(discussions.c.ts.desc())
    .limit(sa.bindparam("count"))
)
_since = _given(comments.c.issue_id) & (comments.c.ts >= sa.bindparam("ts"))
THREADS_ACTIVE_SINCE = sa.select(discussions.c.ts).where(
    discussions.c.id.in_(sa.select(comments.c.discussion_id).where(_since))
)

TRIGGER_OF_RUN_FROM = (
    sa.select(triggers.c.id)
    .where(_given(triggers.c.discussion_id), triggers.c.position >= sa.bindparam("position"))
    .where(triggers.c.run_id + 0 == sa.bindparam("run_id"))  # the sum keeps the run's own index from being used
    .limit(1)
)
# Of several agents named at once the first counts, and triggers are numbered in the order of the text.
# A fallback brings the assignee into the discussion only once it has fired.
TRIGGER_BEFORE = (
    sa.select(triggers)
    .where(_given(triggers.c.discussion_id), triggers.c.position < sa.bindparam("position"))
    .where(_is(triggers.c.state, *LIVE), ~triggers.c.fell_silent)
    .where((triggers.c.fallback_for == 0) | _is(triggers.c.state, TriggerState.RELEASED))
    .order_by(triggers.c.position.desc(), triggers.c.id)
    .limit(1)
)

_same_place = _given(runs.c.issue_id, runs.c.agent_id, runs.c.scope, runs.c.branch_id)
WAITING_IN_PLACE = sa.select(runs).where(_same_place, _is(runs.c.state, RunState.WAITING))
RUNNING_IN_SCOPE = sa.select(runs).where(
    _given(runs.c.issue_id, runs.c.agent_id),
    _overlap(runs.c.scope, sa.bindparam("scope", type_=runs.c.scope.type)),
    _is(runs.c.state, RunState.RUNNING),
)
_ahead = runs.alias("ahead")
STARTABLE = (  # as far as the kernel knows: see `core.runs.queue`
    sa.select(runs.c.id)
    .where(_is(runs.c.state, RunState.WAITING), _given(runs.c.runtime))
    .where(
        ~sa.exists().where(
            _is(_ahead.c.state, RunState.RUNNING),
            *(_ahead.c[name] == runs.c[name] for name in ("issue_id", "agent_id")),
            _overlap(_ahead.c.scope, runs.c.scope),
        )
    )
    .where(runs.c.retry_at.is_(None))
    .where(
        ~sa.exists().where(
            triggers.c.run_id == runs.c.id, triggers.c.discussion_id == discussions.c.id, discussions.c.is_stale
        )
    )
    .order_by(runs.c.turn, runs.c.id)
    .limit(sa.bindparam("count"))
)
_is_running = _is(runs.c.state, RunState.RUNNING)
HOLDS_PLACE = _is_running & (runs.c.waits_for == sa.literal_column("'[]'"))
RUNNING_ON_WORKER = sa.select(runs.c.id, runs.c.waits_for).where(_is_running, _given(runs.c.runtime, runs.c.worker))
REQUESTERS_WAITING_FOR_PEOPLE = sa.select(runs.c.requesters).where(_is_running, _given(runs.c.runtime), ~HOLDS_PLACE)
_load = sa.select(sa.func.count()).where(
    HOLDS_PLACE, runs.c.runtime == workers.c.runtime, runs.c.worker == workers.c.id
)
_workers = sa.select(workers.c.id).where(_given(workers.c.runtime))
_is_full = _workers.exists() & ~_workers.where(_load.scalar_subquery() < workers.c.max_runs).exists()
# Whether a run waits in this place, whether one runs in its scope, and whether all the runtime's places are taken.
AHEAD_OF_PLACE = sa.select(WAITING_IN_PLACE.exists(), RUNNING_IN_SCOPE.exists(), _is_full)
NO_EMPTY_TRY = (runs.c.state != RunState.FAILED) | runs.c.retry_at.is_(None)  # as in `Run.is_empty_try`
LATEST_RUNS = sa.select(runs).where(NO_EMPTY_TRY).order_by(runs.c.id.desc()).limit(sa.bindparam("count"))
LATEST_RUNS_OF_ISSUE = LATEST_RUNS.where(_given(runs.c.issue_id))
LAPSED_WORKERS = sa.union(
    sa.select(workers.c.id).where(workers.c.lease_until < sa.bindparam("now")),
    sa.select(runs.c.worker).where(_is_running, runs.c.worker.not_in(sa.select(workers.c.id))),
)

FIRST_IN_LANE = sa.select(outbox).where(_given(outbox.c.lane)).order_by(outbox.c.id).limit(1)
FIRST_IN_LANE_WITH_PLACE = Joined(
    FIRST_IN_LANE.add_columns(issues, discussions, members, workspace)
    .join_from(outbox, workspace, sa.true())
    .outerjoin(issues, issues.c.id == outbox.c.issue_id)
    .outerjoin(discussions, discussions.c.id == outbox.c.discussion_id)
    .outerjoin(members, members.c.id == outbox.c.member_id),
    (Issue, Discussion, Member, Workspace),
)
TWICE_IN_LANE = (
    sa.select(outbox.c.discussion_id)
    .where(_given(outbox.c.lane))
    .group_by(outbox.c.discussion_id)
    .having(sa.func.count() > 1)
)

# These are for `Tx.lock_found` and `Tx.lock_ahead`.
_issues = sa.select(issues).with_for_update()
ISSUE = _issues.where(_given(issues.c.id))
ISSUE_OF_CHANNEL = _issues.where(_given(issues.c.channel))
ISSUE_OF_LANE = _issues.where(issues.c.id == FIRST_IN_LANE.with_only_columns(outbox.c.issue_id).scalar_subquery())
ISSUE_OF_ENTRY = _issues.where(
    issues.c.id == sa.select(outbox.c.issue_id).where(_given(outbox.c.key)).scalar_subquery()
)

_instruction = channel_instructions.c
INSTRUCTIONS = (  # that one agent has in one channel
    sa.select(channel_instructions)
    .where(_given(_instruction.issue_id) | ((_instruction.issue_id == 0) & _given(_instruction.agent_id)))
    .order_by(_instruction.id)
)
