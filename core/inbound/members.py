"""Keeps what is known of people."""

from core.domain import access
from core.domain.records import Member
from core.domain.states import Cause, PreviewMode
from core.queueing import runs
from core.store import Tx


def learn(tx: Tx, *members: Member, only_known: bool = False) -> None:
    """The agents of someone who is deactivated stop, until an admin takes them over."""
    for new in members:
        facts = {name: vars(new)[name] for name in ("name", "is_full", "is_admin", "is_active")}
        old = tx.find(Member, id=new.id)
        owned = [each for each in tx.roster.colleagues if each.owner == new.id]
        if old and facts.items() <= vars(old).items():
            continue
        if old:
            tx.change(old, **facts)
        elif owned or not only_known:
            tx.add(new)
        if owned:
            tx.roster_changed()
        for agent in [each for each in owned if access.is_stopped_with_owner(tx.roster, each)]:
            runs.halt_all(tx, Cause.OWNER_GONE, agent_id=agent.id)


def set_preview(tx: Tx, member_id: str, mode: PreviewMode | None) -> None:
    tx.change(tx.get(Member, member_id), preview=mode)
