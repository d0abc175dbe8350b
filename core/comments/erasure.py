"""When a comment goes, this module erases it wherever Beckon holds it, and leaves other people's work alone.

The table `readings` says which run has read which comment, in its prompt or through a tool, and in any channel. The
comment leaves the prompt of each such run. What happens to the run's own words depends on where it works:

- A run in the comment's own thread may have restated it in any form, so its steps, progress and calls go whole.
- A run in another thread loses only what quotes the comment: see `core.domain.quotes`.

Answers and diffs always stay, and a failure loses only its quotes, since the rest is Beckon's own words. A capability
that stores a run's words passes them through `kept`, when it stores them and again on `RunWordsErased`.

A coding agent's computer also holds the comment, as files and in a transcript. An `Erasure` tells its workers at their
next check-in, however much later that is.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

import sqlalchemy as sa

from core.comments import search
from core.config.runtimes import KINDS
from core.domain import quotes
from core.domain.jobs import Passage, Progress
from core.domain.records import Comment, Conversation, Erasure, Excerpt, OutboxEntry, Prompt, Run
from core.domain.states import ACTIVE, RunState
from core.events import CommentErased, RunWordsErased, WordsTakenBack
from core.runs import thread_requests
from core.runtimes.protocol import CheckIn, EraseOrder, Orders
from core.store import Topic, Tx, tables

ERASED = "[This comment was deleted.]"
ERASED_WORDS = "[Erased, because it may have quoted a deleted comment.]"
LATE_RESULT_SECONDS = 300  # a run that was stopped or cut off may still hand in its steps
COMMENTS_COMPARED = 200  # the newest that a run has read; the fingerprints of a long thread would take seconds
REPEATED_SECONDS = 60
Ids = Collection[int] | sa.Select[int]
_readings, _prompts, _comments = tables.readings.c, tables.prompts.c, tables.comments.c
_READ_BY = sa.select(_readings.comment_id).where(_readings.run_id == sa.bindparam("run_id"))
_READ_BY_ANY = sa.select(_readings.comment_id).where(_readings.run_id.in_(sa.bindparam("run_ids"))).distinct()
_READ_OF_PEOPLE = (
    sa.select(_comments.text)
    .where(_comments.id.in_(_READ_BY), _comments.member_id.is_not(None))
    .order_by(_comments.position.desc())
    .limit(COMMENTS_COMPARED)
)
_ERASURES_AFTER = sa.select(tables.erasures).where(
    tables.erasures.c.id > sa.bindparam("after"), tables.erasures.c.runtime == sa.bindparam("runtime")
)
_FRAME = re.compile(r"</?[a-z-]+(?: [^<>\n]*)?>")  # the tags that a prompt puts round a comment


def record_reading(tx: Tx, run_id: int, comment_ids: Iterable[int], quoted_runs: Iterable[int] = ()) -> None:
    """Notes that the run has read these comments, and with them all that the runs which it quotes had read."""
    others = list(set(quoted_runs))
    read = {*comment_ids, *(tx.column(_READ_BY_ANY, run_ids=others) if others else ())}
    if new := read - set(tx.column(_READ_BY, run_id=run_id)):
        tx.connection.execute(sa.insert(tables.readings), [{"run_id": run_id, "comment_id": id} for id in sorted(new)])


def has_read(tx: Tx, run_id: int, comment: Comment) -> bool:
    return comment.id in tx.column(_READ_BY, run_id=run_id)


def kept(run: Run, text: str) -> str:
    """Returns what may be stored of something that the run said or did."""
    return text and ERASED_WORDS if run.read_deleted else without_quotes(run, text)


def may_still_report(tx: Tx, run: Run) -> bool:
    """Whether the run's words are still taken. After that, nothing is kept by which to find a quote in them."""
    was_ended_by_bot = run.state == RunState.STOPPED or (run.state == RunState.FAILED and run.cause is not None)
    is_recent = tx.now < (run.ended_at or 0) + LATE_RESULT_SECONDS
    return run.state == RunState.RUNNING or (was_ended_by_bot and is_recent and not run.steps)


