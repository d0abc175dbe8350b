"""What the message shortcuts share: finding the message's thread, and opening a modal about it in time."""

from collections.abc import Awaitable, Callable

from slack_bolt.async_app import AsyncAck, AsyncRespond

from bot.listeners import Services, modals
from bot.slack import Json
from bot.views import commands
from core import issues
from core.domain.records import Discussion, Issue
from core.store import Tx


async def open(
    services: Services, ack: AsyncAck, body: Json, respond: AsyncRespond, draw: Callable[[str, Json], Awaitable[Json]]
) -> Json | None:
    """`draw` is given the member and the message's place. Returns the modal, if Slack opened it."""
    member_id, channel, message = body["user"]["id"], body["channel"]["id"], body["message"]

    async def view() -> Json:
        await services.ensure_known(member_id, channel)
        about = await services.store.run(_locate, channel, message.get("thread_ts") or message["ts"], message["ts"])
        return await draw(member_id, about)

    opened = await services.screens.open(body["trigger_id"], await modals.or_refusal(view()))
    await ack()
    if not opened:
        await respond(**vars(commands.busy("")), response_type="ephemeral")
    return opened


async def read_thread(services: Services, about: Json) -> None:
    """A thread from before the app joined is read only once its modal is open: a trigger would not last."""
    if about["is_read"]:
        return
    thread = await services.store.run(lambda tx: tx.get(Discussion, about["discussion"]))
    if not thread.is_known:
        channel = await services.store.run(lambda tx: tx.get(Issue, thread.issue_id).channel)
        await services.directory.read_thread(channel, thread.ts)


def _locate(tx: Tx, channel: str, thread_ts: str, ts: str) -> Json:
    thread = issues.discussion(tx, issues.open_in(tx, channel), thread_ts)
    return {"issue": thread.issue_id, "discussion": thread.id, "ts": ts, "is_read": thread.is_known}
