"""Holds a typed comment's triggers while its author looks them over."""

from collections.abc import Iterable
from dataclasses import replace

from core import outbox
from core.domain.notices import Notice, Refusal
from core.domain.records import Comment, Discussion, Member, OutboxKind, Preview, Trigger
from core.domain.states import Cause, PreviewMode, PreviewState, TriggerState
from core.queueing import fallbacks, queue
from core.store import Tx

REMIND_AFTER_SECONDS = 120
EXPIRE_AFTER_SECONDS = outbox.DAY


def hold(tx: Tx, proposed: Preview, triggers: list[Trigger]) -> list[Trigger]:
    """Stores a comment's triggers: in the author's open preview if they add nothing to it, else in this one."""
    held = [each for each in triggers if each.state == TriggerState.HELD]
    decidable = any(each.is_offer for each in triggers) or (held and proposed.mode != PreviewMode.OFF)
    explains = any(_needs_explaining(tx, proposed, each) for each in triggers)
    if not decidable and not explains:
        return [tx.add(each) for each in triggers]
    if not explains and (joined := _join(tx, proposed, triggers)):
        return joined
    if decidable:
        mode = proposed.mode if held and proposed.mode != PreviewMode.OFF else PreviewMode.CONFIRM
        preview = tx.add(replace(proposed, mode=mode, due_at=tx.now + REMIND_AFTER_SECONDS))
    else:
        preview = tx.add(replace(proposed, state=PreviewState.STARTED))
    show(tx, preview)
    return [tx.add(replace(each, preview_id=preview.id)) for each in triggers]


def show(tx: Tx, preview: Preview) -> None:
    thread = preview.discussion_id if preview.in_thread else None
    outbox.show(tx, OutboxKind.PREVIEW, preview.member_id, preview.issue_id, thread, about=preview.id)


def start_countdown(tx: Tx, preview: Preview) -> None:
    """The countdown runs from here, so that a slow delivery does not use it up."""
    if preview.state == PreviewState.OPEN and preview.mode == PreviewMode.COUNTDOWN and not preview.starts_at:
        _set_deadline(tx, preview, starts_at=tx.now + tx.settings.preview_seconds)


def own(tx: Tx, member_id: str, preview_id: int) -> Preview:
    preview = tx.locked(Preview, preview_id)
    if preview.member_id != member_id:
        raise Refusal(Notice.NOT_YOURS)
    return preview


def tick(tx: Tx, member_id: str, preview_id: int, agent_id: int | None, ticked: bool) -> None:
    """Sets an agent's toggle or, without one, the fallback's. It stops the countdown."""
    preview = own(tx, member_id, preview_id)
    was, becomes = (TriggerState.UNTICKED, TriggerState.HELD) if ticked else (TriggerState.HELD, TriggerState.UNTICKED)
    toggled = [
        each for each in tx.all(Trigger, preview_id=preview.id) if (None if each.watches else each.agent_id) == agent_id
    ]
    if preview.state == PreviewState.OPEN:
        for trigger in toggled:
            if trigger.state == was and tx.get(Comment, trigger.comment_id).is_readable:
                tx.change(trigger, state=becomes)
        _set_deadline(tx, tx.change(preview, mode=PreviewMode.CONFIRM), starts_at=None)
    elif not agent_id and not ticked:  # a fallback can be called off until it starts
        queue.withdraw(tx, toggled, Cause.STOPPED, TriggerState.UNTICKED)


def start(tx: Tx, member_id: str, preview_id: int) -> None:
    release(tx, _close(tx, own(tx, member_id, preview_id), PreviewState.STARTED))


def cancel(tx: Tx, member_id: str, preview_id: int) -> None:
    for trigger in _close(tx, own(tx, member_id, preview_id), PreviewState.CANCELLED):
        tx.change(trigger, state=TriggerState.UNTICKED)


def set_asking(tx: Tx, member_id: str, preview_id: int, asks: bool) -> None:
    """Turns this person's previews in the thread off, which also starts this one, or on again."""
    discussion = tx.get(Discussion, own(tx, member_id, preview_id).discussion_id)
    others = tuple(each for each in discussion.no_preview_for if each != member_id)
    tx.change(discussion, no_preview_for=others if asks else (*others, member_id))
    if not asks:
        start(tx, member_id, preview_id)


def undecided(tx: Tx, member_id: str, issue_id: int, discussion_id: int | None = None) -> list[Preview]:
    """The member's open previews, newest first: in the whole issue, or of comments in one discussion."""
    found = tx.all(Preview, member_id=member_id, state=PreviewState.OPEN, issue_id=issue_id)[::-1]
    return [
        each for each in found if not discussion_id or tx.find(Trigger, preview_id=each.id, discussion_id=discussion_id)
    ]


