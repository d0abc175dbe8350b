"""The form for an issue changes several of its settings at once: all of them, or none."""

from collections.abc import Mapping
from typing import Any

from core import issues
from core.admin import issue_settings
from core.domain.notices import bad_field
from core.domain.records import AgentOrTeam, Issue
from core.inbound import channel_instructions
from core.store import Tx


def apply(tx: Tx, member_id: str, issue_id: int, changes: Mapping[str, Any], note: str, note_markup: str) -> None:
    """Sets what is in `changes`, where "instructions" has the ids of those to remove.

    The assignee comes last, so that its preview follows the new settings.
    """
    who = (tx, member_id, issues.open_in(tx, tx.get(Issue, issue_id).channel).channel)
    channel_instructions.remove(tx, member_id, changes.get("instructions", ()))
    if "status" in changes:
        if not changes["status"]:
            raise bad_field("status", "Write a status, such as in review")
        issue_settings.set_status(*who, changes["status"])
    if "preview" in changes:
        issue_settings.set_preview(*who, changes["preview"])
    if "merge" in changes:
        issue_settings.set_merge(*who, changes["merge"])
    if "fallback" in changes:
        issue_settings.set_fallback(*who, changes["fallback"])
    if changes.get("assignee") and changes.get("person"):
        raise bad_field("person", "An issue has one assignee. Pick an agent or team, or a person")
    if changes.get("assignee"):
        issue_settings.assign(*who, tx.get(AgentOrTeam, int(changes["assignee"])).id, note_markup, note)
    elif changes.get("person"):
        issue_settings.assign_to_member(*who, changes["person"], note_markup)
    elif note:
        raise bad_field("note", "A note goes to a new assignee. Pick one, or remove the note")
    elif changes.keys() & {"assignee", "person"}:
        issue_settings.unassign(*who)
