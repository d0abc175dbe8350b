"""How triggers enter and leave runs. An agent has one waiting run per merge scope, and new triggers join it."""

import math
from collections.abc import Iterable
from typing import Any

from core import issues, outbox
from core.domain import access
from core.domain.notices import Notice
from core.domain.records import Discussion, Issue, Run, Target, Trigger
from core.domain.states import LIVE, NEXT_RUN_STATES, Cause, RunState, TriggerState
from core.queueing.triggers import move as move_trigger
from core.store import Topic, Tx, queries

LINE_AFTER_SECONDS = 10


def obstacle(tx: Tx, trigger: Trigger) -> Cause | None:
    return access.obstacle(tx.roster, tx.members(trigger.acts_for), Target(trigger.agent_id, trigger.team_id))


def waiting(tx: Tx, issue_id: int, agent_id: int, scope: int) -> Run | None:
    return next(iter(tx.select(Run, queries.WAITING_IN_SCOPE, issue_id=issue_id, agent_id=agent_id, scope=scope)), None)


def running(tx: Tx, issue_id: int, agent_id: int, scope: int) -> Run | None:
    return next(iter(tx.select(Run, queries.RUNNING_IN_SCOPE, issue_id=issue_id, agent_id=agent_id, scope=scope)), None)


def makes_a_new_run(tx: Tx, trigger: Trigger) -> bool:
    scope = issues.scope(tx, tx.get(Issue, trigger.issue_id), trigger.discussion_id)
    return not waiting(tx, trigger.issue_id, trigger.agent_id, scope)


def release(tx: Tx, trigger: Trigger) -> Run:
    scope = issues.scope(tx, tx.get(Issue, trigger.issue_id), trigger.discussion_id)
    run = waiting(tx, trigger.issue_id, trigger.agent_id, scope)
    if run:
        move_trigger(tx, trigger, TriggerState.RELEASED, run_id=run.id)
        run = recount(tx, run)
    else:
        run = tx.add(
            Run(
                issue_id=trigger.issue_id,
                agent_id=trigger.agent_id,
                scope=scope,
                discussions=(trigger.discussion_id,),
                requesters=trigger.acts_for,
                runtime=tx.roster[trigger.agent_id].runtime or "",
                created_at=tx.now,
                due_at=tx.now + LINE_AFTER_SECONDS,
            )
        )
        move_trigger(tx, trigger, TriggerState.RELEASED, run_id=run.id)
        show_if_offline(tx, run)
        tx.topics.add(Topic.RUNS)
    if trigger.team_id:
        discussion = tx.get(Discussion, trigger.discussion_id)
        tx.change(discussion, leaders=discussion.leaders | {trigger.agent_id: trigger.team_id})
    return run


def withdraw(tx: Tx, triggers: Iterable[Trigger], cause: Cause, state: TriggerState = TriggerState.WITHDRAWN) -> None:
    """Takes out those that have not started. A run that is left with none is cancelled."""
    for trigger in triggers:
        run = tx.get(Run, trigger.run_id) if trigger.run_id else None
        if trigger.state in LIVE and (not run or run.state == RunState.WAITING):
            move_trigger(tx, trigger, state, cause=cause)
            if run:
                recount(tx, run)


def triggers_of(tx: Tx, run: Run) -> list[Trigger]:
    return sorted(tx.all(Trigger, run_id=run.id), key=lambda trigger: trigger.position)


def recount(tx: Tx, run: Run) -> Run:
    """Brings a run into step with the triggers that it has."""
    triggers = triggers_of(tx, run)
    if not triggers:
        return move(tx, run, RunState.CANCELLED, has_line=False, ended_at=tx.now, due_at=None)
    newest_first = dict.fromkeys(trigger.discussion_id for trigger in reversed(triggers))
    requesters = dict.fromkeys(member for trigger in triggers for member in trigger.acts_for)
    return tx.change(run, discussions=tuple(reversed(newest_first)), requesters=tuple(requesters))


def move(tx: Tx, run: Run, state: RunState, **changes: Any) -> Run:
    if state not in NEXT_RUN_STATES.get(run.state, ()):
        raise ValueError(f"Run {run.id} is {run.state}, and cannot become {state}")
    moved = tx.change(run, state=state, **changes)
    if run.has_line or moved.has_line:
        outbox.refresh_line(tx, moved)
    return moved


def show_line(tx: Tx, run: Run) -> None:
    outbox.refresh_line(tx, run if run.has_line else tx.change(run, has_line=True))


def show_if_offline(tx: Tx, run: Run) -> None:
    runtime = tx.roster.runtimes.get(run.runtime)
    if runtime and not runtime.online:
        show_line(tx, run)
        if runtime.owner and outbox.take_turn_to_say(tx, math.inf, f"offline:{runtime.id}"):
            agent = tx.roster[run.agent_id].handle
            outbox.to_dm(tx, Notice.RUNTIME_OFFLINE, runtime.owner, runtime=runtime.id, agent=agent)