def withdraw(tx: Tx, triggers: list[Trigger], cause: Cause) -> None:
    """Takes back what an edited or deleted comment asked for. A preview with nothing left to decide is closed."""
    queue.withdraw(tx, triggers, cause)
    for preview_id in {each.preview_id for each in triggers if each.preview_id}:
        left = tx.all(Trigger, preview_id=preview_id, state=(TriggerState.HELD, TriggerState.UNTICKED), watches=0)
        if {each.id for each in left} <= {each.id for each in triggers}:
            _close(tx, tx.get(Preview, preview_id), PreviewState.CANCELLED)


def on_deadline(tx: Tx, preview: Preview) -> None:
    if preview.starts_at and tx.now >= preview.starts_at:
        release(tx, _close(tx, preview, PreviewState.STARTED))
    elif tx.now >= preview.created_at + EXPIRE_AFTER_SECONDS:
        for trigger in _close(tx, preview, PreviewState.EXPIRED):
            tx.change(trigger, state=TriggerState.EXPIRED)
    else:
        if tx.find(Trigger, preview_id=preview.id, state=TriggerState.HELD, watches=0):
            outbox.show(tx, OutboxKind.REMINDER, preview.member_id, preview.issue_id, None, about=preview.id)
        _set_deadline(tx, tx.change(preview, reminded=True), starts_at=preview.starts_at)


def release(tx: Tx, triggers: Iterable[Trigger]) -> None:
    """Lets a member's held triggers go. The fallbacks come last, because each depends on the trigger it watches."""
    for trigger in sorted(triggers, key=lambda each: bool(each.watches)):
        if trigger.watches:
            fallbacks.schedule(tx, trigger)
        elif cause := queue.obstacle(tx, trigger) or _over_limit(tx, trigger):
            tx.change(trigger, state=TriggerState.BLOCKED, cause=cause)
            comment, agent = tx.get(Comment, trigger.comment_id), tx.roster[trigger.agent_id].handle
            outbox.to_member(tx, Notice.WILL_NOT_START, trigger.acts_for[0], comment, agent=agent, cause=cause)
        else:
            queue.release(tx, trigger)


def _needs_explaining(tx: Tx, preview: Preview, trigger: Trigger) -> bool:
    if trigger.state != TriggerState.BLOCKED:
        return False
    return trigger.named or outbox.take_turn_to_say(tx, outbox.DAY, f"blocked:{preview.issue_id}:{preview.member_id}")


def _join(tx: Tx, proposed: Preview, triggers: list[Trigger]) -> list[Trigger]:
    wanted = {each.agent_id for each in triggers if not each.watches and each.state != TriggerState.BLOCKED}
    if proposed.is_assignment or proposed.mode == PreviewMode.OFF:
        return []
    thread = proposed.discussion_id if proposed.in_thread else None
    for preview in undecided(tx, proposed.member_id, proposed.issue_id, thread):
        # An assignment may be left unstarted on purpose, and must not hold up what its author says next.
        if preview.is_assignment or (preview.in_thread and not thread) or preview.is_late != proposed.is_late:
            continue
        present = tx.all(Trigger, preview_id=preview.id)
        if wanted <= {each.agent_id for each in present if each.state == TriggerState.HELD and not each.watches}:
            adds_fallback = any(each.watches for each in triggers) and not any(each.watches for each in present)
            if adds_fallback or tx.now - preview.created_at > tx.settings.preview_seconds:  # it may have vanished
                _set_deadline(tx, preview, starts_at=None)
                show(tx, preview)
            if any(each.watches and each.state == TriggerState.UNTICKED for each in present):
                triggers = [replace(each, state=TriggerState.UNTICKED) if each.watches else each for each in triggers]
            return [tx.add(replace(each, preview_id=preview.id)) for each in triggers]
    return []


def _set_deadline(tx: Tx, preview: Preview, starts_at: float | None) -> None:
    due_at = preview.created_at + (EXPIRE_AFTER_SECONDS if preview.reminded else REMIND_AFTER_SECONDS)
    tx.change(preview, starts_at=starts_at, due_at=min(starts_at or due_at, due_at))


def _close(tx: Tx, preview: Preview, state: PreviewState) -> list[Trigger]:
    """Returns the triggers that it still held: none, if it was closed before."""
    if preview.state != PreviewState.OPEN:
        return []
    tx.change(preview, state=state, due_at=None)
    return tx.all(Trigger, preview_id=preview.id, state=TriggerState.HELD)


def _over_limit(tx: Tx, trigger: Trigger) -> Cause | None:
    if not tx.settings.runs_per_minute or not queue.makes_a_new_run(tx, trigger):
        return None
    member, minute = tx.get(Member, trigger.acts_for[0]), int(tx.now // 60)
    started = member.runs_this_minute if member.minute == minute else 0
    if started >= tx.settings.runs_per_minute:
        return Cause.TOO_FAST
    tx.change(member, minute=minute, runs_this_minute=started + 1)
    return None
