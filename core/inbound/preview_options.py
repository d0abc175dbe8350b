"""These are the changes of settings that a preview offers. Each also decides the preview that it was offered in."""

from core.domain.copies import Copy, Outdated
from core.domain.records import Discussion, Member
from core.domain.states import PreviewMode
from core.inbound import members, thread_commands
from core.queueing import previews
from core.store import Tx


def switch_to_auto(tx: Tx, member_id: str, preview_id: int, copy: Copy | None) -> Outdated | None:
    """Starts the preview, and from now on skips this person's previews of what cannot surprise."""
    outdated = previews.start(tx, member_id, preview_id, copy)
    members.set_preview(tx, member_id, PreviewMode.AUTO)
    return outdated


def mute(tx: Tx, member_id: str, preview_id: int, copy: Copy | None) -> Outdated | None:
    """Cancels the preview, and mutes its thread."""
    thread = tx.get(Discussion, previews.own(tx, member_id, preview_id).discussion_id)
    if not thread.is_muted:
        thread_commands.mute(tx, thread, tx.get(Member, member_id))
    return previews.cancel(tx, member_id, preview_id, copy)
