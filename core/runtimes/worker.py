"""Takes a runtime's runs from a desk, executes them and hands back the results, on this computer or another."""

import asyncio
import itertools
import logging
import secrets
import traceback
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from core.runtimes.protocol import (
    Active,
    Answer,
    Attachment,
    CheckIn,
    Desk,
    DeskRefusal,
    DeskUnreachable,
    Job,
    Orders,
    Progress,
    Result,
    RunFailure,
    Runtime,
    ToolRequest,
    Usage,
)

log = logging.getLogger(__name__)
T = TypeVar("T")

HEARTBEAT_SECONDS = 4.0
FAREWELL_SECONDS = 5.0  # how long a stopping worker waits for a desk that does not answer
STEPS_PER_RUN = 1000
STEP_CHARS = 500
DETAIL_CHARS = 100_000


def _log_fault(what: str, error: BaseException) -> None:
    # Only the type and the place: an exception's message can hold a prompt or a key.
    log.error("%s: %s\n%s", what, type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))


async def _once_reachable(request: Callable[[], Awaitable[T]]) -> T:
    pause = 0.05
    while True:
        with suppress(DeskUnreachable):
            return await request()
        await asyncio.sleep(pause)
        pause = min(pause * 2, 2)


class _Run:
    """A run that a worker holds, and its `Link`."""

    work: asyncio.Task[Answer]

    def __init__(self, job: Job, desk: Desk, worker: str, runtime: str, wake: Callable[[], None]) -> None:
        self.job, self.worker = job, worker
        self._desk, self._runtime, self._wake = desk, runtime, wake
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
            return await _once_reachable(
                lambda: self._desk.download(self.worker, self._runtime, self.job.run_id, attachment.id)
            )
        except DeskRefusal as refusal:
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
        _log_fault(f"Run {self.job.run_id} broke", error)
        failure = f"The runtime hit an unexpected error ({type(error).__name__}). Its log says where. Try again."
        return result if self._ended else replace(result, failure=failure)


