"""What becomes of a finished run: its answer is stored, queued for posting, and routed."""

import re
from dataclasses import dataclass

from core import issues, outbox
from core.domain import attachments, limits, markdown, mentions
from core.domain.mentions import Mentions, Name
from core.domain.records import Comment, HandedFile, OutboxKind, Run
from core.domain.states import Cause, CommentState, RunState
from core.queueing import fallbacks, handoffs, queue, runs
from core.runtimes.protocol import File, Result
from core.store import Tx

NO_REPLY = "NO_REPLY"
PING_AFTER_SECONDS = 120
DIVIDER = "=== discussion N ==="  # starts the answer to one of several discussions
_DIVIDER = re.compile(r"^[ \t]*+=++ ?discussion (\d{1,4}) ?=++[ \t\r]*+$", re.IGNORECASE)


@dataclass(frozen=True)
class Section:
    number: int  # of the discussion that it is for, or 0
    text: str
    names: tuple[Name, ...]


def read(result: Result) -> list[Section]:
    """Parsing a long answer is slow, so it is done before the transaction."""
    if not result.answer or len(result.answer.text) > limits.ANSWER_CHARS:
        return []
    return [
        Section(
            int(divider[1]) if divider else 0, text.lstrip("\r\n").rstrip(), mentions.read(markdown.prose(text)).names
        )
        for divider, text in markdown.divide(result.answer.text, _DIVIDER)
        if text.strip()
    ]


def finish(tx: Tx, run: Run, result: Result, sections: list[Section]) -> None:
    """Of a run that has already ended, only the usage and the steps are kept."""
    run = tx.change(run, usage=result.usage, steps=result.steps)
    if run.state != RunState.RUNNING:
        return None
    if result.failure:
        return runs.fail(tx, run, None, result.failure)
    if not result.answer:
        return runs.cut_off(tx, run)
    if len(result.answer.text) > limits.ANSWER_CHARS:
        return runs.fail(tx, run, Cause.TOO_MUCH_OUTPUT)
    files, skipped = attachments.within_limits((file, file.name, len(file.content)) for file in result.answer.files)
    if skipped or result.answer.skipped:
        run = tx.change(run, skipped=run.skipped + result.answer.skipped + skipped)
    return _complete(tx, run, sections, files) if sections or files else runs.fail(tx, run, Cause.NO_OUTPUT)


def _complete(tx: Tx, run: Run, sections: list[Section], files: list[File]) -> None:
    addressed = _by_discussion(sections, run.discussions)
    posted = {id: _store(tx, run, id, said) for id, said in addressed.items() if said}
    # With files but no words, only the status line is left to say what was skipped.
    run = runs.end(tx, run, RunState.COMPLETE, has_line=bool(files and run.skipped and not posted))
    newest = next((posted[id] for id in reversed(run.discussions) if id in posted), None)
    for file in files:
        kept = tx.add(HandedFile(name=file.name, content=file.content))
        where = newest.discussion_id if newest else run.discussions[-1]
        outbox.post(tx, OutboxKind.FILE, run.issue_id, where, about=kept.id, member_id=run.requesters[-1])
    answers = dict(posted)
    for discussion_id in run.discussions:
        fallbacks.cancel_as_answered(tx, run.agent_id, discussion_id)
        if newest and discussion_id not in addressed:
            # It follows the answer in that one's lane, because the link can be made only once the answer is posted.
            details = {"from": str(discussion_id)}
            outbox.post(tx, OutboxKind.LINK, run.issue_id, newest.discussion_id, about=newest.id, details=details)
            answers[discussion_id] = newest
        elif discussion_id not in posted and not files:
            _mark_silent(tx, run, discussion_id)
    handoffs.follow(tx, run, answers)


def _store(tx: Tx, run: Run, discussion_id: int, sections: list[Section]) -> Comment:
    comment = Comment(
        issue_id=run.issue_id,
        discussion_id=discussion_id,
        ts=None,
        position=issues.next_position(tx, discussion_id),
        state=CommentState.ROUTED,
        agent_id=run.agent_id,
        run_id=run.id,
        text="\n\n".join(section.text for section in sections),
        mentions=Mentions(names=tuple(dict.fromkeys(name for section in sections for name in section.names))),
    )
    comment = tx.add(comment)
    outbox.post(tx, OutboxKind.ANSWER, run.issue_id, discussion_id, about=comment.id, member_id=run.requesters[-1])
    return comment


def _mark_silent(tx: Tx, run: Run, discussion_id: int) -> None:
    for trigger in queue.triggers_of(tx, run):
        if trigger.discussion_id == discussion_id and not trigger.named:
            tx.change(trigger, fell_silent=True)


def _by_discussion(sections: list[Section], discussions: tuple[int, ...]) -> dict[int, list[Section]]:
    """Whatever is not under the divider of a known discussion goes to the newest. NO_REPLY leaves an empty list."""
    numbered = dict(enumerate(discussions, 1))
    addressed: dict[int, list[Section]] = {}
    for section in sections:
        said = addressed.setdefault(numbered.get(section.number, discussions[-1]), [])
        if section.text.strip() != NO_REPLY:
            said.append(section)
    return addressed
