"""What a worker, its desk and its runtimes say to each other. Every value here also travels as JSON."""

from dataclasses import dataclass
from typing import Protocol

from core.domain.jobs import Attachment, Job, Progress, Usage


@dataclass(frozen=True)
class ToolRequest:
    id: str  # unique within its run
    title: str
    detail: str  # the command, or a unified diff


@dataclass(frozen=True)
class File:
    name: str
    content: bytes


@dataclass(frozen=True)
class Answer:
    text: str
    files: tuple[File, ...] = ()
    skipped: tuple[str, ...] = ()  # each file that was not read or not handed back, as "name (why)"


@dataclass(frozen=True)
class Result:
    """How a run ended: with an answer, with a failure, or, with neither, cut off or stopped."""

    run_id: int
    answer: Answer | None = None
    failure: str | None = None
    usage: Usage = Usage()
    steps: tuple[str, ...] = ()


class RunFailure(Exception):
    """A run cannot go on. The message is shown in the thread: it says what happened and what to do, and no secret."""


class RunContext(Protocol):
    """A running job's way back to the people who asked for it."""

    def progress(self, progress: Progress) -> None:
        """Cheap enough to call for every token; only the latest is passed on."""

    def used(self, usage: Usage) -> None:
        """The run's usage so far. It is kept however the run ends."""

    def step(self, title: str) -> None:
        """Adds a line to the run's log."""

    async def ask(self, title: str, detail: str) -> bool:
        """Waits until someone allows or denies the use of a tool."""

    async def download(self, attachment: Attachment) -> bytes:
        """Raises RunFailure if the file cannot be had."""


class Runtime(Protocol):
    max_runs: int

    async def problem(self) -> str | None:
        """Why no run could start now, and the mend. Asked at every heartbeat, so it must be cheap."""

    async def run(self, job: Job, link: RunContext) -> Answer:
        """Raises RunFailure. Cancelling it stops the run, and leaves no process behind."""

    async def close(self) -> None: ...


@dataclass(frozen=True)
class Active:
    """A run that the worker holds, until its result has been accepted."""

    run_id: int
    progress: Progress | None = None  # only at a heartbeat, and only if it changed
    requests: tuple[ToolRequest, ...] = ()  # all that still wait for a verdict


@dataclass(frozen=True)
class CheckIn:
    """A worker's whole state. Sending one twice does no harm, so a lost reply costs nothing."""

    worker: str  # random; a worker that has lost its lease takes a new one
    runtime: str
    max_runs: int  # 0 while it shuts down
    active: tuple[Active, ...] = ()
    problem: str | None = None
    is_leaving: bool = False  # its last word: it gives up its lease


@dataclass(frozen=True)
class Verdict:
    run_id: int
    request_id: str
    allowed: bool


@dataclass(frozen=True)
class Orders:
    lease_seconds: float  # without another check-in by then, the worker's runs are cut off
    start: tuple[Job, ...] = ()  # the worker's runs that it did not list as active
    end: tuple[int, ...] = ()  # the runs it listed that were stopped, or are no longer its own
    verdicts: tuple[Verdict, ...] = ()
    tick: str = ""  # for `JobSource.changed`


class JobSourceUnreachable(Exception):
    """The database or the bot cannot be reached just now. Trying again is safe."""


class JobSourceRefusal(Exception):
    """A wrong token, or someone else's run. Trying again will not help."""


class JobSource(Protocol):
    """Where a worker gets its runs: the database in the bot's own process, the bot from another computer."""

    async def check_in(self, check_in: CheckIn) -> Orders: ...

    async def changed(self, tick: str) -> None:
        """Returns once there may be orders newer than those that carried this tick."""

    async def finish(self, worker: str, runtime: str, result: Result) -> None:
        """Safe to repeat. Of a run that has already ended, only the usage and steps are kept."""

    async def download(self, worker: str, runtime: str, run_id: int, attachment_id: str) -> bytes:
        """Raises RunFailure if the file cannot be had."""
