"""`beckon run` without catch-up and, with --ack-first, with events acked before they are stored.

Catch-up reads from history what an early ack has lost, so the two orders can be told apart only without it.
"""

import asyncio
import sys
from unittest.mock import patch

from slack_bolt import BoltResponse

from bot.cli import serve
from bot.inbound.catch_up import CatchUp
from bot.listeners import events


async def never(_):
    await asyncio.Future()


def acking_first(services, middleware=events.middleware):
    store_then_ack, storing = middleware(services), set()

    async def store(body):
        while (await store_then_ack(body, never)).status != 200:  # noqa: ASYNC110 (only a crash is to lose it)
            await asyncio.sleep(0.5)

    async def ack_then_store(body, next):
        if body.get("type") != "event_callback":
            return await store_then_ack(body, next)
        storing.add(task := asyncio.create_task(store(body)))
        task.add_done_callback(storing.remove)
        return BoltResponse(status=200)

    return ack_then_store


if __name__ == "__main__":
    patch.object(CatchUp, "serve", never).start()
    if "--ack-first" in sys.argv:
        patch.object(events, "middleware", acking_first).start()
    serve.bot()
