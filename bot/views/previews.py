"""The preview: of a comment that is posted, and of one that is not yet.

An ephemeral cannot be changed until it is clicked, so its wording has to stay true after the countdown.
"""

from bot.slack import Json
from bot.views import lines
from bot.views.blocks import View, actions, button, clip, context, duration, link, section, simple
from core.domain import limits
from core.domain.records import Draft, Preview
from core.domain.states import Merge, PreviewMode, PreviewState, Rule, TriggerState
from core.reports.trigger_rows import TriggerRow

CLOSED = {
    PreviewState.STARTED: "*Who runs* for {comment}",
    PreviewState.CANCELLED: "*Cancelled.* This preview starts nothing for {comment}.",
    PreviewState.EXPIRED: "*Expired.* This preview starts nothing for {comment}.",
}
RULES = {
    Rule.NOTE: "It is a note or a command, so it wakes nobody and agents do not read it.",
    Rule.NAMED: "It names agents, so only those are asked.",
    Rule.APP_MENTION: "It mentions Beckon, so it goes to the thread's agent or the assignee, if there is one.",
    Rule.FOR_PEOPLE: "It is addressed to people, so no agent is asked.",
    Rule.REPLY: "It replies to an agent, so it goes to that agent.",
    Rule.DISCUSSION: "It goes to the agent that was last active in the thread.",
    Rule.MUTED: "The thread is muted, so no agent is asked.",
    Rule.OTHER_REPLY: "No agent takes part in the thread, and replies do not go to the assignee.",
    Rule.ASSIGNEE: "It is top-level and names nobody, so it goes to the assignee.",
    Rule.NO_ASSIGNEE: "It names no agent, and no agent is assigned to this channel.",
    Rule.TOO_MANY: f"It names more than {limits.AGENTS_PER_COMMENT} agents, so none starts.",
    Rule.TOO_LONG: f"It is over {limits.COMMENT_CHARS:,} characters, so no agent starts.",
}


def posted(
    preview: Preview, rows: list[TriggerRow], url: str, seconds: float, asks: bool, merge: Merge, comments: int = 1
) -> View:
    """`asks` is false if its author has turned previews off in this thread."""
    subject = "assignment" if preview.is_assignment else f"{comments} comments" if comments > 1 else "comment"
    comment, record = link(url, f"your {subject}"), f"preview:{preview.id}"
    if preview.state != PreviewState.OPEN:
        has_run = any(row.run for row in rows)  # with previews off, it held only the suggestions
        heading = CLOSED[PreviewState.STARTED if has_run else preview.state].format(comment=comment)
        if preview.is_assignment and preview.state != PreviewState.STARTED:
            heading = "*Assigned, not started.* The next top-level comment here goes to the assignee."
        blocks = [section(heading), *(lines.row(row, lines.stop_button(row) or _call_off(row, record)) for row in rows)]
        if not asks:
            blocks.append(
                section("No more previews in this thread.", button("Ask again", "preview_asking", f"{record}:1"))
            )
        return View(_summary(rows), blocks)
    counts_down = preview.mode == PreviewMode.COUNTDOWN
    if counts_down:
        timing = f"Unless you change something, ticked agents start {duration(seconds)} after this was sent."
    else:
        timing = "Beckon saw it late. " if preview.is_late else ""
        timing += "Ticked agents start when you press *Start*."
    buttons = [
        button("Start now" if counts_down else "Start", "preview_start", record, "primary"),
        button("Don't start yet" if preview.is_assignment else "Cancel", "preview_cancel", record),
    ]
    if not preview.is_assignment:
        buttons.append(button("Don't ask in this thread", "preview_asking", f"{record}:0"))
    blocks = [section(f"*Who runs* for {comment}?"), *toggles(rows, record), actions(*buttons), context(timing)]
    return View(_summary(rows), blocks + ([_merge_choice(record, merge)] if preview.is_assignment else []))


def unposted(draft: Draft, rule: Rule, rows: list[TriggerRow]) -> View:
    record = f"draft:{draft.id}"
    quoted = "\n".join(f"&gt; {line}" for line in clip(draft.markup, 1500).splitlines()[:20])
    blocks = [
        section(f"*Who runs* if you send this?\n{quoted}"),
        *toggles(rows, record),
        *([] if rows else [section(f"Nobody. {RULES[rule]}")]),
        actions(button("Send", "preview_start", record, "primary"), button("Cancel", "preview_cancel", record)),
        context("Nothing is posted until you press *Send*."),
    ]
    return View(_summary(rows), blocks)


def sent(rows: list[TriggerRow]) -> View:
    if not rows:
        return simple("Sent.")
    return View("Sent.", [section("*Sent.*"), *(lines.row(row, lines.stop_button(row)) for row in rows)])


def explanation(rule: Rule | None, is_answer: bool, rows: list[TriggerRow], url: str, is_author: bool) -> View:
    if rule:
        reason = RULES[rule]
    elif is_answer:
        reason = "It is an agent's answer, which starts only the agents that it names, or the leader who asked for it."
    else:
        reason = "It starts nobody: it is from an app, or from before Beckon was here."
    blocks = [section(f"*Who runs* for {link(url, 'this comment')}?\n{reason}")]
    return View(reason, blocks + [lines.row(row, lines.stop_button(row), is_author=is_author) for row in rows])


def toggles(rows: list[TriggerRow], record: str) -> list[Json]:
    return [lines.row(row, _toggle(row, record) or lines.stop_button(row), is_open=True) for row in rows]


def _toggle(row: TriggerRow, record: str) -> Json | None:
    if row.trigger.state not in (TriggerState.HELD, TriggerState.UNTICKED):
        return None
    ticked = row.trigger.state == TriggerState.HELD
    text, value = "☑ Ticked" if ticked else "☐ Unticked", f"{record}:{int(not ticked)}"
    if row.watches:
        return button(text, "preview_toggle_fallback", value)
    return button(text, f"preview_toggle:{row.agent.handle}", f"{value}:{row.agent.id}")


def _call_off(row: TriggerRow, record: str) -> Json | None:
    is_scheduled = row.trigger.state == TriggerState.SCHEDULED
    return button("Call off", "preview_toggle_fallback", f"{record}:0") if is_scheduled else None


def _merge_choice(record: str, merge: Merge) -> Json:
    if merge == Merge.ISSUE:
        text = "This channel is one piece of work: comments in all its threads merge into one run."
        return section(text, button("Keep threads apart", "preview_merge", f"{record}:{Merge.DISCUSSION}"))
    text = "This channel's threads are unrelated: each has its own runs and memory."
    return section(text, button("Merge threads", "preview_merge", f"{record}:{Merge.ISSUE}"))


def _summary(rows: list[TriggerRow]) -> str:
    named = (row.team or row.agent for row in rows if not row.watches)
    return "Who runs: " + (", ".join(each.handle for each in named) or "nobody")
