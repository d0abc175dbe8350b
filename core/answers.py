"""What becomes of a finished run: its answer is stored, queued for posting, and routed."""

import re

from core import fallbacks, handoffs, issues, limits, markdown, mentions, outbox, queue, runs
from core.model import Comment, HandedFile, LetterKind, Run
from core.runtimes.protocol import Answer, Result
from core.states import Cause, CommentState, RunState
from core.store import Tx

NO_REPLY = "NO_REPLY"
PING_AFTER_SECONDS = 120
_DIVIDER = re.compile(r"^[ \t]*=+ ?discussion (\d{1,4}) ?=+[ \t\r]*$", re.IGNORECASE | re.MULTILINE)


def divider(number: int | str) -> str:
    """The line with which an agent starts its answer to one of several discussions."""
    return f"=== discussion {number} ==="


def finish(tx: Tx, run: Run, result: Result) -> None:
    """Of a run that has already ended, only the usage and the steps are kept."""
    run = tx.change(run, usage=result.usage, steps=result.steps)
    if run.state != RunState.RUNNING:
        return
    if result.failure:
        runs.fail(tx, run, None, result.failure)
    elif not result.answer:
        runs.cut_off(tx, run)
    elif len(result.answer.text) > limits.ANSWER_CHARS:
        runs.fail(tx, run, Cause.TOO_MUCH_OUTPUT)
    elif texts := _by_discussion(result.answer.text, run.discussions):
        _complete(tx, run, result.answer, texts)
    elif result.answer.files:
        _complete(tx, run, result.answer, {})
    else:
        runs.fail(tx, run, Cause.NO_OUTPUT)


def _complete(tx: Tx, run: Run, answer: Answer, texts: dict[int, str]) -> None:
    run = runs.end(tx, run, RunState.COMPLETE, has_line=False, skipped=run.skipped + answer.skipped)
    posted = {id: _store(tx, run, id, text) for id, text in texts.items() if text != NO_REPLY}
    newest = next((posted[id] for id in reversed(run.discussions) if id in posted), None)
    for file in answer.files[: limits.FILES_PER_RUN]:
        kept = tx.add(HandedFile(name=file.name, content=file.content))
        where = newest.discussion_id if newest else run.discussions[-1]
        outbox.post(tx, LetterKind.FILE, run.issue_id, where, about=kept.id, member_id=run.requesters[-1])
    for discussion_id in run.discussions:
        fallbacks.heard(tx, run.agent_id, discussion_id)
        if newest and discussion_id not in texts:
            # It follows the answer in that one's lane, because the link can be made only once the answer is posted.
            details = {"from": str(discussion_id)}
            outbox.post(tx, LetterKind.LINK, run.issue_id, newest.discussion_id, about=newest.id, details=details)
        elif discussion_id not in posted:
            _mark_silent(tx, run, discussion_id)
    handoffs.follow(tx, run, posted)


def _store(tx: Tx, run: Run, discussion_id: int, text: str) -> Comment:
    comment = Comment(
        issue_id=run.issue_id,
        discussion_id=discussion_id,
        ts=None,
        position=issues.next_position(tx, discussion_id),
        state=CommentState.ROUTED,
        agent_id=run.agent_id,
        run_id=run.id,
        text=text,
        mentions=mentions.read(markdown.prose(text)),
    )
    comment = tx.add(comment)
    outbox.post(tx, LetterKind.ANSWER, run.issue_id, discussion_id, about=comment.id, member_id=run.requesters[-1])
    return comment


def _mark_silent(tx: Tx, run: Run, discussion_id: int) -> None:
    for trigger in queue.triggers_of(tx, run):
        if trigger.discussion_id == discussion_id and not trigger.named:
            tx.change(trigger, fell_silent=True)


def _by_discussion(text: str, discussions: tuple[int, ...]) -> dict[int, str]:
    """Whatever is not under the divider of a known discussion goes to the newest."""
    first, *rest = _DIVIDER.split(text) if len(discussions) > 1 else [text]
    numbered = dict(enumerate(discussions, 1))
    texts: dict[int, list[str]] = {}
    for number, part in [("0", first), *zip(rest[::2], rest[1::2], strict=True)]:
        if part.strip():
            texts.setdefault(numbered.get(int(number), discussions[-1]), []).append(part.strip("\r\n").rstrip())
    return {
        id: "\n\n".join(part for part in parts if part.strip() != NO_REPLY) or NO_REPLY for id, parts in texts.items()
    }
