"""Many streams can fill a core, and acks must not wait for them. So streams take turns, and all rest at intervals."""

import asyncio
import time

PERIOD_SECONDS = 0.010
WORK_SECONDS = 0.007  # of each period


class Turns:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def take(self, pause: float = 0) -> None:
        """Lets the event loop run between any two chunks, and the process's other threads at the end of each period.

        A busy loop gives up the GIL only for instants, which a waiting thread seldom catches. The periods follow the
        clock, so the streams of all runtimes rest together.
        """
        async with self._lock:
            into_period = time.monotonic() % PERIOD_SECONDS
            await asyncio.sleep(max(pause, PERIOD_SECONDS - into_period if into_period > WORK_SECONDS else 0))
