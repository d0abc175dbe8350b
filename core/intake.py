"""The way in for messages, whether they arrive live, are caught up on, or are looked up as history."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from core import comments, dispatch, issues, receipts
from core.comments import Message
from core.model import Comment, Discussion, Issue, Member, position_of
from core.receipts import Receipt
from core.store import Tx, queries


@dataclass(frozen=True)
class Batch:
    """Messages of one channel, and the receipts that our own posts among them carry."""

    channel: str
    messages: list[Message] = field(default_factory=list)
    receipts: list[tuple[Receipt, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Unknowns:
    """What pending comments wait for."""

    members: set[str] = field(default_factory=set)
    channels: set[str] = field(default_factory=set)
    threads: set[tuple[str, str]] = field(default_factory=set)


def take(tx: Tx, batch: Batch, *, live: bool, whole_threads: Iterable[str] = ()) -> None:
    """All are stored before any is routed, so that each is routed on its thread as it stood."""
    since = min((position_of(message.ts) / 10**6 for message in batch.messages), default=None) if live else None
    issue = issues.of_channel(tx, batch.channel, since and max(since, tx.now - dispatch.LATE_AFTER_SECONDS))
    for receipt, ts in batch.receipts:
        receipts.confirm(tx, receipt, ts)
    if live and issue.is_closed and batch.messages:  # the app hears it, so it is back
        issue = tx.change(issue, is_known=False)
    touched = {ts: issues.discussion(tx, issue, ts, is_whole=True) for ts in whole_threads}
    for message in sorted(batch.messages, key=lambda message: position_of(message.ts)):
        is_new_root = live and message.ts == message.thread_ts and not message.version
        if message.thread_ts not in touched:
            touched[message.thread_ts] = issues.discussion(tx, issue, message.thread_ts, is_whole=is_new_root)
        comments.store(tx, issue, touched[message.thread_ts], message, live=live)
    for ts in sorted(touched):
        dispatch.pending(tx, issue, touched[ts])


def unknowns(tx: Tx) -> Unknowns:
    """Routes the pending comments that can be, and returns what the others wait for: or else a new channel."""
    wanted = Unknowns()
    waiting = sorted(tx.select(Comment, queries.ALL_PENDING), key=lambda comment: comment.position)
    for comment in {comment.discussion_id: comment for comment in waiting}.values():
        issue, discussion = tx.locked(Issue, comment.issue_id), tx.get(Discussion, comment.discussion_id)
        dispatch.pending(tx, issue, discussion, signal=False)
        wanted.channels.update([] if issue.is_known else [issue.channel])
        wanted.threads.update([] if discussion.is_known else [(issue.channel, discussion.ts)])
    if not waiting:
        wanted.channels.update(issue.channel for issue in tx.all(Issue, is_known=False)[:1])
    wanted.members.update(strangers(tx, (id for comment in waiting for id in dispatch.people_in(comment))))
    return wanted


def strangers(tx: Tx, member_ids: Iterable[str]) -> set[str]:
    return {id for id in set(member_ids) if not tx.find(Member, id=id)}
