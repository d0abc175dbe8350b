"""A follow-up starts an agent once, at a later time, in one thread. It is announced there, with Cancel.

A person sets one with `!later`. When its time comes it is posted for them, as a schedule is. An agent sets one with the
tool `later`. Its note to itself then becomes its own comment, with a trigger that acts for the people who had asked.
"""

import html
import re
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from pydantic import Field

from core import outbox
from core.automations import rules, schedules, typed_times, unattended
from core.automations.records import Automation, AutomationKind, AutomationState, Request
from core.automations.unattended import News, Reason
from core.comments import erasure, issues
from core.domain import quotes
from core.domain.notices import Refusal, bad_field
from core.domain.records import Comment, Discussion, Member, OutboxEntry, OutboxKind, Run, Target, Trigger
from core.domain.states import CommentKind, CommentState, Source, TriggerState
from core.domain.timetables import Timetable
from core.runs import fuse, queue
from core.store import Tx
from core.tools.built_in import Arguments, Use

_COMMAND = re.compile(r".*?!later[*_:]*", re.IGNORECASE | re.DOTALL)
PER_RUN = 3


class Later(Arguments):
    """Starts you again in this thread at a later time, with a note from yourself. Call it once, then answer."""

    server, name, is_read_only = "later", "later", False
    when: str = Field(description='Like "30m", "1h", "tomorrow 9:00" or "monday 8:30", in the requester\'s time zone.')
    text: str = Field(description="What you are to do then.")

    def use(self, tx: Tx, use: Use) -> str:
        return _set_by_run(tx, use.run, self.when, self.text)


def set_by_comment(tx: Tx, comment: Comment, author: Member) -> None:
    """Obeys `!later WHEN TEXT`. Its author is told if that cannot be done."""
    try:
        _set(tx, _from_comment(tx, comment, author))
    except Refusal as refusal:
        outbox.to_member(tx, refusal.notice, author.id, comment, **refusal.details, text=comment.text)


def revise(tx: Tx, comment: Comment) -> None:
    """Follows an edit of a comment that is, or was, a `!later`. A follow-up whose time has come is not repeated."""
    earlier = _of_issue(tx, comment.issue_id, comment_id=comment.id)
    if any(follow_up.state == AutomationState.DONE for follow_up in earlier):
        return
    author = tx.get(Member, comment.member_id)
    _cancel(tx, earlier, author)
    if comment.kind == CommentKind.LATER and comment.thread_state:
        set_by_comment(tx, comment, author)


def fire(tx: Tx, follow_up: Automation) -> None:
    """Starts the agent, or says why not. Either way the follow-up ends."""
    assert follow_up.due_at
    agents = [target.agent_id for target in follow_up.targets]
    if refused := rules.obstacle(tx, follow_up):
        unattended.announce(tx, follow_up, News.SKIPPED, reason=refused[1], agent=rules.handle_of(tx, refused[0]))
    elif follow_up.run_id:
        _wake_agent(tx, follow_up)
    elif [target.agent_id for target in rules.routed(tx, follow_up)] == agents:
        schedules.post(tx, follow_up, follow_up.due_at)
    else:
        unattended.announce(tx, follow_up, News.SKIPPED, reason=Reason.OTHER_AGENTS)
    rules.end(tx, follow_up, AutomationState.DONE)


def may_cancel(tx: Tx, member: Member, follow_up: Automation) -> bool:
    """The people who asked for it, the agent's owner and admins may cancel a follow-up."""
    owners = [tx.roster[target.agent_id].owner for target in follow_up.targets]
    return member.is_admin or member.id in (*follow_up.acts_for, *owners)


def cancel_in(tx: Tx, thread: Discussion, member: Member) -> bool:
    """Cancels the thread's follow-ups that the member may cancel, and returns whether there were any."""
    waiting = _of_issue(tx, thread.issue_id, discussion_id=thread.id, state=AutomationState.ACTIVE)
    return _cancel(tx, [follow_up for follow_up in waiting if may_cancel(tx, member, follow_up)], member)


def erase(tx: Tx, comment: Comment) -> None:
    """Cancels the follow-up that the comment set, and those in its thread that an agent set after reading it."""
    for follow_up in _of_issue(tx, comment.issue_id, discussion_id=comment.discussion_id):
        if follow_up.comment_id == comment.id or (follow_up.run_id and erasure.has_read(tx, follow_up.run_id, comment)):
            _cancel(tx, [follow_up])


def erase_quoting(tx: Tx, run: Run) -> None:
    """Erases the run's own follow-ups and proposals that may quote a deleted comment.

    A follow-up in another thread than the comment is other people's work, so it loses only the quote.
    """
    for made in tx.all(Automation, issue_id=run.issue_id, run_id=run.id):
        if not erasure.must_withdraw(tx, run, made.request.text, *made.watching.words):
            continue
        if made.state == AutomationState.PROPOSED:
            tx.remove(made)
        elif run.read_deleted:
            _cancel(tx, [made])
        else:
            request = _own_note(erasure.kept(erasure.sparing_shared_words(tx, run), made.request.text))
            rules.redraw_announcement(tx, tx.change(made, request=request))


def note_announced(tx: Tx, entry: OutboxEntry, ts: str) -> None:
    """Remembers the message with Cancel. The follow-up may have ended, or lost a quote, while that was on its way."""
    follow_up = tx.change(tx.get(Automation, entry.about), announcement_ts=ts)
    if follow_up.state != AutomationState.ACTIVE or quotes.BLANK in follow_up.request.text:
        rules.redraw_announcement(tx, follow_up)


