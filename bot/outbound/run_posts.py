"""Works out the next change to what is edited in place: a status line, Slack's thread status, or Continue."""

from dataclasses import dataclass

from bot.slack import Json
from bot.views import runs as views
from bot.views.blocks import View
from bot.views.comments import persona
from core.domain.records import Approval, Discussion, OutboxEntry, Run
from core.domain.states import ApprovalState, RunState
from core.queueing import live_lines, pauses, runs, thread_requests, thread_status
from core.store import Tx


@dataclass(frozen=True)
class Change:
    view: View | None  # None removes the message
    ts: str | None  # None posts a new one
    shows: str  # for the receipt


def status_line(tx: Tx, entry: OutboxEntry) -> Change | None:
    run = tx.get(Run, entry.about)
    if not (request := thread_requests.find(tx, run, entry.discussion_id)):
        return None
    has_line, has_failed = thread_requests.has_line(run, request), run.state == RunState.FAILED
    if request.line_ts and (not has_line or (has_failed and not request.line_pinged)):  # an edit would ping nobody
        return Change(None, request.line_ts, "nothing")
    if not has_line:
        return None
    runtime = tx.roster.runtimes.get(run.runtime)
    shows_progress = run.state == RunState.RUNNING and thread_requests.newest_discussion(tx, run) == entry.discussion_id
    words = live_lines.words(tx, run) if shows_progress else ""
    view = views.status(
        run,
        tx.roster[run.agent_id],
        tx.now,
        is_offline=not (runtime and runtime.online),
        stopper=tx.members([run.stopped_by])[0].name if run.stopped_by else None,
        request=request,
        is_behind=bool(runs.ahead_of(tx, run)),
        shows_progress=shows_progress,
        words=words,
        awaits_approval=shows_progress and bool(tx.find(Approval, run_id=run.id, state=ApprovalState.OPEN)),
        offers_retry=runs.can_be_retried(run) and any(runs.to_retry(tx, run, entry.discussion_id).values()),
    )
    return Change(view, request.line_ts, "failure" if has_failed else "words" if words else "status")


def thread_status_arguments(tx: Tx, entry: OutboxEntry) -> Json | None:
    """Returns what Slack's thread status is set to, or None if the run has a line or has ended by now."""
    run = tx.get(Run, entry.about)
    if entry.details:
        return {"status": ""}
    return {"status": "is working…", **persona(tx.roster[run.agent_id])} if thread_status.is_wanted(run) else None


def pause(tx: Tx, entry: OutboxEntry) -> Change | None:
    if ts := entry.details.get("ts"):  # nothing waits behind this message any more
        if "continued_by" not in entry.details:
            return Change(None, ts, "")
        [member] = tx.members([entry.details["continued_by"]])
        agents = [tx.roster[int(id)] for id in entry.details["agents"].split(",")]
        return Change(views.all_continued(agents, member.name), ts, "")
    discussion = tx.get(Discussion, entry.discussion_id)
    if waiting := pauses.waiting(tx, discussion.id):
        view = views.all_paused([(each, tx.roster[each.agent_id]) for each in waiting])
        return Change(view, discussion.pause_ts, "" if discussion.pause_ts else "continue")
    return None
