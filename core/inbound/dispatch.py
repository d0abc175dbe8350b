"""Acts on a member's comment, once: routes it, and turns the decision into triggers."""

from dataclasses import replace

from core import issues, outbox
from core.domain import access, limits, routing
from core.domain.notices import Notice
from core.domain.records import Comment, Discussion, Draft, Issue, Member, Preview, Run, Trigger
from core.domain.routing import Decision, Pick
from core.domain.states import Cause, CommentKind, CommentState, PreviewMode, Rule, RunState, Source, TriggerState
from core.inbound import thread_commands
from core.queueing import previews
from core.store import Topic, Tx, queries

LATE_AFTER_SECONDS = 600
EVERYONE_ONCE_IN_SECONDS = 600
REFUSED = {Rule.TOO_MANY: Notice.TOO_MANY_AGENTS, Rule.TOO_LONG: Notice.TOO_LONG}


def route_pending(tx: Tx, issue: Issue, discussion: Discussion, *, signal: bool = True) -> None:
    """In the order in which they were written, as far as their people, thread and channel are known."""
    for comment in tx.select(Comment, queries.PENDING, discussion_id=discussion.id):
        if issue.is_known and issue.is_closed:
            tx.change(comment, state=CommentState.CONTEXT)
            continue
        people = [tx.find(Member, id=id) for id in people_in(comment)]
        if not (issue.is_known and discussion.is_known and people[0] and all(people)):
            tx.topics.update([Topic.LOOKUPS] if signal else [])
            return
        _act(tx, issue, tx.get(Discussion, discussion.id), comment, people[0])  # the last one may have changed it


def people_in(comment: Comment) -> list[str]:
    return [comment.member_id or "", *comment.mentions.people[: limits.PEOPLE_LOOKED_UP]]


def route_edit(tx: Tx, issue: Issue, discussion: Discussion, comment: Comment, *, adds_all: bool) -> None:
    """Routes the new text on the thread as it stood. Only agents that are newly named are added."""
    if not comment.standing:
        return
    author = tx.get(Member, comment.member_id)
    if adds_all:
        _notify_everyone(tx, issue, comment, author)
    decision = _decide(tx, comment, author)
    comment = tx.change(comment, rule=decision.rule)
    given = {(each.agent_id, each.watches): each for each in triggers_for(tx, decision, comment, author)}
    dropped, outdated = [], []
    for old in tx.all(Trigger, comment_id=comment.id):
        new = given.get((old.agent_id, old.watches))
        if old.cause == Cause.EDITED or (old.is_offer and not (new and new.is_offer)):
            outdated.append(old)
        elif new and (new.source != Source.OFFER or old.source == Source.OFFER):
            del given[old.agent_id, old.watches]
            if not old.run_id or tx.get(Run, old.run_id).state == RunState.WAITING:
                tx.change(old, team_id=new.team_id, source=new.source, named=new.named)
        elif not (old.watches and decision.fallback):
            given.pop((old.agent_id, old.watches), None)
            dropped.append(old)
    previews.withdraw(tx, dropped + outdated, Cause.EDITED)
    for old in outdated:  # they make room, in case the new text names their agents
        tx.remove(old)
    if decision.rule in REFUSED:
        outbox.to_member(tx, REFUSED[decision.rule], author.id, comment)
    elif added := [each for each in given.values() if each.named]:
        if any(each.source in (Source.MENTION, Source.LEADER) for each in added):
            tx.change(discussion, is_muted=False)
        _hold(tx, issue, discussion, comment, author, added, written_at=comment.version)


def triggers_for(tx: Tx, decision: Decision, comment: Comment, author: Member) -> list[Trigger]:
    """Not yet stored: each is held, offered or blocked."""

    def trigger(pick: Pick, watches: int = 0) -> Trigger:
        cause = access.obstacle(tx.roster, [author], pick.target)
        state = TriggerState.UNTICKED if pick.source == Source.OFFER else TriggerState.HELD
        return Trigger(
            issue_id=comment.issue_id,
            discussion_id=comment.discussion_id,
            comment_id=comment.id,
            position=comment.position,
            agent_id=pick.target.agent_id,
            team_id=pick.target.team_id,
            source=pick.source,
            named=pick.named,
            acts_for=(author.id,),
            watches=watches,
            state=TriggerState.BLOCKED if cause else state,
            cause=cause,
        )

    triggers = [trigger(pick) for pick in decision.picks]
    if decision.fallback and not triggers[0].cause:
        triggers.append(trigger(Pick(decision.fallback, Source.FALLBACK), watches=triggers[0].agent_id))
    return triggers


