"""What all modals share: reading what was entered, opening one, and answering a submission."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from slack_bolt.async_app import AsyncAck, AsyncApp

from bot import markup
from bot.listeners import TRY_AGAIN, Services
from bot.slack import Json
from bot.views import forms, notices
from core.domain.notices import Notice, Refusal


@dataclass(frozen=True)
class Form:
    """A modal as an action or a submission found it."""

    member_id: str
    view: Json

    @classmethod
    def of(cls, body: Json) -> "Form":
        return cls(body["user"]["id"], body["view"])

    @classmethod
    def blank(cls, member_id: str, about: Json) -> "Form":
        return cls(member_id, {"private_metadata": json.dumps(about), "blocks": []})

    @property
    def about(self) -> Json:
        return dict(json.loads(self.view["private_metadata"]))

    def has(self, block_id: str) -> bool:
        return any(block.get("block_id") == block_id for block in self.view["blocks"])

    def text(self, block_id: str) -> str:
        """What was typed, as markup if it is rich text, or the one thing that was chosen."""
        match self._entry(block_id):
            case {"rich_text_value": dict(block)}:
                return markup.rich_markup(block)
            case {"value": str(value)} | {"selected_user": str(value)} | {"selected_option": {"value": str(value)}}:
                return value
        return ""

    def chosen(self, block_id: str) -> list[str]:
        entry = self._entry(block_id)
        return entry.get("selected_users") or [option["value"] for option in entry.get("selected_options") or ()]

    def _entry(self, block_id: str) -> Json:
        return next(iter(self.view.get("state", {}).get("values", {}).get(block_id, {}).values()), {})


def within(name: str) -> list[Callable[..., Awaitable[bool]]]:
    """Bolt's matchers for an action in the view with this callback id."""

    async def matches(body: Json) -> bool:
        return bool(body.get("view", {}).get("callback_id") == name)

    return [matches]


async def or_refusal(view: Awaitable[Json]) -> Json:
    """The view, or a modal that says why not."""
    try:
        return await view
    except Refusal as refusal:
        return forms.message(notices.words(refusal.notice, refusal.details))
    except TRY_AGAIN:
        return forms.message(notices.WORDING[Notice.BUSY])


def on_submit(app: AsyncApp, services: Services, name: str, save: Callable[[Form], Awaitable[Any]]) -> None:
    """`save` returns the view that follows, if any. A refusal shows on a field, and the modal stays as it was."""

    @app.view(name)
    async def submit(ack: AsyncAck, body: Json) -> None:
        form = Form.of(body)
        try:
            await services.ensure_known(form.member_id)
            view = await save(form)
        except (Refusal, *TRY_AGAIN) as failure:
            refusal = failure if isinstance(failure, Refusal) else Refusal(Notice.BUSY)
            inputs = [block["block_id"] for block in form.view["blocks"] if block["type"] == "input"]
            field = refusal.details["field"] if refusal.details.get("field") in inputs else inputs[0]
            words = markup.unescape(notices.words(refusal.notice, refusal.details)).replace("`", "")
            await ack(response_action="errors", errors={field: words})
        else:
            await (ack(response_action="update", view=view) if view else ack())
