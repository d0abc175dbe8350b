"""Stores comments, edits and deletions, in whatever order and however often they arrive."""

from dataclasses import dataclass

from core import issues
from core.domain import limits
from core.domain.mentions import Mentions
from core.domain.records import Comment, Discussion, Issue, Position, Trigger, Upload, Workspace, position_of
from core.domain.states import Cause, CommentKind, CommentState
from core.execution import prompts
from core.inbound import dispatch
from core.queueing import previews
from core.store import Topic, Tx


@dataclass(frozen=True, kw_only=True)
class Message:
    """A comment as the chat platform reports it."""

    ts: str
    thread_ts: str
    version: Position = Position(0)  # when it was last changed
    member_id: str | None = None
    agent: str | None = None
    app_name: str | None = None
    is_ours: bool = False  # posted by the app, for an agent or a member
    is_deleted: bool = False
    kind: CommentKind = CommentKind.PLAIN
    text: str = ""
    mentions: Mentions = Mentions()
    uploads: tuple[Upload, ...] = ()


def store(tx: Tx, issue: Issue, discussion: Discussion, message: Message, *, live: bool) -> None:
    """A message that is not `live` was read from history, and triggers only if the app was there to hear it."""
    known = issues.comment_at(tx, discussion, message.ts)
    if message.is_deleted:
        if not known:
            _add(tx, discussion, message, CommentState.DELETED)
        elif known.state != CommentState.DELETED:
            delete(tx, known)
        return
    if known and (known.state == CommentState.DELETED or message.is_ours):
        return
    if known and message.version > known.version:
        known = _edit(tx, issue, discussion, known, message)
    if known and known.state != CommentState.CONTEXT:
        return
    may_trigger = message.member_id and not message.is_ours and (live or _was_heard(tx, issue, message))
    if not known:
        _add(tx, discussion, message, CommentState.PENDING if may_trigger else CommentState.CONTEXT)
    elif may_trigger:
        tx.change(known, state=CommentState.PENDING)


def delete(tx: Tx, comment: Comment) -> None:
    """What stays is a tombstone, so that the original cannot come back as a retry."""
    previews.withdraw(tx, tx.all(Trigger, comment_id=comment.id), Cause.DELETED)
    prompts.erase(tx, comment)
    tx.topics.add(Topic.ERASED)
    tx.change(comment, state=CommentState.DELETED, text="", mentions=Mentions(), uploads=())


def _was_heard(tx: Tx, issue: Issue, message: Message) -> bool:
    written_at = position_of(message.ts) / 10**6
    return written_at >= issue.since and written_at >= tx.get(Workspace, 1).horizon


def _add(tx: Tx, discussion: Discussion, message: Message, state: CommentState) -> Comment:
    agent = tx.roster.by_handle(message.agent) if message.agent else None
    comment = Comment(
        issue_id=discussion.issue_id,
        discussion_id=discussion.id,
        ts=message.ts,
        position=position_of(message.ts),
        version=message.version,
        state=state,
        kind=message.kind,
        member_id=message.member_id,
        agent_id=agent.id if agent else None,
        app_name=message.app_name or message.agent,
        text=message.text,
        mentions=message.mentions,
        uploads=message.uploads,
    )
    return tx.add(comment)


def _edit(tx: Tx, issue: Issue, discussion: Discussion, old: Comment, message: Message) -> Comment:
    new = tx.change(
        old,
        version=message.version,
        kind=message.kind,
        text=message.text,
        mentions=message.mentions,
        uploads=message.uploads,
    )
    if old.is_readable and not new.is_readable:
        prompts.erase(tx, old)
    crossed_limit = (len(new.text) > limits.COMMENT_CHARS) != (len(old.text) > limits.COMMENT_CHARS)
    if crossed_limit or (new.kind, new.mentions) != (old.kind, old.mentions):
        dispatch.route_edit(tx, issue, discussion, new, adds_all=new.mentions.typed_all and not old.mentions.broadcast)
    return new