class Worker:
    def __init__(self, desk: Desk, name: str, runtime: Runtime) -> None:
        self._desk, self._name, self._runtime = desk, name, runtime
        self._id = secrets.token_hex(8)
        self._runs: dict[_Run, asyncio.Task[None]] = {}  # each with the task that hands in its result
        self._conversations: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._executing: set[asyncio.Task[Answer]] = set()
        self._wake = asyncio.Event()
        self._checking_in = asyncio.Lock()
        self._lease: asyncio.TimerHandle | None = None
        self._heartbeat_seconds = 1.0  # until the desk has said how long a lease is
        self._reachable = True
        self._draining = False

    @property
    def busy(self) -> bool:
        return bool(self._runs)

    async def serve(self) -> None:
        """Works until it is cancelled, or raises DeskRefusal. Either way its runs' processes are gone by then."""
        loop = asyncio.get_running_loop()
        heartbeat_at = loop.time()
        tick: str | None = None
        watch: asyncio.Task[None] | None = None
        try:
            while True:
                self._wake.clear()
                began = loop.time()
                orders = await self._check_in(heartbeat=began >= heartbeat_at)
                if not began < heartbeat_at < began + self._heartbeat_seconds:  # due, or the lease got shorter
                    heartbeat_at = began + self._heartbeat_seconds
                if orders and (watch is None or watch.done() or orders.tick != tick):
                    if watch:
                        watch.cancel()
                    tick, watch = orders.tick, asyncio.create_task(self._watch(orders.tick))
                timer = loop.call_at(heartbeat_at if orders else min(heartbeat_at, loop.time() + 1), self._wake.set)
                await self._wake.wait()
                timer.cancel()
        finally:
            self._draining = True
            if self._lease:
                self._lease.cancel()
                self._lease = None
            tasks = [*self._runs.values(), *([watch] if watch else [])]
            for task in tasks:
                task.cancel()
            await self._end_runs()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._runs.clear()

    async def drain(self, seconds: float) -> None:
        """Takes no more runs, gives the active ones time, and reports the rest as cut off. Then cancel `serve`."""
        self._draining = True
        if self._lease:
            # Also waits out a check-in that is under way, and may still bring runs.
            with suppress(TimeoutError, DeskRefusal):
                async with asyncio.timeout(FAREWELL_SECONDS):
                    await self._check_in(heartbeat=False)
        if self._runs:
            await asyncio.wait(self._runs.values(), timeout=seconds)
        await self._end_runs()
        if self._runs:
            await asyncio.wait(self._runs.values(), timeout=FAREWELL_SECONDS)

    async def _watch(self, tick: str) -> None:
        try:
            await self._desk.changed(tick)
        except Exception:
            # The next check-in meets the same trouble and deals with it.
            await asyncio.sleep(self._heartbeat_seconds / 4)
        self._wake.set()

    async def _check_in(self, heartbeat: bool) -> Orders | None:
        async with self._checking_in:
            try:
                problem = await self._runtime.problem()
            except Exception as error:
                _log_fault(f"Runtime {self._name} could not check itself", error)
                problem = f"The runtime could not check itself ({type(error).__name__}). Its log says where."
            worker, sent = self._id, asyncio.get_running_loop().time()
            runs = {run.job.run_id: run for run in self._runs if run.worker == worker}
            active = tuple(run.active(heartbeat) for run in runs.values())
            max_runs = 0 if self._draining else self._runtime.max_runs
            try:
                orders = await self._desk.check_in(CheckIn(worker, self._name, max_runs, active, problem))
            except DeskRefusal:
                raise
            except DeskUnreachable as error:
                if self._reachable:
                    log.warning("Runtime %s cannot check in, and keeps trying: %s", self._name, error)
                self._reachable = False
                return None
            except Exception as error:
                _log_fault(f"Runtime {self._name} could not check in", error)
                return None
            if not self._reachable:
                log.info("Runtime %s has checked in again", self._name)
            self._reachable = True
            if worker != self._id:
                return None
            for listed in active:
                if listed.progress:
                    runs[listed.run_id].reported = listed.progress
            self._follow(orders, runs, sent)
            return orders

    def _follow(self, orders: Orders, runs: dict[int, _Run], sent: float) -> None:
        self._heartbeat_seconds = min(HEARTBEAT_SECONDS, orders.lease_seconds / 4)
        if self._lease:
            self._lease.cancel()
        # Counted from the sending, so that it runs out here no later than at the desk.
        self._lease = asyncio.get_running_loop().call_at(sent + orders.lease_seconds, self._lose_lease)
        for run_id in runs.keys() & orders.end:
            runs[run_id].end()
        for verdict in orders.verdicts:
            if verdict.run_id in runs:
                runs[verdict.run_id].decide(verdict.request_id, verdict.allowed)
        for job in orders.start:
            if job.run_id not in runs:
                run = _Run(job, self._desk, self._id, self._name, self._wake.set)
                run.work = asyncio.create_task(self._execute(run))
                self._runs[run] = asyncio.create_task(self._hand_in(run))

    def _lose_lease(self) -> None:
        log.warning("Runtime %s lost its lease, and ends runs %s", self._name, [run.job.run_id for run in self._runs])
        self._id, self._lease = secrets.token_hex(8), None
        for run in self._runs:
            run.end()
        self._wake.set()

    async def _end_runs(self) -> None:
        for run in self._runs:
            run.end()
        if self._runs:
            await asyncio.wait([run.work for run in self._runs])

    async def _execute(self, run: _Run) -> Answer:
        # The desk frees a run's conversation and its place once it is stopped, while its processes may still be ending.
        async with self._conversations.setdefault(run.job.conversation, asyncio.Lock()):
            while self._executing and len(self._executing) >= self._runtime.max_runs:
                await asyncio.wait(self._executing, return_when=asyncio.FIRST_COMPLETED)
            log.info("Run %d starts on %s", run.job.run_id, self._name)
            self._executing.add(run.work)
            try:
                return await self._runtime.run(run.job, run)
            finally:
                self._executing.remove(run.work)

    async def _hand_in(self, run: _Run) -> None:
        await asyncio.wait([run.work])
        result = run.result()
        log.info("Run %d %s", result.run_id, "answered" if result.answer else "failed" if result.failure else "ended")
        while True:
            try:
                await _once_reachable(partial(self._desk.finish, run.worker, self._name, result))
                break
            except Exception as error:
                _log_fault(f"The result of run {result.run_id} was not accepted", error)
                # If the run were just dropped, the desk would hand it out again and its work would be done twice.
                failure = f"The run's result could not be stored ({type(error).__name__}). Try again."
                if result.failure == failure:
                    if isinstance(error, DeskRefusal):
                        break
                    await asyncio.sleep(self._heartbeat_seconds)
                result = Result(result.run_id, failure=failure, usage=result.usage)
        del self._runs[run]
        self._wake.set()