def ticked(draft: Draft, trigger: Trigger) -> Trigger:
    """The trigger with the toggle that the draft's author has set."""
    tick = draft.wants_fallback if trigger.watches else draft.ticks.get(trigger.agent_id)
    if tick is None or trigger.cause:
        return trigger
    return replace(trigger, state=TriggerState.HELD if tick else TriggerState.UNTICKED)


def _act(tx: Tx, issue: Issue, discussion: Discussion, comment: Comment, author: Member) -> None:
    draft = tx.get(Draft, comment.draft_id) if comment.draft_id else None
    thread = None if comment.ts == discussion.ts else discussion
    standing = issues.thread_state(tx, issue, thread, comment.position, draft.replied_to if draft else None)
    if draft and draft.assignee_id:
        standing = replace(standing, assignee_id=draft.assignee_id)
    decision = _decide(tx, replace(comment, standing=standing), author)
    comment = tx.change(comment, state=CommentState.ROUTED, standing=standing, rule=decision.rule)
    if comment.mentions.typed_all:
        _notify_everyone(tx, issue, comment, author)
    if comment.kind != CommentKind.PLAIN:
        thread_commands.obey(tx, thread, comment, author)
        return
    if discussion.agent_turns or (discussion.is_muted and decision.rule == Rule.NAMED):
        tx.change(discussion, agent_turns=0, is_muted=discussion.is_muted and decision.rule != Rule.NAMED)
    triggers = triggers_for(tx, decision, comment, author)
    if decision.rule in REFUSED:
        outbox.to_member(tx, REFUSED[decision.rule], author.id, comment)
    elif draft and draft.assignee_id:
        _hold(tx, issue, discussion, comment, author, [replace(triggers[0], named=True)], is_assignment=True)
    elif draft:
        _hold(tx, issue, discussion, comment, author, _apply_ticks(tx, draft, triggers))
    elif triggers:
        _hold(tx, issue, discussion, comment, author, triggers)
    elif decision.rule == Rule.APP_MENTION or (issue.dm_with and decision.rule == Rule.NO_ASSIGNEE):
        notice = Notice.PICK_FOR_DM if issue.dm_with else Notice.PICK_AGENT
        outbox.to_member(tx, notice, author.id, comment, comment=str(comment.id))


def _decide(tx: Tx, comment: Comment, author: Member) -> Decision:
    assert comment.standing
    decision = routing.route(comment.kind, comment.mentions, author, comment.standing, tx.roster)
    return Decision(Rule.TOO_LONG) if decision.picks and len(comment.text) > limits.COMMENT_CHARS else decision


def _hold(
    tx: Tx,
    issue: Issue,
    discussion: Discussion,
    comment: Comment,
    author: Member,
    triggers: list[Trigger],
    *,
    is_assignment: bool = False,
    written_at: int = 0,
) -> None:
    is_late = _is_late(tx, written_at or comment.position)
    mode = PreviewMode.CONFIRM if is_late or is_assignment else issues.preview_mode(tx, issue, discussion, author)
    preview = Preview(
        issue_id=issue.id,
        discussion_id=discussion.id,
        in_thread=comment.ts != discussion.ts,
        member_id=author.id,
        mode=mode,
        is_late=is_late,
        is_assignment=is_assignment,
        created_at=tx.now,
    )
    stored = previews.hold(tx, preview, triggers)
    if mode == PreviewMode.OFF:
        previews.release(tx, [each for each in stored if each.state == TriggerState.HELD])


def _is_late(tx: Tx, position: int) -> bool:
    return tx.now - position / 10**6 > LATE_AFTER_SECONDS


def _apply_ticks(tx: Tx, draft: Draft, triggers: list[Trigger]) -> list[Trigger]:
    """Carries out what the author chose before sending. Returns the triggers that they were not shown."""
    chosen, unseen = [], []
    for trigger in triggers:
        newly_blocked = trigger.cause and not trigger.watches and draft.ticks.get(trigger.agent_id)
        if newly_blocked or (trigger.watches or trigger.agent_id) not in draft.ticks:
            unseen.append(trigger)
        else:
            chosen.append(tx.add(ticked(draft, trigger)))
    previews.release(tx, [each for each in chosen if each.state == TriggerState.HELD])
    return unseen


def _notify_everyone(tx: Tx, issue: Issue, comment: Comment, author: Member) -> None:
    if issue.dm_with:
        return None
    if not tx.settings.notify_all or not author.is_full:
        reason = "off" if author.is_full else "guest"
    elif _is_late(tx, comment.position):
        reason = "late"
    elif outbox.take_turn_to_say(tx, EVERYONE_ONCE_IN_SECONDS, f"everyone:{issue.id}"):
        return outbox.to_thread(tx, Notice.EVERYONE, issue.id, about=comment.id, name=author.name)
    else:
        reason = "recent"
    return outbox.to_member(tx, Notice.NOBODY_NOTIFIED, author.id, comment, reason=reason)
