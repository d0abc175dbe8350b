"""Erases discussions that have been quiet for longer than `retention_days`, and those of deleted channels."""

import sqlalchemy as sa

from core import outbox
from core.model import Conversation, Issue
from core.states import ACTIVE
from core.store import Tx, tables

DISCUSSIONS_AT_ONCE = 200


def purge(tx: Tx) -> bool:
    """True if there may be more to erase. An issue that has a run or a letter under way waits for the next time."""
    if not tx.settings.retention_days:
        return False
    cutoff = tx.now - tx.settings.retention_days * outbox.DAY
    workspace = tx.lock_workspace()
    tx.change(workspace, horizon=max(workspace.horizon, cutoff))  # what is erased must not look new when read again
    discussions, comments, runs = tables.discussions.c, tables.comments.c, tables.runs.c
    quiet = sa.select(discussions.issue_id, discussions.id).where(
        discussions.ts < f"{cutoff:017.6f}",
        ~sa.exists().where(comments.discussion_id == discussions.id, comments.position >= int(cutoff * 10**6)),
        ~sa.exists().where(tables.outbox.c.issue_id == discussions.issue_id),
        ~sa.exists().where(runs.issue_id == discussions.issue_id, runs.state.in_(ACTIVE), runs.created_at < cutoff),
        ~sa.exists().where(
            tables.triggers.c.discussion_id == discussions.id,
            tables.triggers.c.run_id == runs.id,
            sa.func.coalesce(runs.ended_at, tx.now) >= cutoff,
        ),
    )
    found = tx.connection.execute(quiet.limit(DISCUSSIONS_AT_ONCE)).all()
    for issue_id in {issue_id for issue_id, _ in found}:
        tx.lock(issue_id)
        _erase(
            tx,
            issue_id,
            tx.column(
                quiet.with_only_columns(discussions.id)
                .where(discussions.issue_id == issue_id)
                .limit(DISCUSSIONS_AT_ONCE)
            ),
        )
    old = sa.select(runs.id).where(runs.ended_at < cutoff)
    _delete(tx, tables.prompts, tables.prompts.c.id.in_(old))
    _delete(
        tx,
        tables.approvals,
        tables.approvals.c.run_id.in_(old),
        ~sa.exists().where(tables.outbox.c.issue_id == tables.approvals.c.issue_id),
    )
    _delete(
        tx,
        tables.runs,
        runs.ended_at < cutoff,
        ~sa.exists().where(tables.triggers.c.run_id == runs.id),
        ~sa.exists().where(comments.run_id == runs.id),
        ~sa.exists().where(tables.outbox.c.issue_id == runs.issue_id),
    )
    return len(found) == DISCUSSIONS_AT_ONCE


def erase_issue(tx: Tx, issue: Issue) -> None:
    for table in (tables.outbox, tables.prompts, tables.approvals, tables.drafts):
        _delete(tx, table, table.c.issue_id == issue.id)
    _erase(tx, issue.id, sa.select(tables.discussions.c.id).where(tables.discussions.c.issue_id == issue.id))


def _erase(tx: Tx, issue_id: int, discussion_ids: list[int] | sa.Select[int]) -> None:
    for table in (tables.triggers, tables.previews, tables.drafts, tables.comments):
        _delete(tx, table, table.c.discussion_id.in_(discussion_ids))
    _delete(tx, tables.discussions, tables.discussions.c.id.in_(discussion_ids))
    for conversation in tx.all(Conversation, issue_id=issue_id):
        if not isinstance(discussion_ids, list) or conversation.scope in discussion_ids:
            tx.change(conversation, epoch=conversation.epoch + 1)


def _delete(tx: Tx, table: sa.Table, *conditions: sa.ColumnElement[bool]) -> None:
    tx.connection.execute(sa.delete(table).where(*conditions))
