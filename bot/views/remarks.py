"""A remark is a line above a redrawn preview that says what the click did, or why it did nothing."""

from bot.slack import Json
from bot.views.blocks import View, section
from core.domain.copies import Outdated

_REMARK = "remark:"
OUTDATED = {
    Outdated.MORE_COMMENTS: "More of your comments joined this preview since that copy was drawn",
    Outdated.OTHER_TICKS: "The ticks were changed since that copy was drawn",
    Outdated.OTHER_ASSIGNEE: "The assignee was changed since that copy was drawn",
    Outdated.OTHER_AGENTS: "An agent that was ticked would no longer get this comment",
    Outdated.COUNTED_DOWN: "The countdown had already ended",
    Outdated.CLOSED: "This preview was already closed",
    Outdated.ENDED: "The run had already ended",
    Outdated.NOT_BEHIND: "The comment does not wait behind that run any more",
}


def under(remark: str, view: View) -> View:
    """Returns the view with a line above it that says what a click did."""
    return View(view.text, [section(remark) | {"block_id": f"{_REMARK}{len(view.blocks)}"}, *view.blocks])


def remarks_in(view: View | None) -> list[Json]:
    """Returns the lines that say what a click did, for a modal or Home, which draw the rest themselves."""
    return [block for block in view.blocks if block.get("block_id", "").startswith(_REMARK)] if view else []


def outdated(why: Outdated, what_did_not_happen: str) -> str:
    return f":information_source: {OUTDATED[why]}, so {what_did_not_happen}. This is how it stands."
