"""The details of one agent or team, with the buttons that its reader may use."""

from datetime import UTC, datetime

from bot.markup import escape
from bot.slack import Json
from bot.views import commands, forms
from bot.views.blocks import actions, button, clip, context, handle, label, people, section, title
from bot.views.notices import WORDING
from core.admin import agents
from core.domain import access
from core.domain.notices import Notice
from core.domain.records import Access, AccessChange, AgentOrTeam, Member, TeamMember
from core.domain.roster import Roster

CHANGES_SHOWN = 10
INSTRUCTIONS_SHOWN = 1000


def card(roster: Roster, reader: Member, colleague: AgentOrTeam, changes: list[AccessChange], news: str = "") -> Json:
    """Instructions and the record of changes are for those who manage it."""
    summary = f"{title(colleague)}  {handle(colleague)} · {state(roster, reader, colleague)}"
    facts = [f"*Owner:* {_owner(colleague.owner)}"]
    if colleague.is_team:
        facts += [
            "*Who may run it:* whoever may run its leader",
            "*Members:*" if colleague.seats else "*Members:* none",
        ]
        facts += [_seat(roster, reader, seat) for seat in colleague.seats]
    else:
        facts += [f"*Who may run it:* {_access(colleague.access)}", f"*Runtime:* {escape(colleague.runtime or 'none')}"]
    blocks = [section(news)] if news else []
    blocks += [section(f"{summary}\n{escape(colleague.description)}".strip()), section("\n".join(facts))]
    manages = access.may_manage(reader, colleague)
    if manages and colleague.instructions:
        blocks.append(section(f"*Instructions*\n{clip(escape(colleague.instructions), INSTRUCTIONS_SHOWN)}"))
    if colleague.from_file or not manages:
        blocks.append(context(WORDING[Notice.READ_ONLY if colleague.from_file else Notice.MAY_NOT_MANAGE]))
    else:
        blocks.append(actions(*_buttons(roster, reader, colleague)))
    if manages and not colleague.is_team and changes:
        blocks += [{"type": "divider"}, section("*Changes of Access and owner*")]
        blocks += [context(_change(each)) for each in reversed(changes[-CHANGES_SHOWN:])]
    return forms.modal("card", "Team" if colleague.is_team else "Agent", blocks, id=colleague.id)


def state(roster: Roster, reader: Member, colleague: AgentOrTeam) -> str:
    if colleague.archived:
        return "archived"
    if agents.is_orphan(roster, colleague) and colleague.owner and not colleague.is_team:
        return "stopped: its owner's account is deactivated"
    if not access.may_run(roster, reader, colleague):
        return "you may manage it, but not run it"
    return commands.availability(roster, reader, colleague)


def _buttons(roster: Roster, reader: Member, colleague: AgentOrTeam) -> list[Json]:
    buttons = [button("Edit", "colleague_edit", colleague.id)]
    if colleague.owner == reader.id and not colleague.is_team:
        buttons.append(button("Share", "colleague_share", colleague.id))
    if agents.is_orphan(roster, colleague):
        buttons.append(button("Take over", "colleague_take_over", colleague.id, "primary"))
    if colleague.archived:
        return [*buttons, button("Restore", "colleague_restore", colleague.id, "primary")]
    consequence = "It can no longer be asked" + ("" if colleague.is_team else ", and its unfinished runs stop")
    confirm = {
        "title": label(f"Archive @{colleague.handle}?"),
        "text": label(f"{consequence}. You can restore it later.", 300),
        "confirm": label("Archive"),
        "deny": label("Keep it"),
        "style": "danger",
    }
    return [*buttons, button("Archive", "colleague_archive", colleague.id, "danger") | {"confirm": confirm}]


def _seat(roster: Roster, reader: Member, seat: TeamMember) -> str:
    who = f"<@{seat.member_id}>"
    if agent := roster.get(seat.agent_id):
        is_visible = access.may_run(roster, reader, agent) or access.may_manage(reader, agent)
        who = handle(agent) if is_visible else "an agent that you may not run"
    return f"• {who}" + (f": {clip(escape(seat.role), 100)}" if seat.role else "")


def _owner(member_id: str | None) -> str:
    return f"<@{member_id}>" if member_id else "nobody"


def _access(granted: Access) -> str:
    if isinstance(granted, tuple):
        return f"its owner and {people(granted)}"
    return "only its owner" if granted == "owner" else "the whole workspace"


def _change(change: AccessChange) -> str:
    when = (
        f"<!date^{int(change.at)}^{{date_short}} {{time}}|{datetime.fromtimestamp(change.at, UTC):%Y-%m-%d %H:%M} UTC>"
    )
    who = f"<@{change.member_id}>" if change.member_id else "`beckon.toml`"
    return f"{when} · by {who} · Owner: {_owner(change.owner)} · Access: {_access(change.access)}"
