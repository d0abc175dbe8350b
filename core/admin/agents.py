"""What people may do to agents from the chat. Teams share the profile, archiving and taking over."""

from dataclasses import dataclass, replace

from pydantic import ValidationError

from core.admin import roster_sync
from core.config import AgentConfig
from core.domain import access, handles
from core.domain.notices import Notice, Refusal, bad_field
from core.domain.records import Access, AgentOrTeam, Member, RuntimeRecord
from core.domain.roster import Roster
from core.store import Tx


@dataclass(frozen=True)
class Profile:
    """As it was typed."""

    handle: str
    name: str = ""
    icon: str = ""
    description: str = ""
    instructions: str = ""


def save(tx: Tx, member_id: str, id: int | None, profile: Profile, runtime: str | None) -> AgentOrTeam:
    """Without an id it makes a new agent, which only its maker may run. Without a runtime, it keeps its own."""
    agent = described(tx, member_id, id, profile)
    if agent.is_team:
        raise Refusal(Notice.GONE)
    if runtime and runtime not in [each.id for each in runtimes_for(tx, agent.owner)]:
        raise bad_field("runtime", "The agent's owner may not use that runtime. Pick another")
    return roster_sync.save(tx, replace(agent, runtime=runtime or agent.runtime), by=member_id)


def share(tx: Tx, member_id: str, id: int, to: Access) -> AgentOrTeam:
    tx.lock_workspace()
    agent = managed(tx, member_id, id)
    if agent.owner != member_id or agent.is_team:
        raise Refusal(Notice.MAY_NOT_SHARE)
    if not to:
        raise bad_field("people", "Pick at least one person, or choose another Access")
    return roster_sync.save(tx, replace(agent, access=to), by=member_id)


def set_archived(tx: Tx, member_id: str, id: int, archived: bool) -> AgentOrTeam:
    tx.lock_workspace()
    return roster_sync.save(tx, replace(managed(tx, member_id, id), archived=archived), by=member_id)


def take_over(tx: Tx, member_id: str, id: int) -> AgentOrTeam:
    """The Access stays as it was."""
    tx.lock_workspace()
    colleague = managed(tx, member_id, id)
    if not is_orphan(tx.roster, colleague):
        raise Refusal(Notice.MAY_NOT_TAKE_OVER)
    return roster_sync.save(tx, replace(colleague, owner=member_id), by=member_id)


def is_orphan(roster: Roster, colleague: AgentOrTeam) -> bool:
    owner = roster.owners.get(colleague.owner or "")
    return not colleague.owner or bool(owner and not owner.is_active)


def runtimes_for(tx: Tx, owner_id: str | None) -> list[RuntimeRecord]:
    owner = tx.roster.owners.get(owner_id or "") or tx.find(Member, id=owner_id or "")
    owner = owner or Member(id=owner_id or "", name="")
    return [each for each in tx.roster.runtimes.values() if access.may_use(owner, each)]


def managed(tx: Tx, member_id: str, id: int | None) -> AgentOrTeam:
    """The agent or team, if this member may change it. Without an id, a blank one of their own."""
    member = tx.get(Member, member_id)
    if not id:
        if not (member.is_full and member.is_active):
            raise Refusal(Notice.MAY_NOT_CREATE)
        return AgentOrTeam(handle="", name="", owner=member.id)
    colleague = tx.get(AgentOrTeam, id)
    if not access.may_manage(member, colleague):
        raise Refusal(Notice.MAY_NOT_MANAGE)
    if colleague.from_file:
        raise Refusal(Notice.READ_ONLY)
    return colleague


def described(tx: Tx, member_id: str, id: int | None, profile: Profile) -> AgentOrTeam:
    """The agent or team with its new profile, which is held to the same rules as one in the file. Not yet saved."""
    tx.lock_workspace()
    old = managed(tx, member_id, id)
    try:
        handle = handles.check(profile.handle)
    except ValueError as error:
        raise bad_field("handle", str(error)) from None
    if (other := tx.roster.by_handle(handle)) and other.id != old.id:
        raise bad_field("handle", f"@{handle} is taken. Archived agents and teams keep their handles too")
    try:
        checked = AgentConfig(
            name=" ".join(profile.name.split()) or handle,
            icon=profile.icon.strip() or old.icon,
            description=" ".join(profile.description.split()),
            instructions=profile.instructions,
            access="workspace",
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise bad_field(str(first["loc"][0]), first["msg"].removeprefix("Value error, ")) from None
    return replace(old, handle=handle, **checked.model_dump(include={"name", "icon", "description", "instructions"}))
