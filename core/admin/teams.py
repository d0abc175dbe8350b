"""Makes and changes teams from the chat."""

from dataclasses import replace

from core.admin import agents, roster_sync
from core.admin.agents import Profile
from core.domain import access
from core.domain.notices import Notice, Refusal, bad_field
from core.domain.records import AgentOrTeam, Member, TeamMember
from core.store import Tx

SEATS = 50


def save(
    tx: Tx, member_id: str, id: int | None, profile: Profile, leader_id: int, seats: list[TeamMember]
) -> AgentOrTeam:
    """Only agents that the member may run can be added. Those that are in the team already may stay."""
    team = agents.described(tx, member_id, id, replace(profile, icon=":busts_in_silhouette:"))
    if id and not team.is_team:
        raise Refusal(Notice.GONE)
    if leader_id != team.leader_id:
        _check_newcomer(tx, member_id, leader_id, "leader")
    for agent_id in {seat.agent_id for seat in seats} - {seat.agent_id for seat in team.seats}:
        if agent_id:
            _check_newcomer(tx, member_id, agent_id, "agents")
    if any(seat.agent_id == leader_id for seat in seats):
        raise bad_field("agents", "The leader is in the team already. Remove it here")
    if len(seats) > SEATS:
        raise bad_field("agents", f"A team has at most {SEATS} members")
    return roster_sync.save(tx, replace(team, leader_id=leader_id, seats=tuple(seats)), by=member_id)


def _check_newcomer(tx: Tx, member_id: str, agent_id: int, field: str) -> None:
    agent = tx.roster.get(agent_id)
    if not agent or agent.is_team or agent.archived or not access.may_run(tx.roster, tx.get(Member, member_id), agent):
        raise bad_field(field, "Pick only agents that you may run, and that are not archived")
