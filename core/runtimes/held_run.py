"""One run in a worker's hands: what it has to report, what it waits for, and how it ended."""

import asyncio
import itertools
import logging
import traceback
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from core.domain.jobs import Attachment, Job, Progress, Usage
from core.runtimes.protocol import (
    Active,
    Answer,
    JobSource,
    JobSourceRefusal,
    JobSourceUnreachable,
    Result,
    RunFailure,
    ToolRequest,
)

log = logging.getLogger(__name__)
T = TypeVar("T")

STEPS_PER_RUN = 1000
STEP_CHARS = 500
DETAIL_CHARS = 100_000


def log_fault(what: str, error: BaseException) -> None:
    # Only the type and the place: an exception's message can hold a prompt or a key.
    log.error("%s: %s\n%s", what, type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))


async def once_reachable(request: Callable[[], Awaitable[T]]) -> T:
    pause = 0.05
    while True:
        with suppress(JobSourceUnreachable):
            return await request()
        await asyncio.sleep(pause)
        pause = min(pause * 2, 2)


class HeldRun:
    """A run that a worker holds, and its `RunContext`."""

    work: asyncio.Task[Answer]

    def __init__(self, job: Job, desk: JobSource, worker: str, runtime: str, wake: Callable[[], None]) -> None:
        self.job, self.worker = job, worker
        self._source, self._runtime, self._wake = desk, runtime, wake
        self.latest = self.reported = Progress()
        self._usage = Usage()
        self._steps: deque[str] = deque(maxlen=STEPS_PER_RUN)
        self._requests: dict[str, tuple[ToolRequest, asyncio.Future[bool]]] = {}
        self._request_ids = itertools.count(1)
        self._ended = False

    def progress(self, progress: Progress) -> None:
        self.latest = progress

    def used(self, usage: Usage) -> None:
        self._usage = usage

    def step(self, title: str) -> None:
        self._steps.append(title[:STEP_CHARS])

    async def ask(self, title: str, detail: str) -> bool:
        if len(detail) > DETAIL_CHARS:
            detail = f"{detail[:DETAIL_CHARS]}\n… and {len(detail) - DETAIL_CHARS:,} more characters"
        request = ToolRequest(str(next(self._request_ids)), title[:STEP_CHARS], detail)
        verdict: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._requests[request.id] = request, verdict
        self._wake()
        try:
            return await verdict
        finally:
            del self._requests[request.id]

    async def download(self, attachment: Attachment) -> bytes:
        try:
            return await once_reachable(
                lambda: self._source.download(self.worker, self._runtime, self.job.run_id, attachment.id)
            )
        except JobSourceRefusal as refusal:
            raise RunFailure(str(refusal)) from None

    def decide(self, request_id: str, allowed: bool) -> None:
        if request_id in self._requests and not (verdict := self._requests[request_id][1]).done():
            verdict.set_result(allowed)

    def end(self) -> None:
        # Only once: a second cancellation would interrupt the runtime while it ends its processes.
        if not self._ended:
            self._ended = True
            self.work.cancel()

    def active(self, heartbeat: bool) -> Active:
        progress = self.latest if heartbeat and self.latest != self.reported else None
        waiting = tuple(request for request, verdict in self._requests.values() if not verdict.done())
        return Active(self.job.run_id, progress, waiting)

    def result(self) -> Result:
        result = Result(self.job.run_id, usage=self._usage, steps=tuple(self._steps))
        if self.work.cancelled():
            return result
        if (error := self.work.exception()) is None:
            return replace(result, answer=self.work.result())
        if isinstance(error, RunFailure):
            return result if self._ended else replace(result, failure=str(error))
        log_fault(f"Run {self.job.run_id} broke", error)
        failure = f"The runtime hit an unexpected error ({type(error).__name__}). Its log says where. Try again."
        return result if self._ended else replace(result, failure=failure)