def may_quote(run: Run, *texts: str) -> bool:
    return any(kept(run, text) != text for text in texts)


def must_withdraw(tx: Tx, run: Run, *texts: str) -> bool:
    """Whether something that the run has offered to people must go. It is slower than `may_quote`, and spares more."""
    return may_quote(run, *texts) and may_quote(sparing_shared_words(tx, run), *texts)


def sparing_shared_words(tx: Tx, run: Run) -> Run:
    """Returns a copy for `kept` and `may_quote`, in which words that were also told elsewhere are no quote."""
    if run.read_deleted:
        return run
    return replace(run, erased_quotes=tuple(not_told_elsewhere(tx, run, run.erased_quotes)))


def not_told_elsewhere(tx: Tx, run: Run, fingerprints: Iterable[int]) -> set[int]:
    """Leaves out what the run has also read in people's comments that still stand, since that is no quote."""
    return set(fingerprints) - quotes.fingerprints(tx.column(_READ_OF_PEOPLE, run_id=run.id))


def without_quotes(run: Run, text: str) -> str:
    """Returns Beckon's own words about a run, less what they quote of a deleted comment."""
    return quotes.blank_out(text, run.erased_quotes) if run.erased_quotes else text


def kept_progress(run: Run, progress: Progress) -> Progress | None:
    if run.read_deleted:
        return None
    return replace(
        progress,
        plan=tuple(replace(item, text=kept(run, item.text)) for item in progress.plan),
        step=kept(run, progress.step),
        words=kept(run, progress.words),
        earlier_steps=tuple(kept(run, step) for step in progress.earlier_steps),
    )


def erase_comment(tx: Tx, comment: Comment) -> list[Run]:
    """Erases a comment which agents may no longer read. Give it as it was. Returns the runs that had read it."""
    if comment.run_id:  # an answer is known to the run that wrote it
        record_reading(tx, comment.run_id, [comment.id])
    tx.emit(CommentErased(comment, actor=comment.member_id))
    return erase_comments(tx, [comment.id], comment)


def erase_comments(tx: Tx, comment_ids: Ids, as_it_was: Comment | None = None) -> list[Run]:
    readers, quoted = _erase_from_prompts(tx, comment_ids, as_it_was)
    runs = [tx.get(Run, id) for id in sorted({*readers, *_later_in_same_memory(tx, readers)})]
    own_thread = (as_it_was.discussion_id,) if as_it_was else None
    for run in runs:
        _erase_from_run(tx, run, quoted, whole=run.discussions == own_thread, is_taken_back=bool(as_it_was))
    return runs


def expire_comments(tx: Tx, comment_ids: Ids, most_runs: int) -> bool:
    """Erases for retention, from some of the runs that have read the comments. Returns whether those were the last.

    Nothing in them is a mistake to take back, so a run under way is left to finish.
    """
    reader_ids = tx.column(sa.select(_readings.run_id).where(_readings.comment_id.in_(comment_ids)).distinct())
    readers, quoted = _erase_from_prompts(tx, comment_ids, None, _readings.run_id.in_(reader_ids[:most_runs]))
    for run in readers.values():
        if run.state not in ACTIVE:
            _erase_from_run(tx, run, quoted, whole=False)
    return len(reader_ids) <= most_runs


def erase_files(tx: Tx, comment: Comment, file_ids: Collection[str]) -> None:
    """Erases files that were removed from a comment which stays."""
    texts = search.erase_files(tx, [comment.id], file_ids)
    reader_ids = tx.column(sa.select(_readings.run_id).where(_readings.comment_id == comment.id))
    for prompt in tx.all(Prompt, id=tuple(reader_ids)):
        if given := [file.id for file in prompt.job.attachments if file.id in file_ids]:
            forget(tx, prompt, given)
    if quoted := quotes.fingerprints(texts):  # a search may have shown them to a run
        for run in tx.all(Run, id=tuple(reader_ids)):
            _erase_from_run(tx, tx.locked(Run, run.id), quoted, whole=False, is_taken_back=True)
    tx.topics.add(Topic.ERASED)