def _set_by_run(tx: Tx, run: Run, when: str, text: str) -> str:
    """Sets an agent's own follow-up in its newest thread. The result, or a ValueError, is for the agent."""
    tx.lock(run.issue_id)
    served = queue.triggers_of(tx, run)
    if not served:
        raise ValueError("This run has no request left to follow up")
    last = served[-1]
    here = [trigger for trigger in served if trigger.discussion_id == last.discussion_id]
    acts_for = tuple(dict.fromkeys(member for trigger in here for member in trigger.acts_for))
    zone = rules.zone_of(tx.members(acts_for)[0])
    due_at, rest = typed_times.single(when, zone, tx.now)
    if rest:
        raise ValueError(f"`when` must hold only the time. {typed_times.SINGLE_EXAMPLES}")
    if len(_of_issue(tx, run.issue_id, run_id=run.id)) >= PER_RUN:
        raise ValueError(f"One run may set {PER_RUN} follow-ups")
    follow_up = Automation(
        issue_id=run.issue_id,
        kind=AutomationKind.FOLLOW_UP,
        owner=acts_for[0],
        targets=(Target(run.agent_id, next((trigger.team_id for trigger in reversed(here) if trigger.team_id), None)),),
        created_at=tx.now,
        due_at=due_at,
        request=_own_note(text.strip()),
        times=Timetable(zone=zone),
        is_company_work=all(trigger.is_company_work for trigger in here),
        discussion_id=last.discussion_id,
        run_id=run.id,
        acts_for=acts_for,
        delegated_by=next((trigger.delegated_by for trigger in reversed(here) if trigger.delegated_by), ()),
    )
    try:
        rules.check_request(follow_up.request.text)
        _set(tx, follow_up)
    except Refusal as refusal:
        raise ValueError(refusal.details["reason"]) from None
    moment = datetime.fromtimestamp(due_at, ZoneInfo(zone))
    return (
        f"You will be started again in this thread on {moment:%A %Y-%m-%d at %H:%M} ({zone}), unless someone cancels."
    )


def _own_note(text: str) -> Request:
    return Request(text, html.escape(text, quote=False))


def _from_comment(tx: Tx, comment: Comment, author: Member) -> Automation:
    assert comment.thread_state
    if comment.is_by_tool:  # such a message always needs Start, and a follow-up has none
        raise bad_field("", "A message that was sent through another tool cannot set a follow-up. Type it in Slack")
    zone, written_at = rules.zone_of(author), max(comment.position, comment.version) / 10**6
    try:
        due_at, text = typed_times.single(_COMMAND.sub("", comment.text, count=1), zone, written_at)
    except ValueError as fault:
        raise bad_field("when", str(fault)) from None
    rules.check_request(text)
    follow_up = Automation(
        issue_id=comment.issue_id,
        kind=AutomationKind.FOLLOW_UP,
        owner=author.id,
        created_at=tx.now,
        due_at=due_at,
        request=Request(text, rules.markup_of(text), comment.mentions),
        times=Timetable(zone=zone),
        discussion_id=comment.discussion_id,
        comment_id=comment.id,
        acts_for=(author.id,),
    )
    follow_up = replace(follow_up, targets=rules.routed_in(tx, follow_up, comment.thread_state))
    rules.check_handles(tx, follow_up)
    rules.check_startable(tx, follow_up)
    return follow_up


def _set(tx: Tx, follow_up: Automation) -> None:
    assert follow_up.due_at
    rules.check_room(tx, follow_up)
    by = None if follow_up.run_id else tx.get(Member, follow_up.owner)
    unattended.announce(tx, tx.add(follow_up), News.MADE, by, at=str(follow_up.due_at))


def _wake_agent(tx: Tx, follow_up: Automation) -> None:
    """The agent's note to itself becomes its comment. That is not routed, so it starts nobody whom it names."""
    assert follow_up.discussion_id
    [target] = follow_up.targets
    comment = tx.add(
        Comment(
            issue_id=follow_up.issue_id,
            discussion_id=follow_up.discussion_id,
            ts=None,
            position=issues.next_position(tx, follow_up.discussion_id),
            state=CommentState.ROUTED,
            agent_id=target.agent_id,
            text=follow_up.request.text,
        )
    )
    where = comment.issue_id, comment.discussion_id
    details = {"at": str(follow_up.due_at), "zone": follow_up.times.zone}
    outbox.post(tx, OutboxKind.FOLLOW_UP, *where, about=comment.id, member_id=follow_up.owner, details=details)
    tx.change(follow_up, last_at=tx.now, last_comment_id=comment.id)
    trigger = Trigger(
        issue_id=comment.issue_id,
        discussion_id=comment.discussion_id,
        comment_id=comment.id,
        position=comment.position,
        agent_id=target.agent_id,
        team_id=target.team_id,
        source=Source.FOLLOW_UP,
        acts_for=follow_up.acts_for,
        delegated_by=follow_up.delegated_by,
        state=TriggerState.PAUSED,
        automation_id=follow_up.id,
        is_company_work=follow_up.is_company_work,
    )
    fuse.admit(tx, trigger)


def _cancel(tx: Tx, follow_ups: list[Automation], by: Member | None = None) -> bool:
    waiting = [follow_up for follow_up in follow_ups if follow_up.state == AutomationState.ACTIVE]
    for follow_up in waiting:
        unattended.announce(tx, rules.end(tx, follow_up, AutomationState.DELETED), News.DELETED, by)
    return bool(waiting)


def _of_issue(tx: Tx, issue_id: int, **equal: object) -> list[Automation]:
    return tx.all(Automation, issue_id=issue_id, kind=AutomationKind.FOLLOW_UP, **equal)
