"""Reads what will become, or has become, of a comment's triggers: the content of previews and explanations."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from core import issues
from core.domain import access
from core.domain.records import AgentOrTeam, Issue, Member, Run, Trigger
from core.domain.states import LIVE, Cause, TriggerState
from core.queueing import queue
from core.store import Tx


class Outlook(Enum):
    STARTS = auto()
    JOINS = auto()
    FOLLOWS = auto()
    OFFLINE = auto()


@dataclass(frozen=True)
class TriggerRow:
    trigger: Trigger
    agent: AgentOrTeam
    team: AgentOrTeam | None
    outlook: Outlook
    run: Run | None
    merged: int  # how many other comments its run serves
    watches: AgentOrTeam | None
    is_moot: bool  # a fallback whose agent is unticked
    fallback_seconds: float
    out_of_reach: tuple[AgentOrTeam, ...]  # the team's agents that the reader may not run
    problem: str | None


def read(tx: Tx, reader: Member, triggers: list[Trigger]) -> list[TriggerRow]:
    """One for each agent, then one for the fallback. Of several triggers, the first live one stands for all."""
    shown: dict[int, Trigger] = {}
    for trigger in triggers:
        key = 0 if trigger.watches else trigger.agent_id
        if key not in shown or (shown[key].state not in LIVE and trigger.state in LIVE):
            shown[key] = trigger
    unticked = {each.agent_id for each in shown.values() if not each.watches and each.state == TriggerState.UNTICKED}
    in_order = sorted(shown.values(), key=lambda each: bool(each.watches))
    return [_row(tx, reader, each, is_moot=each.watches in unticked) for each in in_order]


def _row(tx: Tx, reader: Member, trigger: Trigger, is_moot: bool) -> TriggerRow:
    roster, issue = tx.roster, tx.get(Issue, trigger.issue_id)
    agent, team, runtime = roster[trigger.agent_id], roster.get(trigger.team_id), roster.runtime_of(trigger.agent_id)
    run = tx.get(Run, trigger.run_id) if trigger.run_id else None
    place = (issue.id, agent.id, issues.scope(tx, issue, trigger.discussion_id))
    if runtime and not runtime.online:
        outlook = Outlook.OFFLINE
    elif not run and queue.waiting(tx, *place):
        outlook = Outlook.JOINS
    else:
        outlook = Outlook.FOLLOWS if queue.running(tx, *place) else Outlook.STARTS
    seated = [roster[seat.agent_id] for seat in team.seats if seat.agent_id] if team else []
    may_know = trigger.state != TriggerState.BLOCKED
    if not may_know and trigger.cause != Cause.NO_ACCESS and not access.may_run(roster, reader, agent):
        trigger = replace(trigger, cause=None)  # someone who would be refused learns nothing more
    return TriggerRow(
        trigger=trigger,
        agent=agent,
        team=team,
        outlook=outlook,
        run=run,
        merged=len({each.comment_id for each in tx.all(Trigger, run_id=run.id)}) - 1 if run else 0,
        watches=roster.get(trigger.watches),
        is_moot=is_moot,
        fallback_seconds=issues.fallback_seconds(tx, issue),
        out_of_reach=tuple(each for each in seated if may_know and not access.may_run(roster, reader, each)),
        problem=runtime.problem if runtime and trigger.cause == Cause.RUNTIME_PROBLEM else None,
    )
