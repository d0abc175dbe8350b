"""Everything that Beckon says is first a letter, committed with its cause. `bot.outbound.delivery` sends them."""

import secrets
from typing import Any

from core.domain.notices import Notice
from core.domain.records import Comment, Letter, LetterKind, Run, Told
from core.store import Topic, Tx

DAY = 86_400


def post(tx: Tx, kind: LetterKind, issue_id: int, discussion_id: int | None, **fields: Any) -> None:
    """For everyone: in the discussion or, without one, at the top level."""
    _add(tx, kind, f"post:{issue_id}:{discussion_id}", issue_id=issue_id, discussion_id=discussion_id, **fields)


def show(tx: Tx, kind: LetterKind, member_id: str, issue_id: int, discussion_id: int | None, **fields: Any) -> None:
    """For one person's eyes."""
    lane = f"show:{issue_id}:{member_id}"
    _add(tx, kind, lane, issue_id=issue_id, discussion_id=discussion_id, member_id=member_id, **fields)


def say(
    tx: Tx, notice: Notice, issue_id: int, discussion_id: int | None = None, about: int = 0, **details: str
) -> None:
    post(tx, LetterKind.NOTICE, issue_id, discussion_id, notice=notice, about=about, details=details)


def whisper(tx: Tx, notice: Notice, member_id: str, beside: Comment, /, **details: str) -> None:
    show(tx, LetterKind.WHISPER, member_id, beside.issue_id, thread_of(beside), notice=notice, details=details)


def write_to(tx: Tx, notice: Notice, member_id: str, **details: str) -> None:
    _add(tx, LetterKind.DIRECT, f"dm:{member_id}", issue_id=None, member_id=member_id, notice=notice, details=details)


def thread_of(comment: Comment) -> int | None:
    """Where a private word about the comment goes. In a thread that has no reply yet, it would not be shown."""
    return None if comment.standing and comment.standing.top_level else comment.discussion_id


def react(tx: Tx, comment: Comment) -> None:
    if comment.ts:
        _add(tx, LetterKind.REACTION, f"react:{comment.issue_id}", issue_id=comment.issue_id, about=comment.id)
    else:  # behind the answer that is not posted yet
        post(tx, LetterKind.REACTION, comment.issue_id, comment.discussion_id, about=comment.id)


def refresh_line(tx: Tx, run: Run) -> None:
    """Brings the run's status line up to date. One letter may be on its way, so a second is all it takes."""
    lane = f"line:{run.id}"
    if len(tx.all(Letter, lane=lane)) < 2:
        _add(tx, LetterKind.STATUS, lane, issue_id=run.issue_id, discussion_id=run.discussions[-1], about=run.id)


def not_said_within(tx: Tx, seconds: float, subject: str) -> bool:
    """True at most once in that time for each subject."""
    told = tx.find(Told, id=subject)
    if not told:
        tx.add(Told(id=subject, at=tx.now))
    elif tx.now - told.at >= seconds:
        tx.change(told, at=tx.now)
    else:
        return False
    return True


def may_say_again(tx: Tx, subject: str) -> None:
    tx.remove(Told(id=subject, at=tx.now))


def _add(tx: Tx, kind: LetterKind, lane: str, **fields: Any) -> None:
    tx.add(Letter(key=secrets.token_hex(12), lane=lane, kind=kind, created_at=tx.now, **fields))
    tx.lanes.add(lane)
    tx.topics.add(Topic.OUTBOX)
