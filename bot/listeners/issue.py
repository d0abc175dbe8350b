"""Saves the form that /beckon issue opens."""

from slack_bolt.async_app import AsyncApp

from bot import markup
from bot.listeners import Services, commands, modals
from bot.listeners.modals import Form
from core import issues
from core.admin import issue_settings
from core.domain.notices import bad_field
from core.domain.records import AgentOrTeam, Issue
from core.domain.states import Merge, PreviewMode
from core.store import Tx


def register(app: AsyncApp, services: Services) -> None:
    async def save(form: Form) -> None:
        await services.check_membership(form.member_id, form.about["issue"])
        await services.store.run(_save, form)

    modals.on_submit(app, services, "issue", save)


def _save(tx: Tx, form: Form) -> None:
    """All of it or nothing. The assignee comes last, so that its preview follows the new settings."""
    who = (tx, form.member_id, issues.open_in(tx, tx.get(Issue, form.about["issue"]).channel).channel)
    changed = {name: form.text(name).strip() for name, was in form.about["was"].items() if form.text(name) != was}
    if "status" in changed:
        if not changed["status"]:
            raise bad_field("status", "Write a status, such as in review")
        issue_settings.set_status(*who, changed["status"])
    if "preview" in changed:
        issue_settings.set_preview(*who, commands.choice(PreviewMode, changed["preview"]))
    if "merge" in changed:
        issue_settings.set_merge(*who, commands.choice(Merge, changed["merge"]))
    if "fallback" in changed:
        try:
            issue_settings.set_fallback(*who, commands.seconds(changed["fallback"].lower() or "default"))
        except commands.Misused:
            raise bad_field("fallback", "Enter a whole number of seconds, from 0 to 86400") from None
    note = form.text("note").strip()
    if changed.get("assignee") and changed.get("person"):
        raise bad_field("person", "An issue has one assignee. Pick an agent or team, or a person")
    if changed.get("assignee"):
        issue_settings.assign(*who, tx.get(AgentOrTeam, int(changed["assignee"])).id, markup.escape(note), note)
    elif changed.get("person"):
        issue_settings.assign_to_member(*who, changed["person"], markup.escape(note))
    elif note:
        raise bad_field("note", "A note goes to a new assignee. Pick one, or remove the note")
    elif changed.keys() & {"assignee", "person"}:
        issue_settings.unassign(*who)
