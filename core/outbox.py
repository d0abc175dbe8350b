"""Everything that Beckon says is first a letter, committed with its cause. `bot.outbound.delivery` sends them."""

import secrets
from typing import Any

from core.domain.notices import Notice
from core.domain.records import Comment, OutboxEntry, OutboxKind, Run, Throttle
from core.store import Topic, Tx

DAY = 86_400


def post(tx: Tx, kind: OutboxKind, issue_id: int, discussion_id: int | None, **fields: Any) -> None:
    """For everyone: in the discussion or, without one, at the top level."""
    _add(tx, kind, f"post:{issue_id}:{discussion_id}", issue_id=issue_id, discussion_id=discussion_id, **fields)


def show(tx: Tx, kind: OutboxKind, member_id: str, issue_id: int, discussion_id: int | None, **fields: Any) -> None:
    """For one person's eyes."""
    lane = f"show:{issue_id}:{member_id}"
    _add(tx, kind, lane, issue_id=issue_id, discussion_id=discussion_id, member_id=member_id, **fields)


def to_thread(
    tx: Tx, notice: Notice, issue_id: int, discussion_id: int | None = None, about: int = 0, **details: str
) -> None:
    post(tx, OutboxKind.NOTICE, issue_id, discussion_id, notice=notice, about=about, details=details)


def to_member(tx: Tx, notice: Notice, member_id: str, beside: Comment, /, **details: str) -> None:
    show(tx, OutboxKind.WHISPER, member_id, beside.issue_id, thread_of(beside), notice=notice, details=details)


def to_dm(tx: Tx, notice: Notice, member_id: str, **details: str) -> None:
    _add(tx, OutboxKind.DIRECT, f"dm:{member_id}", issue_id=None, member_id=member_id, notice=notice, details=details)


def post_to_dm(tx: Tx, kind: OutboxKind, member_id: str, **fields: Any) -> None:
    """Queues an entry for a person's direct messages with the app."""
    _add(tx, kind, f"dm:{member_id}", issue_id=None, member_id=member_id, **fields)


def thread_of(comment: Comment) -> int | None:
    """Where a private word about the comment goes. In a thread that has no reply yet, it would not be shown."""
    return None if comment.standing and comment.standing.top_level else comment.discussion_id


def react(tx: Tx, comment: Comment) -> None:
    if comment.ts:
        _add(tx, OutboxKind.REACTION, f"react:{comment.issue_id}", issue_id=comment.issue_id, about=comment.id)
    else:  # behind the answer that is not posted yet
        post(tx, OutboxKind.REACTION, comment.issue_id, comment.discussion_id, about=comment.id)


def refresh_line(tx: Tx, run: Run, discussion_id: int | None = None) -> None:
    """Brings the run's status line up to date. One letter may be on its way, so a second is all it takes."""
    lane, discussion_id = f"line:{run.id}", discussion_id or run.discussions[-1]
    if len(tx.all(OutboxEntry, lane=lane, discussion_id=discussion_id)) < 2:
        _add(tx, OutboxKind.STATUS, lane, issue_id=run.issue_id, discussion_id=discussion_id, about=run.id)


def take_turn_to_say(tx: Tx, seconds: float, subject: str) -> bool:
    """True at most once in that time for each subject."""
    told = tx.find(Throttle, id=subject)
    if not told:
        tx.add(Throttle(id=subject, at=tx.now))
    elif tx.now - told.at >= seconds:
        tx.change(told, at=tx.now)
    else:
        return False
    return True


def reset_throttle(tx: Tx, subject: str) -> None:
    tx.remove(Throttle(id=subject, at=tx.now))


def _add(tx: Tx, kind: OutboxKind, lane: str, **fields: Any) -> None:
    tx.add(OutboxEntry(key=secrets.token_hex(12), lane=lane, kind=kind, created_at=tx.now, **fields))
    tx.lanes.add(lane)
    tx.topics.add(Topic.OUTBOX)
