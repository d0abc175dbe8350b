"""One agent's row in a preview or an explanation: why it is there, and what will happen or has happened."""

from bot.markup import escape
from bot.slack import Json
from bot.views.blocks import button, count, duration, handle, section, title
from bot.views.notices import CAUSES
from core.domain.states import ACTIVE, Cause, RunState, Source, TriggerState
from core.reports.trigger_rows import Outlook, TriggerRow

SOURCES = {
    Source.MENTION: "Mentioned",
    Source.LEADER: "Team leader",
    Source.REPLY: "Reply to its comment",
    Source.DISCUSSION: "Takes part in this discussion",
    Source.ASSIGNEE: "Assignee",
    Source.FALLBACK: "Fallback",
    Source.OFFER: "Suggested",
    Source.REPORT: "Woken because delegated work ended",
}
OUTLOOKS = {
    Outlook.STARTS: "starts now",
    Outlook.JOINS: "joins its waiting run",
    Outlook.FOLLOWS: "follows its current run",
    Outlook.OFFLINE: "waits for its runtime, which is offline",
}
# An ephemeral stays as it was sent, so a run is told of in the past tense.
QUEUED = {
    Outlook.STARTS: "started",
    Outlook.JOINS: "joined its waiting run",
    Outlook.FOLLOWS: "queued behind its current run",
    Outlook.OFFLINE: "queued for its runtime, which was offline",
}
RUNS = {
    RunState.RUNNING: "started",
    RunState.COMPLETE: "ran",
    RunState.FAILED: "ran, and failed",
    RunState.STOPPED: "was stopped",
}


def row(line: TriggerRow, accessory: Json | None = None, *, is_open: bool = False, is_author: bool = True) -> Json:
    """With `is_open`, its toggle can still be changed."""
    trigger = line.trigger
    refused = line.team and trigger.cause == Cause.NO_ACCESS  # not even its leader's name is given away
    who = line.team if line.team and refused else line.agent
    source = SOURCES[trigger.source]
    if line.team and trigger.source == Source.LEADER:
        source = SOURCES[Source.MENTION] if refused else f"{source} of {handle(line.team)}"
    elif line.team and not refused:
        source += f", leading {handle(line.team)}"
    text = f"{title(who)}  {handle(who)}\n{source} · {_fate(line, is_open, is_author)}"
    if line.out_of_reach and is_author:
        text += f"\n_You may not run {', '.join(map(handle, line.out_of_reach))} in this team._"
    return section(text, accessory)


def stop_button(line: TriggerRow) -> Json | None:
    return button("Stop", "run_stop", line.run.id, "danger") if line.run and line.run.state in ACTIVE else None


def _fate(line: TriggerRow, is_open: bool, is_author: bool) -> str:
    trigger = line.trigger
    cause = CAUSES[trigger.cause] if trigger.cause else ""
    match trigger.state:
        case TriggerState.BLOCKED:
            cause = "you may not run it" if trigger.cause == Cause.NO_ACCESS and is_author else cause
            return f":no_entry_sign: will not start{cause and ': '}{cause}" + (
                f". {escape(line.problem)}" if line.problem else ""
            )
        case TriggerState.HELD if line.watches and line.is_moot:
            return f"does not apply while {handle(line.watches)} is unticked"
        case TriggerState.HELD | TriggerState.SCHEDULED if line.watches:
            return f"the assignee steps in if {handle(line.watches)} is silent for {duration(line.fallback_seconds)}"
        case TriggerState.HELD:
            return OUTLOOKS[line.outlook] if is_open else "waits in its author's preview"
        case TriggerState.UNTICKED if trigger.is_offer:
            return "tick it if you meant this one" if is_open else "was not ticked, so did not run"
        case TriggerState.UNTICKED:
            return "unticked: will not run" if is_open else "unticked: did not run"
        case TriggerState.PAUSED:
            return f"waits for Continue: {cause}"
        case TriggerState.WITHDRAWN:
            return f"cancelled: {cause}"
        case TriggerState.EXPIRED:
            return "did not run: nobody pressed Start within 24 hours"
    assert line.run
    doing = RUNS.get(line.run.state) or QUEUED[line.outlook]
    merged = f", merged with {count(line.merged, 'other comment')}" if line.merged else ""
    return f"{doing} (run {line.run.id}{merged})"
