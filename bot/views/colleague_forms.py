"""The forms for an agent, for its Access, and for a team."""

import re

from bot.slack import Json
from bot.views import forms
from bot.views.blocks import context, handle, section, title
from core.admin import teams
from core.domain.records import AgentOrTeam, RuntimeRecord, TeamMember
from core.domain.roster import Roster

_PART = re.compile(rf"(.{{1,{forms.INPUT_CHARS}}})(?:\n|\Z)|(.{{1,{forms.INPUT_CHARS}}})", re.DOTALL)
ACCESS = [
    forms.option("owner", "Only me"),
    forms.option("listed", "Me and the people below"),
    forms.option("workspace", "The whole workspace", "Not guests, or people of other organisations"),
]


def agent(agent: AgentOrTeam, runtimes: list[RuntimeRecord]) -> Json:
    """`runtimes` are those that its owner may use."""
    names = [each.id for each in runtimes]
    chosen = agent.runtime if agent.id else next((each.id for each in runtimes if each.kind == "model"), None)
    picker = forms.search("Pick a runtime", forms.option(chosen, chosen) if chosen and chosen in names else None)
    icon_hint = "An emoji's name, such as mag, or the https:// address of an image."
    blocks = [
        *_profile(agent, "reviewer"),
        forms.field("icon", "Icon", forms.text(agent.icon[: forms.INPUT_CHARS]), icon_hint, optional=True),
        forms.field("runtime", "Runtime", picker, "The model or coding agent that does its work.")
        if runtimes
        else context("Its owner may use no runtime, so it cannot start. Runtimes are defined in `beckon.toml`."),
        *_instructions(agent, "What it does, and how. It reads this before every run."),
    ]
    if not agent.id:
        blocks.append(context("Only you can run it, until you share it."))
    return _form("agent", agent, blocks)


def access(agent: AgentOrTeam) -> Json:
    listed = list(agent.access) if isinstance(agent.access, tuple) else []
    level = "listed" if listed else str(agent.access or "owner")
    blocks = [
        section(f"{title(agent)}  {handle(agent)}\nWhoever may run it can use its runtime through it."),
        forms.field("access", "Who may run it", forms.choice(ACCESS, level, "radio_buttons")),
        forms.field("people", "People", forms.persons(listed), "Guests can be listed too.", optional=True),
    ]
    return forms.modal("access", "Share agent", blocks, "Save", id=agent.id)


def team(team: AgentOrTeam, roster: Roster, seats: list[TeamMember], names: dict[str, str]) -> Json:
    """Each of `seats` gets a field for its role. `names` are people's."""
    leader = roster.get(team.leader_id)
    agents = [forms.colleague_option(roster[seat.agent_id]) for seat in team.seats if seat.agent_id]
    people = [seat.member_id for seat in team.seats if seat.member_id]
    leader_hint = (
        "A mention of the team starts its leader, who hands out the work. Whoever may run it may run the team."
    )
    blocks = [
        *_profile(team, "delivery"),
        forms.field(
            "leader",
            "Leader",
            forms.search("Pick an agent", forms.colleague_option(leader) if leader else None),
            leader_hint,
        ),
        forms.field("agents", "Agents", forms.search_many("Pick agents", agents), optional=True, live=True),
        forms.field("people", "People", forms.persons(people), optional=True, live=True),
    ]
    for seat in seats[: teams.SEATS]:
        who = f"@{roster[seat.agent_id].handle}" if seat.agent_id else names[seat.member_id or ""]
        blocks.append(forms.field(role_field(seat), f"Role of {who}", forms.text(seat.role, 300), optional=True))
    return _form("team", team, blocks + _instructions(team, "For the leader: who does what, and when work is done."))


def role_field(seat: TeamMember) -> str:
    return f"role:{seat.agent_id or seat.member_id}"


def instruction_parts(text: str) -> dict[str, str]:
    """By field. An input holds 3,000 characters, so long instructions are cut at line ends, with a field to spare."""
    parts = [whole_lines or piece for whole_lines, piece in _PART.findall(text)]
    if not parts or len(parts[-1]) > forms.INPUT_CHARS // 2:
        parts.append("")
    return {f"instructions_{number}" if number > 1 else "instructions": part for number, part in enumerate(parts, 1)}


def _form(noun: str, colleague: AgentOrTeam, blocks: list[Json]) -> Json:
    heading, submit = (f"Edit {noun}", "Save") if colleague.id else (f"New {noun}", "Create")
    return forms.modal(noun, heading, blocks, submit, id=colleague.id)


def _profile(colleague: AgentOrTeam, example: str) -> list[Json]:
    return [
        forms.field(
            "handle", "Handle", forms.text(colleague.handle, 33), f"What people type after @, such as {example}."
        ),
        forms.field("name", "Name", forms.text(colleague.name, 80), optional=True),
        forms.field("description", "Description", forms.text(colleague.description, 300), optional=True),
    ]


def _instructions(colleague: AgentOrTeam, hint: str) -> list[Json]:
    return [
        forms.field(
            name,
            "Instructions, continued" if number else "Instructions",
            forms.text(part, multiline=True),
            "" if number else hint,
            optional=True,
        )
        for number, (name, part) in enumerate(instruction_parts(colleague.instructions).items())
    ]
