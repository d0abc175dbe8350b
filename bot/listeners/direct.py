"""This picker answers a direct message for which there is no agent yet."""

from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncRespond

from bot.listeners import TRY_AGAIN, Services, clicks
from bot.slack import Json
from bot.views import commands, notices
from core.domain.notices import Refusal
from core.inbound import direct_messages


def register(app: AsyncApp, services: Services) -> None:
    @app.action("dm_pick")
    async def pick(ack: AsyncAck, body: Json, action: Json, respond: AsyncRespond) -> None:
        comment_id, picked_id, picked = int(action["block_id"]), int(action["selected_option"]["value"]), None
        try:
            picked = await services.store.run(direct_messages.pick, body["user"]["id"], comment_id, picked_id)
            view = notices.picked(picked)
        except Refusal as refusal:
            view = notices.notice(refusal.notice, refusal.details)
        except TRY_AGAIN:
            view = commands.busy("")
        await ack()
        await (clicks.redraw if picked else clicks.tell)(services.slack, body, respond, view)
