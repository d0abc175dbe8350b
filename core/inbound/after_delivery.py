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
    Letter,
    LetterKind,
    Preview,
    Run,
    Trigger,
    position_of,
)
from core.inbound import drafts
from core.queueing import fallbacks, previews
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
    letter = _pending(tx, receipt.key)
    if not letter or letter.parts_sent != receipt.part:
        return
    if receipt.is_last:
        tx.remove(letter)
    else:
        tx.change(letter, parts_sent=receipt.part + 1, sent_to=None)
    with contextlib.suppress(Refusal):  # its record was erased while it was on its way
        _delivered(tx, letter, receipt, ts)


def _delivered(tx: Tx, letter: Letter, receipt: Receipt, ts: str) -> None:
    match letter.kind:
        case LetterKind.PREVIEW:
            previews.shown(tx, tx.get(Preview, letter.about))
        case LetterKind.ANSWER:
            _answer_posted(tx, tx.get(Comment, letter.about), ts)
        case LetterKind.DRAFT:
            drafts.posted(tx, tx.get(Draft, letter.about), ts)
        case LetterKind.APPROVAL if not letter.member_id:
            tx.change(tx.get(Approval, letter.about), ts=ts)
        case LetterKind.STATUS:
            _line_shown(tx, letter, receipt, ts)
        case LetterKind.FILE:
            tx.remove(HandedFile(id=letter.about, name="", content=b""))


def give_up(tx: Tx, key: str, error: str) -> None:
    """Whoever is waiting for the letter is told. An answer stays in the run log."""
    letter = _pending(tx, key)
    if not letter:
        return None
    tx.remove(letter)
    text = ""
    match letter.kind:
        case LetterKind.PREVIEW:  # the countdown, or the reminder, goes ahead without it
            return previews.shown(tx, tx.get(Preview, letter.about))
        case LetterKind.ANSWER:
            text = tx.get(Comment, letter.about).text
        case LetterKind.DRAFT:
            text = tx.get(Draft, letter.about).text
            tx.remove(tx.get(Draft, letter.about))
        case LetterKind.FILE:
            text = tx.get(HandedFile, letter.about).name
            tx.remove(tx.get(HandedFile, letter.about))
        case LetterKind.ERASE:
            pass
        case _:
            return None
    channel = tx.get(Issue, letter.issue_id).channel
    return outbox.write_to(
        tx, Notice.UNDELIVERED, letter.member_id or "", channel=channel, error=error, what=letter.kind, text=text
    )


def _pending(tx: Tx, key: str) -> Letter | None:
    letter = tx.find(Letter, key=key)
    return tx.find(Letter, key=key) if letter and letter.issue_id and tx.lock(letter.issue_id) else letter


def _answer_posted(tx: Tx, answer: Comment, ts: str) -> None:
    if answer.ts:
        tx.change(answer, more_ts=(*answer.more_ts, ts))
    elif not tx.find(Comment, issue_id=answer.issue_id, ts=ts):  # else its deletion has overtaken this receipt
        tx.change(answer, ts=ts, position=position_of(ts))
        for trigger in tx.all(Trigger, comment_id=answer.id):
            tx.change(trigger, position=position_of(ts))


def _line_shown(tx: Tx, letter: Letter, receipt: Receipt, ts: str) -> None:
    run = tx.get(Run, letter.about)
    if receipt.shows == "nothing":
        if tx.change(run, line_ts=None).has_line:
            outbox.refresh_line(tx, run)
        return
    tx.change(run, line_ts=ts, line_pinged=receipt.shows == "failure")
    if receipt.shows == "words":
        fallbacks.heard(tx, run.agent_id, run.discussions[-1])
