"""The Home tab. Each list is paged, so that the whole stays within Slack's 100 blocks."""

from typing import Any

from bot.markup import escape
from bot.slack import Identity, Json
from bot.views import cards, forms, runs
from bot.views.blocks import actions, button, clip, code, context, count, duration, handle, label, link, section, title
from core.domain.records import AgentOrTeam, RuntimeRecord
from core.domain.states import ACTIVE, PreviewMode, RunState
from core.reports.overview import PAGE_SIZES, Overview, Page, Request, Undecided, Where, Work

QUERY_CHARS = 100
MODES = {
    PreviewMode.COUNTDOWN: "Start after a countdown",
    PreviewMode.CONFIRM: "Wait until Start is pressed",
    PreviewMode.OFF: "Start at once, with no preview",
}
KINDS = {"model": "model API", "acp": "coding agent", "remote": "another computer"}


def home(seen: Overview, me: Identity, *, knows_channels: bool) -> Json:
    intro = "Mention an agent's `@handle` in a channel that Beckon is in, or send Beckon a direct message."
    blocks = [section(intro, button("Refresh", "home_refresh", "now"))]
    if not knows_channels:
        blocks.append(section(":warning: Slack did not say which channels you are in, so their runs are left out."))
    if seen.waiting.total:
        rows = [
            block
            for each in seen.waiting.items
            for block in (_request(each, me) if isinstance(each, Request) else _undecided(each, me))
        ]
        blocks += [*_heading("Waiting for you"), *rows, *_pager(seen.waiting)]
    work = [_work(each, seen, me) for each in seen.runs.items]
    blocks += [*_heading("Runs"), *(work or [context("No runs yet, of yours or of your agents.")]), *_pager(seen.runs)]
    blocks += [*_heading("Agents"), _search(seen.query), *_colleagues(seen.agents, seen, "agent")]
    blocks += [*_heading("Teams"), *_colleagues(seen.teams, seen, "team")]
    runtimes = [_runtime(each) for each in seen.runtimes.items] or [context("There is none that you may use.")]
    blocks += [*_heading("Runtimes"), *runtimes, *_pager(seen.runtimes), *_heading("Settings"), _preview_mode(seen)]
    return {"type": "home", "callback_id": "home", "blocks": blocks}


def _heading(text: str) -> list[Json]:
    return [{"type": "divider"}, {"type": "header", "text": label(text)}]


def _pager(page: Page[Any]) -> list[Json]:
    first = page.number * PAGE_SIZES[page.name]
    last = first + len(page.items)
    back = [button("Previous", f"home_previous:{page.name}", page.number - 1)] if first else []
    on = [button("Next", f"home_next:{page.name}", page.number + 1)] if last < page.total else []
    return [context(f"{first + 1}–{last} of {page.total:,}"), actions(*back, *on)] if back or on else []


def _where(where: Where, me: Identity) -> str:
    place = "your messages" if where.issue.dm_with else f"#{escape(where.issue.name)}"
    return link(me.link(where.issue.channel, where.thread_ts), place) if where.thread_ts else place


def _undecided(each: Undecided, me: Identity) -> list[Json]:
    record, ticked = f"preview:{each.preview.id}", ", ".join(map(handle, each.ticked))
    start = [button("Start", "preview_start", record, "primary")] if ticked else []
    return [
        section(f"Your comment in {_where(each.where, me)} waits to start {ticked or 'an agent: none is ticked'}."),
        actions(
            *start, button("Who runs?", "home_preview", each.preview.id), button("Cancel", "preview_cancel", record)
        ),
    ]


def _request(each: Request, me: Identity) -> list[Json]:
    who, detail = title(each.agent) if each.agent else "An agent", each.approval.detail
    text = f"{who} asks to use a tool in {_where(each.where, me)}: {clip(escape(each.approval.title), 500)}"
    if len(detail) > forms.INPUT_CHARS:  # nobody should allow what they have seen only a part of
        return [section(text), context("It is too long to show here. Answer it in the thread.")]
    return [section(text), *([code(detail)] if detail else []), runs.approval_buttons(each.approval)]


def _work(work: Work, seen: Overview, me: Identity) -> Json:
    run = work.run
    took = duration((run.ended_at or seen.now) - run.started_at) if run.started_at else ""
    facts = " · ".join(filter(None, [f"Run {run.id}", _where(work.where, me), took, runs.usage(run.usage)]))
    state = f"failed: {clip(runs.failure(run), 200)}" if run.state == RunState.FAILED else run.state
    retry = button("Retry", "run_retry", run.id) if work.may_retry else None
    control = button("Stop", "run_stop", run.id, "danger") if run.state in ACTIVE else retry
    return section(f"{title(seen.roster[run.agent_id])} · {state}\n{facts}", control)


def _search(query: str) -> Json:
    element = forms.text(query, QUERY_CHARS) | {"placeholder": label("Type a word, and press Enter")}
    # Slack keeps what was typed while the block id stays the same.
    return forms.field("home_search", "Search agents and teams", element, live=True) | {"block_id": f"search:{query}"}


def _colleagues(page: Page[AgentOrTeam], seen: Overview, noun: str) -> list[Json]:
    empty = f"No {noun} matches your search." if seen.query else f"There is no {noun} that you may run yet."
    new = [actions(button(f"New {noun}", f"{noun}_new", 0))] if seen.member.is_full else []
    return [*([_colleague(each, seen) for each in page.items] or [context(empty)]), *_pager(page), *new]


def _colleague(colleague: AgentOrTeam, seen: Overview) -> Json:
    busy = [f"{number} {state}" for state in ACTIVE[::-1] if (number := seen.workload[colleague.id, state])]
    size = [count(len(colleague.seats), "member")] if colleague.is_team else []
    facts = " · ".join([handle(colleague), cards.state(seen.roster, seen.member, colleague), *busy, *size])
    text = f"{title(colleague)}  {facts}\n{escape(colleague.description)}".strip()
    return section(text, button("Details", f"colleague_open:{colleague.handle}", colleague.id))


def _runtime(runtime: RuntimeRecord) -> Json:
    state = (
        "offline" if not runtime.online else f"not ready: {escape(runtime.problem)}" if runtime.problem else "online"
    )
    owner = [f"owned by <@{runtime.owner}>"] if runtime.owner else []
    return section(" · ".join([f"*{escape(runtime.id)}*", KINDS.get(runtime.kind, runtime.kind), *owner, state]))


def _preview_mode(seen: Overview) -> Json:
    options = [forms.option("default", "Follow each channel"), *(forms.option(*each) for each in MODES.items())]
    mode = seen.member.preview or "default"
    default = MODES[seen.default_preview].lower()
    text = f"*Your previews*\nWhat happens when your message asks an agent. The workspace's default: {default}."
    return section(text, forms.choice(options, mode) | {"action_id": "home_mode"}) | {"block_id": f"mode:{mode}"}
