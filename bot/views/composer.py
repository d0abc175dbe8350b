"""Draws the modals in which a reply or a note is written."""

from bot.slack import Json
from bot.views import forms, lines
from bot.views.blocks import context, label, section
from bot.views.previews import RULES
from core.domain.records import Trigger
from core.domain.states import Rule, Source, TriggerState
from core.reports.trigger_rows import TriggerRow

RUN = forms.option("run", "Run")


def reply(about: Json, rule: Rule, rows: list[TriggerRow], *, can_pick: bool = True) -> Json:
    """Returns the modal for a reply. Its inputs never change, so an update keeps what is in them."""
    typing = {"dispatch_action_config": {"trigger_actions_on": ["on_character_entered"]}}
    picker = forms.search_many("Pick agents or teams", [])
    mention = forms.field(
        "mentions", "Mention", picker, "Their handles go before your reply.", optional=True, live=True
    )
    blocks = [
        forms.field("comment", "Your reply", _editor("Write a reply. Mention agents by @handle") | typing, live=True),
        mention if can_pick else context("No agent is shared with you yet. Ask an agent's owner to share it."),
        {"type": "divider"},
        section(f"*Who runs* if you send this?\n{'' if rows else 'Nobody. '}{RULES[rule]}"),
        *(lines.row(row, _toggle(row), is_open=True) | {"block_id": row_id(row.trigger)} for row in rows),
        context("Nothing is posted until you press *Send*."),
    ]
    return forms.modal("reply", "Reply with preview", blocks, "Send", **about)


def note(about: Json) -> Json:
    hint = "People in the channel see it. It wakes no agent, and agents never read it."
    return forms.modal(
        "note", "Add note", [forms.field("comment", "Your note", _editor("Write a note"), hint)], "Post", **about
    )


def row_id(trigger: Trigger) -> str:
    """Returns a row's block id. Slack keeps a checkbox while that lasts, so an offer and a mention differ."""
    kind = {Source.OFFER: "offer", Source.FALLBACK: "fallback"}.get(trigger.source, "agent")
    return f"{'blocked' if trigger.cause else kind}:{trigger.agent_id}"


def is_row(block_id: str) -> bool:
    return is_kept(block_id) or block_id.startswith(("offer:", "blocked:"))


def is_kept(block_id: str) -> bool:
    """Whether this row's untick is remembered when the row leaves. An offer begins unticked anyway."""
    return block_id.startswith(("agent:", "fallback:"))


def _toggle(row: TriggerRow) -> Json | None:
    """Returns a checkbox, whose state is part of the submission whether or not an update came in between."""
    ticked = {"initial_options": [RUN]} if row.trigger.state == TriggerState.HELD else {}
    action_id = "reply_toggle_fallback" if row.watches else f"reply_toggle:{row.agent.handle}"
    return None if row.trigger.cause else {"type": "checkboxes", "action_id": action_id, "options": [RUN], **ticked}


def _editor(placeholder: str) -> Json:
    return {"type": "rich_text_input", "placeholder": label(placeholder), "focus_on_load": True}
