"""Thin: each listener parses a payload and calls one use case."""

import asyncio
from dataclasses import dataclass

from bot.directory import Directory
from bot.slack import Identity, Slack, Unclear
from core.store import Store, StoreUnavailable

LOOKUP_SECONDS = 2  # Slack waits 3 for the ack
TRY_AGAIN = (StoreUnavailable, Unclear, TimeoutError)


@dataclass(frozen=True)
class Services:
    store: Store
    slack: Slack
    directory: Directory

    @property
    def me(self) -> Identity:
        return self.slack.identity

    async def meet(self, member_id: str, channel_id: str | None = None) -> None:
        """Slack does not repeat a command or a click, so whoever is new is looked up on the spot."""
        async with asyncio.timeout(LOOKUP_SECONDS):
            await self.directory.meet(member_id)
            if channel_id:
                await self.directory.visit(channel_id)
