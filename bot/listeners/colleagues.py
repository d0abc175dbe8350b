"""The modals for agents and teams. One modal turns from the details into a form, and back."""

import re
from collections.abc import Callable
from functools import partial

from slack_bolt.async_app import AsyncAck, AsyncApp

from bot.listeners import Services, home, modals
from bot.listeners.modals import Form
from bot.slack import Json
from bot.views import cards, colleague_forms
from core.admin import agents, teams
from core.admin.agents import Profile
from core.domain import access
from core.domain.notices import Notice, Refusal, bad_field
from core.domain.records import Access, AccessChange, AgentOrTeam, Member, TeamMember
from core.store import Tx


def register(app: AsyncApp, services: Services) -> None:
    @app.action(re.compile(rf"^(?:{'|'.join(BUTTONS)})(?::|$)"))
    async def press(ack: AsyncAck, body: Json, action: Json) -> None:
        member_id, use_case = body["user"]["id"], BUTTONS[action["action_id"].partition(":")[0]]
        view = await modals.or_refusal(services.store.run(use_case, member_id, int(action["value"])))

        async def drawn() -> Json:
            return view

        if body["view"]["type"] == "home":
            await services.screens.open(body["trigger_id"], view)
        else:
            services.screens.update(body["view"], action["action_ts"], drawn)
            if use_case not in (_edit, _share):
                home.refresh(services, member_id)
        await ack()

    @app.action(re.compile("^(agents|people)$"), matchers=modals.within("team"))
    async def seat(ack: AsyncAck, body: Json, action: Json) -> None:
        async def with_roles() -> Json:
            await services.directory.ensure_members(*form.chosen("people"))
            return await services.store.run(_team_as_entered, form)

        form = Form.of(body)
        services.screens.update(form.view, action["action_ts"], with_roles)
        await ack()

    async def save(use_case: Callable[[Tx, Form], AgentOrTeam], form: Form) -> Json:
        def saved(tx: Tx) -> Json:
            news = ":white_check_mark: " + ("Saved." if form.about["id"] else "Created.")
            return _card(tx, form.member_id, use_case(tx, form).id, news)

        view = await services.store.run(saved)
        home.refresh(services, form.member_id)
        return view

    for name, use_case in {"agent": _save_agent, "access": _save_access, "team": _save_team}.items():
        modals.on_submit(app, services, name, partial(save, use_case))


def _card(tx: Tx, member_id: str, id: int, news: str = "") -> Json:
    member, colleague = tx.get(Member, member_id), tx.get(AgentOrTeam, id)
    if colleague not in access.visible_to(tx.roster, member):
        raise Refusal(Notice.GONE)
    return cards.card(tx.roster, member, colleague, tx.all(AccessChange, colleague_id=id), news)


def _edit(tx: Tx, member_id: str, id: int) -> Json:
    colleague = agents.managed(tx, member_id, id)
    if colleague.is_team:
        return _team_form(tx, colleague, list(colleague.seats))
    return colleague_forms.agent(colleague, agents.runtimes_for(tx, colleague.owner))


def _share(tx: Tx, member_id: str, id: int) -> Json:
    return colleague_forms.access(agents.managed(tx, member_id, id))


def _team_form(tx: Tx, team: AgentOrTeam, seats: list[TeamMember]) -> Json:
    people = tx.members(seat.member_id for seat in seats if seat.member_id)
    return colleague_forms.team(team, tx.roster, seats, {each.id: each.name for each in people})


def _team_as_entered(tx: Tx, form: Form) -> Json:
    team = agents.managed(tx, form.member_id, form.about["id"])
    return _team_form(tx, team, _seats(form, team))


def _seats(form: Form, team: AgentOrTeam | None) -> list[TeamMember]:
    """A member whose role has no field yet keeps the role that it had."""
    roles = {colleague_forms.role_field(seat): seat.role for seat in team.seats} if team else {}
    seats = [TeamMember("", agent_id=int(id)) for id in form.chosen("agents")]
    seats += [TeamMember("", member_id=id) for id in form.chosen("people")]
    fields = {colleague_forms.role_field(seat): seat for seat in seats}
    return [
        TeamMember(form.text(field).strip() if form.has(field) else roles.get(field, ""), seat.agent_id, seat.member_id)
        for field, seat in fields.items()
    ]


def _profile(tx: Tx, form: Form) -> Profile:
    old = tx.roster.get(form.about["id"])
    instructions = old.instructions if old else ""
    fields = [block["block_id"] for block in form.view["blocks"] if block["block_id"].startswith("instructions")]
    parts = [form.text(field) for field in fields]
    # Cutting into fields and joining again can add a line break, so untouched instructions stay as they are.
    if [*map(str.strip, parts)] != [*map(str.strip, colleague_forms.instruction_parts(instructions).values())]:
        instructions = "\n".join(filter(None, parts))
    return Profile(form.text("handle"), form.text("name"), form.text("icon"), form.text("description"), instructions)


def _save_agent(tx: Tx, form: Form) -> AgentOrTeam:
    tx.lock_workspace()
    return agents.save(tx, form.member_id, form.about["id"], _profile(tx, form), form.text("runtime") or None)


def _save_team(tx: Tx, form: Form) -> AgentOrTeam:
    tx.lock_workspace()
    seats = _seats(form, tx.roster.get(form.about["id"]))
    return teams.save(tx, form.member_id, form.about["id"], _profile(tx, form), int(form.text("leader")), seats)


def _save_access(tx: Tx, form: Form) -> AgentOrTeam:
    level, people, old = form.text("access"), tuple(form.chosen("people")), tx.get(AgentOrTeam, form.about["id"])
    if level == "owner" and people and people != old.access:
        raise bad_field("people", 'Choose "Me and the people below", or remove these people')
    granted: Access = people if level == "listed" else "workspace" if level == "workspace" else "owner"
    return agents.share(tx, form.member_id, old.id, granted)


BUTTONS: dict[str, Callable[[Tx, str, int], Json]] = {
    "agent_new": _edit,
    "team_new": lambda tx, member_id, _: _team_form(tx, agents.managed(tx, member_id, None), []),
    "colleague_open": _card,
    "colleague_edit": _edit,
    "colleague_share": _share,
    "colleague_archive": lambda tx, member_id, id: _card(
        tx, member_id, agents.set_archived(tx, member_id, id, True).id
    ),
    "colleague_restore": lambda tx, member_id, id: _card(
        tx, member_id, agents.set_archived(tx, member_id, id, False).id
    ),
    "colleague_take_over": lambda tx, member_id, id: _card(tx, member_id, agents.take_over(tx, member_id, id).id),
}
