"""This presenter reads what /beckon issue shows: a form, or the facts alone."""

from bot.slack import Json
from bot.views import commands, issue_form
from bot.views.blocks import View
from core import issues
from core.domain import access
from core.domain.records import Member
from core.inbound import channel_instructions
from core.store import Tx

INSTRUCTION_CHARS_SHOWN = 400  # in a message, where all of them must fit together


def form(tx: Tx, member_id: str, channel: str) -> Json | None:
    """Returns the form, or None for someone who may change nothing."""
    issue, member = issues.open_in(tx, channel), tx.get(Member, member_id)
    if not member.is_full and issue.dm_with != member.id:
        return None
    has_agents = bool(access.runnable_by(tx.roster, member))
    return issue_form.form(
        issue,
        tx.roster.get(issue.assignee_id),
        tx.settings,
        has_agents=has_agents,
        instructions=channel_instructions.of_issue(tx, issue.id),
    )


def facts(tx: Tx, channel: str) -> View:
    """Returns what the form would show, as a message."""
    issue = issues.open_in(tx, channel)
    view = commands.issue(issue, tx.roster.get(issue.assignee_id), tx.settings)
    listed = issue_form.instruction_list(channel_instructions.of_issue(tx, issue.id), INSTRUCTION_CHARS_SHOWN)
    return View(view.text, view.blocks + listed)
