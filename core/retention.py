"""Erases discussions that have been quiet for longer than `retention_days`, and those of deleted channels.

A discussion goes whole, with its triggers and previews, and a run goes once no discussion is left that it served.
"""

from dataclasses import replace

import sqlalchemy as sa

from core import outbox
from core.domain.records import Conversation, Issue, OutboxKind, Prompt
from core.domain.states import CommentState, TriggerState
from core.execution import prompts
from core.store import Topic, Tx, tables

AT_ONCE = 200  # discussions, and runs, in one transaction
_discussions, _comments, _triggers = tables.discussions.c, tables.comments.c, tables.triggers.c
_runs, _letters, _drafts, _prompts = tables.runs.c, tables.outbox.c, tables.drafts.c, tables.prompts.c


def cutoff(tx: Tx) -> float:
    """Nothing older is kept for its own sake. 0 if everything is kept."""
    return max(0, tx.now - tx.settings.retention_days * outbox.DAY) if tx.settings.retention_days else 0


def purge(tx: Tx) -> bool:
    """True if there may be more to erase."""
    if not (before := cutoff(tx)):
        return False
    quiet = _quiet_discussions(before)
    found = tx.connection.execute(quiet.order_by(_discussions.issue_id).limit(AT_ONCE)).all()
    for issue_id in sorted({issue_id for _, issue_id in found}):
        tx.lock(issue_id)  # a reply may have come meanwhile, so they are picked again
        ids = [id for id, its_issue in found if its_issue == issue_id]
        _erase_discussions(tx, issue_id, tx.column(quiet.where(_discussions.id.in_(ids))))
    spent = tx.column(_spent_runs(before).limit(AT_ONCE))
    _erase_runs(tx, spent)
    workspace = tx.lock_workspace()
    tx.change(workspace, horizon=max(workspace.horizon, before))  # what is erased must not look new when read again
    return AT_ONCE in (len(found), len(spent))


def erase_issue(tx: Tx, issue: Issue) -> None:
    """Its runs stay in the run log, without a word of what they were about."""
    files = sa.select(_letters.about).where(_letters.issue_id == issue.id, _letters.kind == OutboxKind.FILE)
    _delete(tx, tables.handed_files.c.id, files)
    for table in (tables.outbox, tables.prompts, tables.approvals, tables.drafts):
        _delete(tx, table.c.issue_id, [issue.id])
    _delete_discussions(tx, sa.select(_discussions.id).where(_discussions.issue_id == issue.id))
    tx.connection.execute(sa.update(tables.runs).where(_runs.issue_id == issue.id).values(steps=(), failure=None))
    for conversation in tx.all(Conversation, issue_id=issue.id):
        tx.change(conversation, epoch=conversation.epoch + 1)


def _quiet_discussions(before: float) -> sa.Select[int, int]:
    """Nothing was written or run in them since `before`, and nothing is under way."""
    position = int(before * 10**6)
    is_fresh = (_comments.position >= position) | (_comments.version >= position)
    undecided = (TriggerState.HELD, TriggerState.SCHEDULED)
    return sa.select(_discussions.id, _discussions.issue_id).where(
        _discussions.ts < f"{before:017.6f}",
        ~sa.exists().where(
            _comments.discussion_id == _discussions.id, is_fresh | (_comments.state == CommentState.PENDING)
        ),
        ~sa.exists().where(_triggers.discussion_id == _discussions.id, _triggers.state.in_(undecided)),
        ~sa.exists().where(
            _triggers.discussion_id == _discussions.id,
            _triggers.run_id == _runs.id,
            _runs.ended_at.is_(None) | (_runs.ended_at >= before),
        ),
        ~sa.exists().where(_drafts.discussion_id == _discussions.id, _drafts.comment_id.is_(None)),
        ~sa.exists().where(_letters.discussion_id == _discussions.id),
    )


def _spent_runs(before: float) -> sa.Select[int]:
    return sa.select(_runs.id).where(
        _runs.ended_at < before,
        ~sa.exists().where(_triggers.run_id == _runs.id),
        ~sa.exists().where(_triggers.reports_on == _runs.id),
        ~sa.exists().where(_comments.run_id == _runs.id),
        ~sa.exists().where(_letters.issue_id == _runs.issue_id, _letters.kind == OutboxKind.STATUS),
    )


def _erase_discussions(tx: Tx, issue_id: int, ids: list[int]) -> None:
    """Later prompts may quote them too, as the channel's latest comments."""
    comments = sa.select(_comments.id).where(_comments.discussion_id.in_(ids))
    erased = set(tx.column(comments))
    for id in tx.column(sa.select(_prompts.id).where(_prompts.issue_id == issue_id)):
        [job] = tx.column(sa.select(_prompts.job).where(_prompts.id == id))  # as a record it would stay in memory
        kept = tuple(replace(each, text=prompts.ERASED) if each.comment_id in erased else each for each in job.passages)
        if kept != job.passages:
            _forget(tx, tx.change(tx.get(Prompt, id), job=replace(job, passages=kept)))
    _delete(tx, _drafts.comment_id, comments)
    _delete_discussions(tx, ids)


def _delete_discussions(tx: Tx, ids: list[int] | sa.Select[int]) -> None:
    for table in (tables.triggers, tables.previews, tables.comments):
        _delete(tx, table.c.discussion_id, ids)
    _delete(tx, _discussions.id, ids)
    tx.topics.add(Topic.ERASED)


def _erase_runs(tx: Tx, ids: list[int]) -> None:
    for prompt in tx.all(Prompt, id=tuple(ids)):
        _forget(tx, prompt)
    for column in (_prompts.id, tables.approvals.c.run_id, _runs.id):
        _delete(tx, column, ids)


def _forget(tx: Tx, prompt: Prompt) -> None:
    """The agent that read the prompt starts afresh, unless it has done so since."""
    if conversation := tx.find(Conversation, id=prompt.conversation_id, epoch=prompt.job.epoch):
        tx.change(conversation, epoch=conversation.epoch + 1)


def _delete(tx: Tx, column: sa.Column[int], values: list[int] | sa.Select[int]) -> None:
    tx.connection.execute(sa.delete(column.table).where(column.in_(values)))
