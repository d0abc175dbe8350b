"""This presenter reads the form that /beckon issue opens."""

from bot.slack import Json
from bot.views import issue_form
from core import issues
from core.domain import access
from core.domain.records import Member
from core.store import Tx


def form(tx: Tx, member_id: str, channel: str) -> Json | None:
    """Returns the form, or None for someone who may change nothing."""
    issue, member = issues.open_in(tx, channel), tx.get(Member, member_id)
    if not member.is_full and issue.dm_with != member.id:
        return None
    has_agents = bool(access.runnable_by(tx.roster, member))
    return issue_form.form(issue, tx.roster.get(issue.assignee_id), tx.settings, has_agents=has_agents)