def erase_from_result(tx: Tx, run_id: int) -> None:
    """Erases from what a run has just handed in. It reports nothing after that, so the fingerprints go too."""
    if (run := tx.get(Run, run_id)).read_deleted or run.erased_quotes:
        tx.change(_erase_words(tx, run), erased_quotes=())


def forget(tx: Tx, prompt: Prompt, file_ids: Collection[str] = ()) -> None:
    """Makes the agent that read the prompt start afresh, and has its workers erase these files and its transcript."""
    conversation, run = tx.find(Conversation, id=prompt.conversation_id), tx.find(Run, id=prompt.id)
    if not conversation:
        return
    is_remembered = conversation.epoch == prompt.job.epoch
    if is_remembered:
        conversation = tx.change(conversation, epoch=conversation.epoch + 1)
    if not run or not _keeps_memory(tx, run):
        return
    earlier = tx.find(Erasure, runtime=run.runtime, conversation=conversation.name)
    files = tuple(dict.fromkeys((*(earlier.files if earlier else ()), *file_ids)))
    if earlier and (earlier.epoch, earlier.files) == (conversation.epoch, files):
        return
    if earlier:  # workers notice a new id
        tx.remove(earlier)
    tx.add(
        Erasure(runtime=run.runtime, conversation=conversation.name, epoch=conversation.epoch, files=files, at=tx.now)
    )
    tx.topics.add(Topic.RUNS)


def add_orders(tx: Tx, report: CheckIn, orders: Orders) -> Orders:
    """Adds what the worker has yet to erase. New erasures are repeated for a while, as ids may commit out of order."""
    if report.erased_until is None:
        return orders
    erasures = tx.select(Erasure, _ERASURES_AFTER, runtime=report.runtime, after=report.erased_until)
    settled = (erasure.id for erasure in erasures if erasure.at < tx.now - REPEATED_SECONDS)
    return replace(
        orders,
        erase=tuple(EraseOrder(erasure.conversation, erasure.epoch, erasure.files) for erasure in erasures),
        erased_until=max(settled, default=report.erased_until),
    )


def _erase_from_run(tx: Tx, run: Run, quoted: set[int], *, whole: bool, is_taken_back: bool = False) -> None:
    """A run that may yet report more keeps the fingerprints until it has."""
    may_report = may_still_report(tx, run)
    if prompt := tx.find(Prompt, id=run.id):  # what the run was also told elsewhere is no quote
        shared = tx.all(Excerpt, id=tuple(filter(None, prompt.excerpts))[-COMMENTS_COMPARED:]) if may_report else []
        passages = (*prompt.job.passages, *(excerpt.passage for excerpt in shared))
        quoted = quoted - quotes.fingerprints(passage.text for passage in passages if not passage.is_own)
    fingerprints = tuple(sorted({*run.erased_quotes, *quoted}))
    if whole or fingerprints:
        run = _erase_words(tx, tx.change(run, read_deleted=run.read_deleted or whole, erased_quotes=fingerprints))
    if not may_report:
        tx.change(run, erased_quotes=())
    if is_taken_back and quoted:
        tx.emit(WordsTakenBack(run, frozenset(quoted)))


def _erase_words(tx: Tx, before: Run) -> Run:
    run = tx.change(
        before,
        steps=() if before.read_deleted else tuple(kept(before, step) for step in before.steps),
        progress=before.progress and kept_progress(before, before.progress),
        skipped=() if before.read_deleted else tuple(kept(before, file) for file in before.skipped),
        failure=before.failure and without_quotes(before, before.failure),
    )
    if run.has_line and replace(run, steps=before.steps) != before:
        thread_requests.refresh_lines(tx, run)
    tx.emit(RunWordsErased(run))
    for entry in tx.all(OutboxEntry, run_id=run.id):
        if may_quote(run, text := entry.details.get("text", "")):
            tx.change(entry, details=entry.details | {"text": "" if run.read_deleted else kept(run, text)})
    tx.topics.add(Topic.ERASED)
    return run


