"""A card shows the details of one agent or team, with the buttons that its reader may use."""

from datetime import UTC, datetime

from bot.markup import escape
from bot.slack import Json
from bot.views import commands, forms
from bot.views.blocks import actions, button, clip, context, handle, label, people, section, title
from bot.views.notices import CAUSES, WORDING
from core.admin import agents
from core.domain import access
from core.domain.notices import Notice
from core.domain.records import Access, AccessChange, AgentOrTeam, Member, TeamMember
from core.domain.roster import Roster
from core.domain.states import Cause
from core.spend.totals import dollars

CHANGES_SHOWN = 10
INSTRUCTIONS_SHOWN = 1000


def card(
    roster: Roster,
    reader: Member,
    colleague: AgentOrTeam,
    changes: list[AccessChange],
    news: str = "",
    over_budget: Cause | None = None,
) -> Json:
    """Builds the card. Only those who manage the agent see its instructions, budget and changes."""
    summary = f"{title(colleague)}  {handle(colleague)} · {state(roster, reader, colleague, over_budget)}"
    facts = [f"*Owner:* {_owner(colleague.owner)}"]
    if colleague.is_team:
        facts += [
            "*Who may run it:* whoever may run its leader",
            "*Members:*" if colleague.seats else "*Members:* none",
        ]
        facts += [_team_member(roster, reader, each) for each in colleague.seats]
    else:
        facts += [f"*Who may run it:* {_access(colleague.access)}", f"*Runtime:* {escape(colleague.runtime or 'none')}"]
        facts.append(f"*Tools:* {', '.join(f'`{name}`' for name in colleague.tools) or 'none'}")
    manages = access.may_manage(reader, colleague)
    if manages and colleague.monthly_usd is not None:
        facts.append(f"*Budget:* {dollars(colleague.monthly_usd)} a month")
    blocks = [section(news)] if news else []
    blocks += [section(f"{summary}\n{escape(colleague.description)}".strip()), section("\n".join(facts))]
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


def state(roster: Roster, reader: Member, colleague: AgentOrTeam, over_budget: Cause | None = None) -> str:
    """Says whether the agent or team would start for this reader. `over_budget` is a budget that is spent."""
    if colleague.archived:
        return "archived"
    if access.is_stopped_with_owner(roster, colleague):
        return "stopped: its owner's account is deactivated"
    if not access.may_run(roster, reader, colleague):
        return "you may manage it, but not run it"
    if over_budget:
        return f"will not start: {CAUSES[over_budget]}"
    return commands.availability(roster, reader, colleague)


def _buttons(roster: Roster, reader: Member, subject: AgentOrTeam) -> list[Json]:
    buttons = [button("Edit", "colleague_edit", subject.id)]
    if subject.owner == reader.id and not subject.is_team:
        buttons.append(button("Share", "colleague_share", subject.id))
    if agents.is_orphan(roster, subject):
        buttons.append(button("Take over", "colleague_take_over", subject.id, "primary"))
    if subject.archived:
        return [*buttons, button("Restore", "colleague_restore", subject.id, "primary")]
    consequence = "It can no longer be asked" + ("" if subject.is_team else ", and its unfinished runs stop")
    confirm = {
        "title": label(f"Archive @{subject.handle}?"),
        "text": label(f"{consequence}. You can restore it later.", 300),
        "confirm": label("Archive"),
        "deny": label("Keep it"),
        "style": "danger",
    }
    return [*buttons, button("Archive", "colleague_archive", subject.id, "danger") | {"confirm": confirm}]


def _team_member(roster: Roster, reader: Member, member: TeamMember) -> str:
    who = f"<@{member.member_id}>"
    if agent := roster.get(member.agent_id):
        is_visible = access.may_run(roster, reader, agent) or access.may_manage(reader, agent)
        who = handle(agent) if is_visible else "an agent that you may not run"
    return f"• {who}" + (f": {clip(escape(member.role), 100)}" if member.role else "")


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
