"""A message about something that a person owns goes to them, or else to the workspace's admins."""

from core.domain.records import Member
from core.store import Tx


def admins(tx: Tx) -> list[str]:
    return [each.id for each in tx.all(Member, is_admin=True, is_active=True)]


def to_tell(tx: Tx, owner_id: str | None) -> list[str]:
    """Returns the owner, or the admins if there is no owner or the owner is deactivated."""
    return [owner_id] if owner_id and tx.members([owner_id])[0].is_active else admins(tx)
