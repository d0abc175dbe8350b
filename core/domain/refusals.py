"""This pure rule says whom to ask when an agent will not start."""

from core.domain import access
from core.domain.records import Target
from core.domain.roster import Roster
from core.domain.states import Cause

_OF_RUNTIME = (Cause.RUNTIME_PROBLEM, Cause.TOOL_PROBLEM, Cause.WORKER_TOO_OLD)
_OF_AGENT = (Cause.NO_ACCESS, Cause.ARCHIVED, Cause.NO_RUNTIME, Cause.RUNTIME_DENIED, Cause.TOOL_DENIED)
OWNERS_CAN_FIX = (*_OF_AGENT, *_OF_RUNTIME)  # the wording of any other cause says what to do


def whom_to_ask(roster: Roster, target: Target, cause: Cause | None) -> str | None:
    """Returns the person who can remove the obstacle. With none, it takes an admin."""
    runtime, team = roster.runtime_of(target.agent_id), roster.get(target.team_id)
    if cause in _OF_RUNTIME and runtime and runtime.owner:
        return runtime.owner
    blocked = team if cause == Cause.ARCHIVED and team and team.archived else roster[target.agent_id]
    return blocked.owner if access.owner_of(roster, blocked).is_active else None
