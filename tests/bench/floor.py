"""The floor: a bare Bolt app that commits each message to SQLite, acks, and posts one ephemeral."""

import asyncio
import os
import sqlite3

import aiohttp
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient


async def main():
    database = sqlite3.connect("floor.db")
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
        "CREATE TABLE messages (channel, ts, text, PRIMARY KEY (channel, ts))"
    )
    session = aiohttp.ClientSession()
    client = AsyncWebClient(os.environ["SLACK_BOT_TOKEN"], base_url=os.environ["SLACK_API_URL"], session=session)
    app = AsyncApp(client=client)

    @app.use
    async def store(body, next):
        event = body["event"]
        with database:
            database.execute(
                "INSERT OR IGNORE INTO messages VALUES (?, ?, ?)", (event["channel"], event["ts"], event["text"])
            )
        await next()

    @app.event("message")
    async def preview(event):
        await client.chat_postEphemeral(channel=event["channel"], user=event["user"], text="Who runs")

    await AsyncSocketModeHandler(app, os.environ["SLACK_APP_TOKEN"]).start_async()


if __name__ == "__main__":
    asyncio.run(main())
