"""Agents calling agents: hand-offs, the report back to a team's leader, and the fuse."""

from dataclasses import replace

from core import issues, outbox
from core.domain import access, limits, routing
from core.domain.notices import Notice, Refusal
from core.domain.records import Comment, Discussion, Member, OutboxKind, Run, Trigger
from core.domain.states import Cause, Source, TriggerState
from core.queueing import gate, queue
from core.store import Tx, queries


def follow(tx: Tx, run: Run, answers: dict[int, Comment]) -> None:
    """Triggers whom the run's answers name. Where that is nobody, delegated work goes back to its leader.

    `answers` has each discussion's answer, which may stand in another discussion.
    """
    served, handed_on, reported = queue.triggers_of(tx, run), set(), set()
    for answer in {each.id: each for each in answers.values()}.values():
        if _hand_off(tx, run, [each for each in served if answers.get(each.discussion_id) is answer], answer):
            handed_on.add(answer.id)
    for trigger in reversed([each for each in served if each.delegated_by]):
        *chain, team_id = trigger.delegated_by
        leader_id = tx.roster[team_id].leader_id
        comment = answers.get(trigger.discussion_id) or tx.get(Comment, trigger.comment_id)
        subject = (leader_id, comment.discussion_id)
        if leader_id and leader_id != run.agent_id and comment.id not in handed_on and subject not in reported:
            reported.add(subject)
            report = replace(
                _next(run, comment, leader_id, Source.REPORT),
                discussion_id=trigger.discussion_id,
                position=issues.next_position(tx, trigger.discussion_id),
                team_id=team_id,
                delegated_by=tuple(chain),
                reports_on=run.id,
            )
            _admit(tx, report)


def resume(tx: Tx, member_id: str, trigger_id: int) -> Trigger:
    """Continue."""
    member, trigger = tx.get(Member, member_id), tx.locked(Trigger, trigger_id)
    agent = tx.roster[trigger.agent_id]
    if member.id not in (*trigger.acts_for, agent.owner):
        raise Refusal(Notice.MAY_NOT_RESUME, agent=agent.handle)
    if trigger.state != TriggerState.PAUSED:
        raise Refusal(Notice.NOTHING_TO_CONTINUE)
    if cause := gate.check(tx, trigger):
        raise Refusal(Notice.WILL_NOT_START, agent=agent.handle, cause=cause)
    tx.change(tx.get(Discussion, trigger.discussion_id), agent_turns=1)
    queue.release(tx, trigger)
    return trigger


def _hand_off(tx: Tx, run: Run, served: list[Trigger], answer: Comment) -> bool:
    picks = [pick for pick in routing.named(answer.mentions, tx.roster) if pick.target.agent_id != run.agent_id]
    if len(picks) > limits.AGENTS_PER_COMMENT:
        agent = tx.roster[run.agent_id].handle
        outbox.to_thread(tx, Notice.HAND_OFF_TOO_WIDE, run.issue_id, answer.discussion_id, agent=agent)
        return False
    chains = [(*each.delegated_by, each.team_id) if each.team_id else each.delegated_by for each in served]
    chain = next(filter(None, reversed(chains)), ())
    leaders = [tx.roster[team_id].leader_id for team_id in chain]
    admitted = []
    for pick in picks:
        agent_id, team_id, delegated_by = pick.target.agent_id, pick.target.team_id, chain
        if agent_id in leaders:  # handed back: the leader goes on leading
            level = leaders.index(agent_id)
            team_id, delegated_by = team_id or chain[level], chain[:level]
        trigger = _next(run, answer, agent_id, pick.source)
        admitted.append(_admit(tx, replace(trigger, team_id=team_id, delegated_by=delegated_by, named=True)))
    return any(admitted)


def _next(run: Run, comment: Comment, agent_id: int, source: Source) -> Trigger:
    return Trigger(
        issue_id=run.issue_id,
        discussion_id=comment.discussion_id,
        comment_id=comment.id,
        position=comment.position,
        agent_id=agent_id,
        source=source,
        acts_for=run.requesters,
        state=TriggerState.PAUSED,
    )


def _admit(tx: Tx, trigger: Trigger) -> bool:
    """Releases the trigger, or holds it behind Continue. False if it is blocked."""
    agent, discussion = tx.roster[trigger.agent_id], tx.get(Discussion, trigger.discussion_id)
    if cause := gate.check(tx, trigger):
        tx.add(replace(trigger, state=TriggerState.BLOCKED, cause=cause))
        called = tx.roster[trigger.team_id or agent.id].handle  # a refusal does not give away a team's leader
        outbox.to_thread(tx, Notice.HAND_OFF_BLOCKED, trigger.issue_id, discussion.id, agent=called, cause=cause)
        return False
    speakers = tx.members(tx.column(queries.SPEAKERS, discussion_id=discussion.id))
    if 0 < tx.settings.max_agent_turns <= discussion.agent_turns:
        cause = Cause.FUSE
    elif not all(access.may_run(tx.roster, speaker, agent) for speaker in speakers):
        cause = Cause.BYSTANDER
    trigger = tx.add(replace(trigger, cause=cause))
    if cause:
        outbox.post(tx, OutboxKind.PAUSE, trigger.issue_id, discussion.id, about=trigger.id)
    else:
        tx.change(discussion, agent_turns=discussion.agent_turns + queue.makes_a_new_run(tx, trigger))
        queue.release(tx, trigger)
    return True
