"""A comment that adds no new agent joins its author's open preview, so that quick messages make one run.

Thousands of comments may join one preview after downtime, so nothing here reads all of a preview's triggers.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from core.domain.records import Preview, Trigger
from core.domain.states import PreviewMode, PreviewState, TriggerState
from core.store import Tx, tables

_column = tables.triggers.c
_FIRST = sa.select(_column.id).where(_column.preview_id == sa.bindparam("preview_id")).limit(1)
_FIRST_IN_STATE = _FIRST.where(_column.state == sa.bindparam("state"))
_OF_AGENT = _FIRST_IN_STATE.where(_column.agent_id == sa.bindparam("agent_id"), _column.watches == 0)
_OF_FALLBACK = _FIRST_IN_STATE.where(_column.watches != 0)
_IN_DISCUSSION = _FIRST.where(_column.discussion_id == sa.bindparam("discussion_id"))


def undecided(tx: Tx, member_id: str, issue_id: int, discussion_id: int | None = None) -> list[Preview]:
    """Returns the member's open previews, newest first: in the whole issue, or of comments in one discussion."""
    found = tx.all(Preview, member_id=member_id, state=PreviewState.OPEN, issue_id=issue_id)[::-1]
    if not discussion_id:
        return found
    return [each for each in found if tx.column(_IN_DISCUSSION, preview_id=each.id, discussion_id=discussion_id)]


def find(tx: Tx, proposed: Preview, triggers: Sequence[Trigger]) -> Preview | None:
    """Returns the open preview that has all of these triggers' agents ticked. A suggestion always counts as new."""
    if proposed.is_assignment or proposed.mode == PreviewMode.OFF or any(each.is_offer for each in triggers):
        return None
    wanted = {each.agent_id for each in triggers if each.state == TriggerState.HELD and not each.watches}
    thread = proposed.discussion_id if proposed.in_thread else None
    for preview in undecided(tx, proposed.member_id, proposed.issue_id, thread):
        if _is_alike(preview, proposed) and all(
            tx.column(_OF_AGENT, preview_id=preview.id, agent_id=id, state=TriggerState.HELD) for id in wanted
        ):
            return preview
    return None


def has_fallback_unticked(tx: Tx, preview: Preview) -> bool:
    return bool(tx.column(_OF_FALLBACK, preview_id=preview.id, state=TriggerState.UNTICKED))


def _is_alike(preview: Preview, proposed: Preview) -> bool:
    """Whether both are in one place and wait for the same reason.

    An assignment may be left unstarted on purpose, and must not hold up what its author says next.
    """
    if preview.is_assignment or (preview.in_thread and not proposed.in_thread):
        return False
    return (preview.is_late, preview.is_by_tool) == (proposed.is_late, proposed.is_by_tool)
