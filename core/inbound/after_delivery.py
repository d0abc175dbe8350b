"""What follows once a letter has been delivered, or never can be."""

import contextlib
from dataclasses import dataclass

from core import outbox
from core.domain.notices import Notice, Refusal
from core.domain.records import (
    Approval,
    Comment,
    Draft,
    HandedFile,
    Issue,
    OutboxEntry,
    OutboxKind,
    Preview,
    Trigger,
    position_of,
)
from core.inbound import drafts
from core.queueing import pauses, previews, runs
from core.store import Tx


@dataclass(frozen=True)
class Receipt:
    """Travels in a post's metadata, so that its echo, or history, can confirm it when the response is lost."""

    key: str
    part: int = 0
    is_last: bool = True
    shows: str = ""  # of a status line: "status", "words", "failure", or "nothing" once it is removed


def confirm(tx: Tx, receipt: Receipt, ts: str) -> None:
    """Safe to repeat."""
    entry = _pending(tx, receipt.key)
    if not entry or entry.parts_sent != receipt.part:
        return
    if receipt.is_last:
        tx.remove(entry)
    else:
        tx.change(entry, parts_sent=receipt.part + 1, sent_to=None)
    with contextlib.suppress(Refusal):  # its record was erased while it was on its way
        _delivered(tx, entry, receipt, ts)


def _delivered(tx: Tx, entry: OutboxEntry, receipt: Receipt, ts: str) -> None:
    match entry.kind:
        case OutboxKind.PREVIEW:
            previews.start_countdown(tx, tx.get(Preview, entry.about))
        case OutboxKind.ANSWER:
            _answer_posted(tx, tx.get(Comment, entry.about), ts)
        case OutboxKind.DRAFT:
            drafts.route_posted(tx, tx.get(Draft, entry.about), ts)
        case OutboxKind.APPROVAL if not entry.member_id:
            tx.change(tx.get(Approval, entry.about), ts=ts)
        case OutboxKind.STATUS:
            runs.note_line_shown(tx, entry.about, entry.discussion_id, receipt.shows, ts)
        case OutboxKind.PAUSE if receipt.shows == "continue" and entry.discussion_id:
            pauses.note_posted(tx, entry.discussion_id, ts)
        case OutboxKind.FILE:
            tx.remove(HandedFile(id=entry.about, name="", content=b""))


def give_up(tx: Tx, key: str, error: str) -> None:
    """Whoever is waiting for the letter is told. An answer stays in the run log."""
    entry = _pending(tx, key)
    if not entry:
        return None
    tx.remove(entry)
    text = ""
    match entry.kind:
        case OutboxKind.PREVIEW:  # the countdown, or the reminder, goes ahead without it
            return previews.start_countdown(tx, tx.get(Preview, entry.about))
        case OutboxKind.ANSWER:
            text = tx.get(Comment, entry.about).text
        case OutboxKind.DRAFT:
            text = tx.get(Draft, entry.about).text
            tx.remove(tx.get(Draft, entry.about))
        case OutboxKind.FILE:
            text = tx.get(HandedFile, entry.about).name
            tx.remove(tx.get(HandedFile, entry.about))
        case OutboxKind.ERASE:
            pass
        case _:
            return None
    channel = tx.get(Issue, entry.issue_id).channel
    return outbox.to_dm(
        tx, Notice.UNDELIVERED, entry.member_id or "", channel=channel, error=error, what=entry.kind, text=text
    )


def _pending(tx: Tx, key: str) -> OutboxEntry | None:
    entry = tx.find(OutboxEntry, key=key)
    return tx.find(OutboxEntry, key=key) if entry and entry.issue_id and tx.lock(entry.issue_id) else entry


def _answer_posted(tx: Tx, answer: Comment, ts: str) -> None:
    if answer.ts:
        tx.change(answer, more_ts=(*answer.more_ts, ts))
    elif not tx.find(Comment, issue_id=answer.issue_id, ts=ts):  # else its deletion has overtaken this receipt
        tx.change(answer, ts=ts, position=position_of(ts))
        for trigger in tx.all(Trigger, comment_id=answer.id):
            tx.change(trigger, position=position_of(ts))
