"""Who may run, manage and stop what. Pure."""

from collections.abc import Iterable, Iterator

from core.domain.records import Access, AgentOrTeam, Member, RuntimeRecord, Target
from core.domain.roster import Roster
from core.domain.states import Cause


def _admits(access: Access, owner: str | None, member: Member) -> bool:
    listed = member.is_full if access == "workspace" else access != "owner" and member.id in access
    return member.is_active and (member.id == owner or listed)


def may_run(roster: Roster, member: Member, colleague: AgentOrTeam) -> bool:
    """A team has its leader's Access."""
    agent = roster[colleague.leader_id] if colleague.leader_id else colleague
    return _admits(agent.access, agent.owner, member)


def may_manage(member: Member, colleague: AgentOrTeam) -> bool:
    return member.is_active and (member.is_admin or member.id == colleague.owner)


def may_use(member: Member, runtime: RuntimeRecord) -> bool:
    """Whether this member's agents may run on the runtime."""
    return _admits(runtime.access, runtime.owner, member)


def obstacle(roster: Roster, members: Iterable[Member], target: Target) -> Cause | None:
    """Why the target will not start for these members. Access comes first, so that a refusal gives nothing away."""
    agent, team = roster[target.agent_id], roster.get(target.team_id)
    if not all(may_run(roster, member, agent) for member in members):
        return Cause.NO_ACCESS
    if agent.archived or (team and team.archived):
        return Cause.ARCHIVED
    owner = roster.owners.get(agent.owner or "") or Member(id=agent.owner or "", name="")
    if not owner.is_active:
        return Cause.OWNER_GONE
    runtime = roster.runtime_of(agent.id)
    if not runtime:
        return Cause.NO_RUNTIME
    if not (agent.from_file and runtime.kind != "remote") and not may_use(owner, runtime):
        return Cause.RUNTIME_DENIED
    return Cause.RUNTIME_PROBLEM if runtime.problem else None


def callable_by(roster: Roster, *members: Member) -> Iterator[AgentOrTeam]:
    """The agents and teams that would start for all these members."""
    return (each for each in roster.colleagues if not obstacle(roster, members, roster.target(each.id)))


def visible_to(roster: Roster, member: Member) -> list[AgentOrTeam]:
    return [
        each
        for each in roster.colleagues
        if may_manage(member, each) or (not each.archived and may_run(roster, member, each))
    ]