def _erase_from_prompts(
    tx: Tx, comment_ids: Ids, as_it_was: Comment | None, *only: sa.ColumnElement[bool]
) -> tuple[dict[int, Run], set[int]]:
    """Returns the runs that had read the comments, by id and with their issues locked, and the fingerprints.

    Those cover each wording that a run has read, which an edit may since have replaced.
    """
    of_comments = sa.and_(_readings.comment_id.in_(comment_ids), *only)
    read: defaultdict[int, set[int]] = defaultdict(set)
    for run_id, comment_id in tx.connection.execute(sa.select(tables.readings).where(of_comments)).all():
        read[run_id].add(comment_id)
    readers = {id: tx.locked(Run, id) for id in sorted(read) if tx.find(Run, id=id)}
    were_read = sa.select(_readings.comment_id).where(of_comments)
    comments = tx.select(Comment, sa.select(tables.comments).where(tables.comments.c.id.in_(were_read)))
    wordings = {text for comment in (*comments, *filter(None, [as_it_was])) for text in _texts_of(comment)}
    for run_id in readers:
        if prompt := tx.find(Prompt, id=run_id):
            wordings |= {passage.text for passage in prompt.job.passages if passage.comment_id in read[run_id]}
            _erase_from_prompt(tx, prompt, read[run_id], readers)
    excerpts = sa.delete(tables.excerpts).where(tables.excerpts.c.comment_id.in_(comment_ids))
    wordings |= {passage.text for passage in tx.connection.scalars(excerpts.returning(tables.excerpts.c.passage))}
    of_files = search.erase_files(tx, comment_ids)
    wordings.update(of_files if as_it_was else ())
    tx.connection.execute(sa.delete(tables.readings).where(of_comments))
    tx.topics.add(Topic.ERASED)
    return readers, quotes.fingerprints(_FRAME.sub(" ", text) for text in wordings if readers)


def _texts_of(comment: Comment) -> list[str]:
    of_files = (text for upload in comment.uploads for text in (upload.attachment.name, upload.text))
    return [comment.text, comment.link_previews, *of_files]


def _erase_from_prompt(tx: Tx, prompt: Prompt, comment_ids: set[int], run_ids: Collection[int]) -> None:
    def remaining(passage: Passage) -> Passage:
        if passage.comment_id in comment_ids:
            return replace(passage, text=ERASED)
        return replace(passage, text=ERASED_WORDS) if passage.run_id in run_ids else passage

    job = prompt.job
    files = tuple(file for file in job.attachments if file.comment_id not in comment_ids)
    if (erased := replace(job, passages=tuple(map(remaining, job.passages)), attachments=files)) != job:
        tx.change(prompt, job=erased)
    forget(tx, prompt, [file.id for file in job.attachments if file not in files])


def _keeps_memory(tx: Tx, run: Run) -> bool:
    """Whether the run's agent may remember its prompt, as a coding agent does."""
    runtime = tx.roster.runtimes.get(run.runtime)
    return not runtime or KINDS[runtime.kind].has_effects


def _later_in_same_memory(tx: Tx, readers: dict[int, Run]) -> list[int]:
    """Returns the later runs of agents that remember what an earlier run has read."""
    first: dict[int, int] = {}
    for run in readers.values():
        if _keeps_memory(tx, run) and (prompt := tx.find(Prompt, id=run.id)):
            first.setdefault(prompt.conversation_id, run.id)
    return [
        id
        for conversation_id, run_id in first.items()
        for id in tx.column(
            sa.select(_prompts.id).where(
                _prompts.issue_id == readers[run_id].issue_id,
                _prompts.conversation_id == conversation_id,
                _prompts.id > run_id,
            )
        )
    ]
