"""After downtime, nothing starts or is posted for a comment until its thread has been read from Slack again.

The comment may have been edited or deleted meanwhile. A start of the bot, or a lost connection, flags such threads as
stale. Runs, deadlines and answers wait until `bot.inbound.lookups` has read the threads, which clears the flag.

Slack allows about 50 such readings a minute, and a week leaves hundreds of threads with only a button to press, such as
Retry. So each kind of waiting gets its turn: however many threads one kind has, it cannot keep out another.
"""

from itertools import chain, zip_longest

import sqlalchemy as sa

from core import outbox
from core.domain.records import Discussion, OutboxEntry, OutboxKind, Run
from core.domain.states import ACTIVE, UNRELEASED, CommentState, RunState
from core.store import Topic, Tx, queries, tables

RETRIED_WITHIN_SECONDS = 7 * outbox.DAY
AT_ONCE = 10
_OF_A_RUN = (OutboxKind.ANSWER, OutboxKind.FILE)
_discussions, _triggers, _runs = tables.discussions.c, tables.triggers.c, tables.runs.c
_comments, _entries = tables.comments.c, tables.outbox.c
_is_stale = sa.text("is_stale")  # spelled as in its partial index, which is used only then
_STALE = sa.select(tables.discussions).where(_is_stale).limit(AT_ONCE)
_OLDEST_STALE, _NEWEST_STALE = _STALE.order_by(_discussions.id), _STALE.order_by(_discussions.id.desc())
_WITH_POST_OF_A_RUN = sa.select(_entries.discussion_id).where(_entries.kind.in_(_OF_A_RUN))
_WITH_WAITING_RUN = sa.select(_triggers.discussion_id).where(
    _triggers.run_id.in_(sa.select(_runs.id).where(_runs.state == RunState.WAITING))
)
_FIRST_OF_EACH_LANE = sa.select(sa.func.min(_entries.id)).group_by(_entries.lane).correlate(None)
_is_held_back = sa.and_(
    _entries.kind.in_(_OF_A_RUN),
    _entries.sent_to.is_(None),
    sa.exists().where(_discussions.id == _entries.discussion_id, _discussions.is_stale),
)
_FREE_LANES = sa.select(_entries.lane).where(_entries.id.in_(_FIRST_OF_EACH_LANE), ~_is_held_back).order_by(_entries.id)


def flag_threads(tx: Tx) -> None:
    """Flags every thread in which something could start, or be posted, without a new comment."""
    can_be_retried = (
        _runs.state.in_((RunState.FAILED, RunState.STOPPED))
        & _runs.retried_as.is_(None)
        & (_runs.ended_at > tx.now - RETRIED_WITHIN_SECONDS)
    )
    unfinished = sa.select(_runs.id).where(_runs.state.in_(ACTIVE) | can_be_retried)
    waiting = sa.union(
        sa.select(_triggers.discussion_id).where(_triggers.state.in_(UNRELEASED) | _triggers.run_id.in_(unfinished)),
        sa.select(_comments.discussion_id).where(_comments.state == sa.literal_column(f"'{CommentState.PENDING}'")),
        _WITH_POST_OF_A_RUN,
        *(awaited for capability in tx.capabilities for awaited in capability.awaited_discussions),
    )
    tx.connection.execute(sa.update(tables.discussions).where(_discussions.id.in_(waiting)).values(is_stale=True))
    tx.topics.add(Topic.LOOKUPS)


def next_to_read(tx: Tx) -> list[Discussion]:
    """Returns a few stale threads: in turn one with an answer, a waiting run or a passed deadline, and the newest."""
    newest = tx.select(Discussion, _NEWEST_STALE)
    if len(newest) < AT_ONCE:
        return newest
    with_deadline_passed = (
        sa.select(table.c.discussion_id).where(table.c.due_at <= tx.now)
        for table in tables.TABLES.values()
        if "due_at" in table.c and "discussion_id" in table.c
    )
    kinds = (
        _OLDEST_STALE.where(_discussions.id.in_(_WITH_POST_OF_A_RUN)),
        _OLDEST_STALE.where(_discussions.id.in_(_WITH_WAITING_RUN)),
        _NEWEST_STALE.where(_discussions.id.in_(sa.union(*with_deadline_passed))),
    )
    in_turn = chain.from_iterable(zip_longest(*(tx.select(Discussion, kind) for kind in kinds), newest))
    return list({discussion.id: discussion for discussion in in_turn if discussion}.values())[:AT_ONCE]


def note_read(tx: Tx, discussion: Discussion) -> None:
    """Clears the flag, and wakes whatever waited."""
    if not discussion.is_stale:
        return
    tx.change(discussion, is_stale=False)
    tx.deadline = tx.now
    if tx.find(Run, issue_id=discussion.issue_id, state=RunState.WAITING):
        tx.topics.add(Topic.RUNS)  # at which every worker of every replica checks in
    if tx.column(queries.FIRST_IN_LANE, lane=(lane := outbox.lane_of_posts(discussion.issue_id, discussion.id))):
        tx.topics.add(Topic.OUTBOX)
        tx.lanes.add(lane)


def free_lanes(tx: Tx) -> list[str]:
    """Returns the lanes whose first entry is not held back, oldest first. `note_read` opens the others."""
    return tx.column(_FREE_LANES)


def holds_back(tx: Tx, entry: OutboxEntry) -> bool:
    discussion = tx.find(Discussion, id=entry.discussion_id) if entry.kind in _OF_A_RUN else None
    return bool(discussion and discussion.is_stale)


def lets_fire(table: sa.Table) -> sa.ColumnElement[bool]:
    """Returns the condition that a row's deadline need not wait for its thread to be read."""
    if "discussion_id" not in table.c:
        return sa.true()
    return ~sa.exists().where(_discussions.id == table.c.discussion_id, _discussions.is_stale)
