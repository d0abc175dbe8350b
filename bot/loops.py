"""Keeps the bot's endless loops running."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from bot.slack import Refused, Unclear
from core.domain.errors import SetupError
from core.store import StoreUnavailable

Loop = Callable[[], Awaitable[None]]
log = logging.getLogger(__name__)


async def keep_running(*loops: Loop) -> None:
    """Runs the loops side by side until it is cancelled. One that fails is logged and started again."""
    async with asyncio.TaskGroup() as group:
        for loop in loops:
            group.create_task(_keep(loop))


async def cancel(*tasks: asyncio.Task[None]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _keep(loop: Loop) -> None:
    while True:
        try:
            await loop()
        except Exception as failure:
            is_expected = isinstance(failure, StoreUnavailable | Unclear | Refused | SetupError)
            log.error(
                "%s starts again after: %s",
                getattr(loop, "__qualname__", "A loop"),
                failure if is_expected else "a fault in Beckon",
                exc_info=not is_expected,
            )
            await asyncio.sleep(1 if isinstance(failure, StoreUnavailable) else 5)
