"""This is what follows once an entry of the outbox has been delivered. `undelivered` has what follows otherwise."""

import contextlib
from dataclasses import dataclass

from core import outbox
from core.domain.notices import Refusal
from core.domain.records import (
    Approval,
    Comment,
    Draft,
    HandedFile,
    OutboxEntry,
    OutboxKind,
    Preview,
    Trigger,
    position_of,
)
from core.domain.states import CommentState
from core.execution import run_files
from core.inbound import drafts, undelivered
from core.queueing import pauses, previews, runs, thread_status
from core.store import Tx


@dataclass(frozen=True)
class Receipt:
    """A receipt travels in a post's metadata, so that its echo or history can confirm it if the response is lost."""

    key: str
    part: int = 0
    is_last: bool = True
    shows: str = ""  # of a status line: "status", "words", "failure", or "nothing" once it is removed


def confirm(tx: Tx, receipt: Receipt, ts: str) -> None:
    """Notes that Slack has the message, and acts on that. It is safe to repeat."""
    if not (entry := outbox.pending(tx, receipt.key, receipt.part)):
        return
    outbox.note_delivered(tx, entry, is_last_part=receipt.is_last)
    with contextlib.suppress(Refusal):  # its record was erased while it was on its way
        _delivered(tx, entry, receipt, ts)


def _delivered(tx: Tx, entry: OutboxEntry, receipt: Receipt, ts: str) -> None:
    match entry.kind:
        case OutboxKind.PREVIEW:
            previews.start_countdown(tx, tx.get(Preview, entry.about))
        case OutboxKind.ANSWER | OutboxKind.FOLLOW_UP:
            _answer_posted(tx, tx.get(Comment, entry.about), ts)
        case OutboxKind.DRAFT:
            drafts.route_posted(tx, tx.get(Draft, entry.about), ts)
        case OutboxKind.APPROVAL if not entry.member_id:
            tx.change(tx.get(Approval, entry.about), ts=ts)
        case OutboxKind.APPROVAL if entry.member_id:
            approval = tx.get(Approval, entry.about)
            tx.change(approval, direct_ts=approval.direct_ts | {entry.member_id: ts})
        case OutboxKind.STATUS:
            runs.note_line_shown(tx, entry.about, entry.discussion_id, receipt.shows, ts)
        case OutboxKind.PAUSE if receipt.shows == "continue" and entry.discussion_id:
            pauses.note_posted(tx, entry.discussion_id, ts)
        case OutboxKind.THREAD_STATUS:
            thread_status.note_shown(tx, entry)
        case OutboxKind.FILE:
            run_files.note_posted(tx, entry, ts)
            tx.remove(HandedFile(id=entry.about, name="", content=b""))


def give_up(tx: Tx, key: str, error: str, *, kept_failing: bool = False) -> None:
    """Discards the entry, and tells whoever waits for it. Slack has refused it, unless it `kept_failing`."""
    if entry := outbox.pending(tx, key):
        outbox.discard(tx, entry)
        undelivered.report(tx, entry, error, kept_failing=kept_failing)


def _answer_posted(tx: Tx, answer: Comment, ts: str) -> None:
    if answer.ts:
        tx.change(answer, more_ts=(*answer.more_ts, ts))
    elif not tx.find(Comment, issue_id=answer.issue_id, ts=ts):  # else its deletion has overtaken this receipt
        tx.change(answer, ts=ts, position=position_of(ts))
        if answer.state == CommentState.DELETED:  # its request was deleted while it was on its way
            outbox.post(tx, OutboxKind.ERASE, answer.issue_id, answer.discussion_id, about=answer.id)
        for trigger in tx.all(Trigger, comment_id=answer.id):
            tx.change(trigger, position=position_of(ts))
