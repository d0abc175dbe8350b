"""How a run ends without an answer, and how it is tried again."""

from typing import Any

from core import outbox
from core.domain.notices import Notice, Refusal
from core.domain.records import Comment, Member, Run, Trigger
from core.domain.states import ACTIVE, ApprovalState, Cause, RunState
from core.queueing import approvals, fallbacks, gate, handoffs, queue
from core.store import Topic, Tx

REFRESH_SECONDS = 60


def end(tx: Tx, run: Run, state: RunState, **changes: Any) -> Run:
    """However a run ends, its follow-up is then free to start."""
    run = queue.move(tx, run, state, ended_at=tx.now, due_at=None, progress=None, **changes)
    approvals.close_all(tx, run, ApprovalState.VOID)
    if follow_up := queue.waiting(tx, run.issue_id, run.agent_id, run.scope):
        queue.show_if_offline(tx, tx.change(follow_up, due_at=tx.now + queue.LINE_AFTER_SECONDS))
        tx.topics.add(Topic.RUNS)
    return run


def fail(tx: Tx, run: Run, cause: Cause | None, failure: str | None = None) -> None:
    run = end(tx, run, RunState.FAILED, cause=cause, failure=failure, has_line=True)
    _tell_other_discussions(tx, run)
    handoffs.follow(tx, run, {})


def cut_off(tx: Tx, run: Run) -> None:
    """A model has no side effects, so its run alone is tried once more without anyone asking."""
    runtime = tx.roster.runtimes.get(run.runtime)
    if not runtime or runtime.kind != "model" or run.is_second_try:
        return fail(tx, run, Cause.CUT_OFF)
    successor = _hand_over(tx, end(tx, run, RunState.FAILED, cause=Cause.CUT_OFF), queue.triggers_of(tx, run))
    tx.change(successor, is_second_try=True)
    return None


def may_stop(tx: Tx, member: Member, run: Run) -> bool:
    return member.is_admin or may_retry(tx, member, run)


def may_retry(tx: Tx, member: Member, run: Run) -> bool:
    return member.id in (*run.requesters, tx.roster[run.agent_id].owner)


def stop(tx: Tx, member_id: str, run_id: int, discussion_id: int | None = None) -> Run:
    """A requester stops only their own share: what others asked for goes back into the queue.

    So does what was asked in other discussions than the given one, if the run has not started.
    """
    member, run = tx.get(Member, member_id), tx.locked(Run, run_id)
    while run.retried_as:  # a button in a preview still names the first try
        run = tx.get(Run, run.retried_as)
    agent = tx.roster[run.agent_id]
    if not may_stop(tx, member, run):
        raise Refusal(Notice.MAY_NOT_STOP, agent=agent.handle)
    if run.state not in ACTIVE:
        return run
    stops_all = member.is_admin or member.id == agent.owner
    stops_everywhere = not discussion_id or run.state == RunState.RUNNING
    others = [
        each
        for each in queue.triggers_of(tx, run)
        if not ((stops_all or member.id in each.acts_for) and (stops_everywhere or each.discussion_id == discussion_id))
    ]
    return halt(tx, run, Cause.STOPPED, stopped_by=member.id, requeue=others)


def halt(tx: Tx, run: Run, cause: Cause, stopped_by: str | None = None, requeue: list[Trigger] | None = None) -> Run:
    run = end(tx, run, RunState.STOPPED, cause=cause, stopped_by=stopped_by, has_line=True)
    for trigger in requeue or ():
        queue.release(tx, trigger)
    stopped = queue.triggers_of(tx, run)
    fallbacks.cancel_for(tx, stopped, cause)
    _tell_other_discussions(tx, queue.recount(tx, run) if requeue and stopped else run)
    tx.topics.add(Topic.RUNS)
    return run


def halt_all(tx: Tx, cause: Cause, **which: int) -> None:
    for run_id in [run.id for run in tx.all(Run, state=ACTIVE, **which)]:
        if (run := tx.locked(Run, run_id)).state in ACTIVE:
            halt(tx, run, cause)


def can_be_retried(run: Run) -> bool:
    return run.state in (RunState.FAILED, RunState.STOPPED) and not run.retried_as


def retry(tx: Tx, member_id: str, run_id: int) -> Run:
    member, run = tx.get(Member, member_id), tx.locked(Run, run_id)
    agent = tx.roster[run.agent_id]
    if not may_retry(tx, member, run):
        raise Refusal(Notice.MAY_NOT_RESUME, agent=agent.handle)
    triggers = [each for each in queue.triggers_of(tx, run) if tx.get(Comment, each.comment_id).is_readable]
    if not can_be_retried(run) or not triggers:
        raise Refusal(Notice.NOTHING_TO_RETRY)
    own = [trigger for trigger in triggers if member.id in (*trigger.acts_for, agent.owner)]
    if not own:
        raise Refusal(Notice.MAY_NOT_RESUME, agent=agent.handle)
    if all(causes := [gate.check(tx, trigger) for trigger in own]):
        raise Refusal(Notice.WILL_NOT_START, agent=agent.handle, cause=str(causes[0]))
    return _hand_over(tx, run, triggers)


def on_deadline(tx: Tx, run: Run) -> None:
    """A run that takes a while gets a status line, and one that never starts fails in the end."""
    gives_up_at = run.created_at + tx.settings.queue_days * outbox.DAY
    if run.state == RunState.RUNNING:
        queue.show_line(tx, tx.change(run, due_at=tx.now + REFRESH_SECONDS))
    elif tx.now >= gives_up_at:
        fail(tx, run, Cause.WAITED_TOO_LONG)
    else:
        tx.change(run, due_at=gives_up_at)
        if not run.has_line and not queue.running(tx, run.issue_id, run.agent_id, run.scope):
            queue.show_line(tx, run)


def _tell_other_discussions(tx: Tx, run: Run) -> None:
    """The status line stands in the newest alone."""
    agent = tx.roster[run.agent_id].handle
    for discussion_id in run.discussions[:-1]:
        outbox.to_thread(
            tx, Notice.ENDED_ELSEWHERE, run.issue_id, discussion_id, about=run.discussions[-1], agent=agent
        )


def _hand_over(tx: Tx, run: Run, triggers: list[Trigger]) -> Run:
    """Access is checked again, trigger by trigger, when the successor starts."""
    successor = [queue.release(tx, trigger) for trigger in triggers][-1]
    tx.change(run, retried_as=successor.id, has_line=False)
    if run.has_line:
        outbox.refresh_line(tx, run)
    return successor
