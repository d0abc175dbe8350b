"""The form for a channel's assignee, status and settings."""

from bot.markup import escape
from bot.slack import Json
from bot.views import forms
from bot.views.blocks import context
from bot.views.home import MODES
from core.admin.issue_settings import STATUS_CHARS
from core.config import WorkspaceConfig
from core.domain.records import AgentOrTeam, Issue
from core.domain.states import Merge

MERGES = {Merge.ISSUE: "One piece of work: threads merge", Merge.DISCUSSION: "Unrelated: each has its own runs"}


def form(issue: Issue, assignee: AgentOrTeam | None, defaults: WorkspaceConfig) -> Json:
    """It remembers what it showed, so that saving leaves alone what someone else has changed meanwhile."""
    was = {
        "assignee": str(issue.assignee_id or ""),
        "person": issue.assignee_member or "",
        "status": issue.status,
        "preview": issue.preview or "default",
        "merge": issue.merge or "default",
        "fallback": "" if issue.fallback_seconds is None else f"{issue.fallback_seconds:g}",
    }
    picker = forms.search("Pick an agent or team", forms.colleague_option(assignee) if assignee else None)
    previews = [forms.option("default", f"Workspace default: {MODES[defaults.preview].lower()}")]
    previews += [forms.option(*each) for each in MODES.items()]
    merges = [forms.option("default", f"Workspace default: {MERGES[defaults.merge].partition(':')[0].lower()}")]
    merges += [forms.option(*each) for each in MERGES.items()]
    fallback_hint = (
        "The assignee steps in when another agent leaves a reply unanswered this long. "
        f"0 turns that off. Leave it empty for the workspace's default, {defaults.fallback_seconds:g}."
    )
    place = "your messages with Beckon" if issue.dm_with else f"*#{escape(issue.name)}*"
    blocks = [
        context(f"For {place}. Each change is announced there."),
        forms.field("assignee", "Assignee", picker, "It gets the top-level comments that name nobody.", optional=True),
        forms.field("person", "Or assign a person", forms.person(issue.assignee_member), optional=True),
        forms.field("note", "Note for a new assignee", forms.text(""), optional=True),
        forms.field("status", "Status", forms.text(issue.status, STATUS_CHARS)),
        forms.field("preview", "Previews", forms.choice(previews, was["preview"])),
        forms.field("merge", "Threads", forms.choice(merges, was["merge"])),
        forms.field("fallback", "Fallback, in seconds", forms.text(was["fallback"], 10), fallback_hint, optional=True),
    ]
    return forms.modal("issue", "Issue", blocks, "Save", issue=issue.id, was=was)
