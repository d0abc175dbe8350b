"""Listens for the buttons under a coding agent's change."""

from slack_bolt.async_app import AsyncAck, AsyncApp

from bot.listeners import Services, modals
from bot.listeners.clicks import Click
from bot.presenters import changes
from bot.slack import Json
from core.execution import publishing
from core.store import Tx


def register(app: AsyncApp, services: Services) -> None:
    async def draw(member_id: str, value: str) -> Json:
        await services.ensure_known(member_id)
        change_id = int(value) if value.isdecimal() and len(value) < 19 else 0
        return await services.store.run(changes.diff, member_id, change_id)

    @app.action("code_diff")
    async def view_diff(ack: AsyncAck, body: Json, action: Json) -> None:
        view = await modals.or_refusal(draw(body["user"]["id"], action.get("value", "")))
        await services.screens.open(body["trigger_id"], view)
        await ack()


def publish(tx: Tx, click: Click) -> None:
    publishing.request(tx, click.member_id, click.id, click.thread_ts)
