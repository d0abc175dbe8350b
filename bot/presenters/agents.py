"""These functions read what the details, forms and pickers of agents and teams show."""

import json
from collections.abc import Callable
from typing import Any

from bot.slack import Json
from bot.views import cards, colleague_forms, forms
from core.admin import agents, teams
from core.domain import access
from core.domain.notices import Notice, Refusal
from core.domain.records import AccessChange, AgentOrTeam, Member
from core.domain.roster import search
from core.spend import budgets
from core.store import Tx


def card(tx: Tx, member_id: str, id: int, news: str = "") -> Json:
    member, subject = tx.get(Member, member_id), tx.get(AgentOrTeam, id)
    if subject not in access.visible_to(tx.roster, member):
        raise Refusal(Notice.GONE)
    over_budget = budgets.obstacle(tx, [member], tx.roster.target(id).agent_id)
    return cards.card(tx.roster, member, subject, tx.all(AccessChange, colleague_id=id), news, over_budget)


def card_after(use_case: Callable[..., AgentOrTeam], *entered: Any, news: str = "") -> Callable[[Tx, str, int], Json]:
    """Returns a function that runs the use case, and reads the card of its result in the same transaction."""
    return lambda tx, member_id, id: card(tx, member_id, use_case(tx, member_id, id, *entered).id, news)


def edit_form(tx: Tx, member_id: str, id: int) -> Json:
    subject = agents.managed(tx, member_id, id)
    if subject.is_team:
        people = tx.members(each.member_id for each in subject.seats if each.member_id)
        return colleague_forms.team(subject, tx.roster, list(subject.seats), {each.id: each.name for each in people})
    return colleague_forms.agent(subject, agents.runtimes_for(tx, subject.owner), agents.tools_for(tx, subject.owner))


def new_team_form(tx: Tx, member_id: str, _: int) -> Json:
    blank = agents.managed(tx, member_id, None)
    if not access.runnable_by(tx.roster, tx.get(Member, member_id)):
        return forms.message("A team needs a leader, and there is no agent that you may run. Make one first.")
    return colleague_forms.team(blank, tx.roster, [], {})


def share_form(tx: Tx, member_id: str, id: int, groups: dict[str, str] | None) -> Json:
    """Returns the Share form. It leaves out the empty groups that Beckon keeps for Slack's @ suggestions."""
    empty = {each.own_group for each in tx.roster.colleagues}
    offered = None if groups is None else {id: name for id, name in groups.items() if id not in empty}
    return colleague_forms.access(agents.managed(tx, member_id, id), offered)


def with_role_fields(tx: Tx, member_id: str, view: Json, chosen: list[str]) -> Json:
    """Returns a team's open form with a role field for each chosen member."""
    team = agents.managed(tx, member_id, json.loads(view["private_metadata"])["id"])
    roles = {teams.key_of(each): each.role for each in team.seats}
    members = [teams.member_for(key, roles.get(key, "")) for key in chosen]
    people = tx.members(each.member_id for each in members if each.member_id)
    return colleague_forms.with_roles(view, team, tx.roster, members, {each.id: each.name for each in people})


def options(tx: Tx, member_id: str, query: str, *, with_teams: bool) -> list[Json]:
    """Returns the agents, and perhaps teams, that the member may run. Saving checks that again."""
    found = search(access.runnable_by(tx.roster, tx.get(Member, member_id)), query)
    return [forms.colleague_option(each) for each in found if with_teams or not each.is_team]


def runtime_options(tx: Tx, member_id: str, agent_id: int, query: str) -> list[Json]:
    usable = agents.runtimes_for(tx, agents.managed(tx, member_id, agent_id).owner)
    return [forms.option(each.id, each.id) for each in usable if query.strip().lower() in each.id]
