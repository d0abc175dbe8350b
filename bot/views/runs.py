"""What the app itself says about a run: its status line, a request for a tool, a hand-off that waits."""

from bot.markup import escape
from bot.slack import Json
from bot.views.blocks import View, actions, button, clip, code, context, count, duration, handle, people, section, title
from bot.views.comments import left_out
from bot.views.notices import CAUSES
from core.domain.jobs import Progress, Usage
from core.domain.records import AgentOrTeam, Approval, Run, Trigger
from core.domain.states import ACTIVE, ApprovalState, Cause, RunState

PLAN_ITEMS = 10
WORDS_CHARS = 400
DETAIL_CHARS = 8000
MARKS = {"completed": "✓", "in_progress": "▸", "pending": "○"}
OUTDATED_LINE = View("This status is out of date.", [context("This status is out of date.")])
VERDICTS = {
    ApprovalState.ALLOWED: ":white_check_mark: Allowed by {name}",
    ApprovalState.ALLOWED_FOR_RUN: ":white_check_mark: Allowed by {name}, with all else in this run",
    ApprovalState.DENIED: ":x: Denied by {name}",
    ApprovalState.TIMED_OUT: ":x: Denied: nobody answered within 30 minutes",
    ApprovalState.VOID: "Not used: the run ended first",
}


def status(run: Run, agent: AgentOrTeam, now: float, *, is_offline: bool, stopper: str | None) -> View:
    """An edit loses a custom name and icon, so the line is the app's own, and names the agent in its text."""
    who, more = title(agent), [context(note) for note in left_out(run.skipped)]
    control = button("Stop", "run_stop", run.id) if run.state in ACTIVE else button("Retry", "run_retry", run.id)
    match run.state:
        case RunState.WAITING if is_offline:
            text = f"{who} waits for its runtime, *{escape(run.runtime)}*, which is offline."
        case RunState.WAITING:
            text = f"{who} waits for its turn."
        case RunState.RUNNING:
            text = f"{who} is working · {duration(now - (run.started_at or now))}"
            more = _progress(run.progress or Progress())
        case RunState.FAILED:
            text = f":warning: {people(run.requesters)} {who} failed: {failure(run)}"
        case RunState.COMPLETE:
            return View(f"{who} is done.", [section(f"{who} is done."), *more])
        case _:
            text = f"{who} was stopped" + (f" by {escape(stopper)}." if stopper else f": {failure(run)}")
    return View(clip(text), [section(text, control), *more])


def failure(run: Run) -> str:
    return escape(run.failure) if run.failure else f"{CAUSES[run.cause or Cause.STOPPED]}."


def usage(used: Usage) -> str:
    tokens = (used.input_tokens or 0) + (used.output_tokens or 0)
    return " · ".join(
        filter(None, [count(tokens, "token") if tokens else "", f"${used.cost_usd:.2f}" if used.cost_usd else ""])
    )


def approval(request: Approval, agent: AgentOrTeam, approvers: tuple[str, ...], decider: str | None) -> View:
    text = f"{title(agent)} asks to use a tool: {clip(escape(request.title), 500)}"
    blocks = [section(text), *([code(request.detail[:DETAIL_CHARS])] if request.detail else [])]
    if len(request.detail) > DETAIL_CHARS:
        blocks.append(context(f":warning: {len(request.detail) - DETAIL_CHARS:,} more characters are not shown."))
    if request.state != ApprovalState.OPEN:
        return View(text, [*blocks, context(VERDICTS[request.state].format(name=escape(decider or "")))])
    who = f"{people(approvers) or 'A workspace admin'} can answer. No answer in 30 minutes denies it."
    return View(f"{text}\n{who}", [*blocks, approval_buttons(request), context(who)])


def approval_buttons(request: Approval) -> Json:
    return actions(
        button("Allow", "tool_allow", request.id, "primary"),
        button("Allow for this run", "tool_allow_run", request.id),
        button("Deny", "tool_deny", request.id, "danger"),
    )


def paused(trigger: Trigger, agent: AgentOrTeam) -> View:
    cause = CAUSES[trigger.cause or Cause.FUSE]
    text = f":pause_button: {people(trigger.acts_for)} The hand-off to {handle(agent)} waits: {cause}."
    return View(text, [section(text, button("Continue", "chain_continue", trigger.id, "primary"))])


def continued(agent: AgentOrTeam, name: str) -> str:
    return f"*{escape(name)}* continued the hand-off to {handle(agent)}."


def _progress(progress: Progress) -> list[Json]:
    first = max(
        0, next((n for n, item in enumerate(progress.plan) if item.status != "completed"), len(progress.plan)) - 3
    )
    plan = [
        f"{MARKS[item.status]} {clip(escape(item.text), 200)}" for item in progress.plan[first : first + PLAN_ITEMS]
    ]
    step = f"Now: {clip(escape(progress.step), 300)}" if progress.step else ""
    words = " ".join(progress.words.split())
    said = "“" + ("…" if len(words) > WORDS_CHARS else "") + escape(words[-WORDS_CHARS:]) + "”" if words else ""
    return [context(text) for text in ("\n".join(plan), step, said) if text]
