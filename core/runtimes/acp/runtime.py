"""A run on a coding agent, from its folder to its answer; and whether one could start now."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from core.config import AcpConfig
from core.domain.jobs import Attachment, Job, Progress, Usage
from core.runtimes.acp import locks
from core.runtimes.acp.environment import state_folder
from core.runtimes.acp.files import Files
from core.runtimes.acp.memory import Memory
from core.runtimes.acp.session import CodingAgent, NotReady
from core.runtimes.acp.worktrees import Repository
from core.runtimes.protocol import Answer, RunContext, RunFailure

PROBE_SECONDS = 60


class AcpRuntime:
    def __init__(self, name: str, config: AcpConfig, environ: Mapping[str, str], recheck_seconds: float = 30) -> None:
        self._name, self._config, self._environ = name, config, environ
        self._workdir = config.workdir.resolve()
        self._state = state_folder(environ)
        self._agent = CodingAgent(config, environ)
        self._recheck_seconds = recheck_seconds
        self._recheck_at = 0.0
        self._recheck: asyncio.Task[str | None] | None = None
        self._not_ready: str | None = None
        self._repository: Repository | None = None
        self.max_runs = 1
        with suppress(RunFailure):
            self._look()

    async def problem(self) -> str | None:
        try:
            await asyncio.to_thread(self._look)
        except RunFailure as failure:
            return str(failure)
        # Only the agent knows whether it is signed in and will ask. That takes seconds, so it runs in the background.
        due = self._not_ready and time.monotonic() >= self._recheck_at
        if not self._recheck or (due and self._recheck.done()):
            self._recheck = asyncio.create_task(self.probe())
        return self._not_ready

    async def probe(self) -> str | None:
        """Like `problem`, but starts the agent and opens a conversation. It sends no prompt."""
        try:
            await asyncio.to_thread(self._look)
            async with asyncio.timeout(PROBE_SECONDS):
                await self._agent.probe(self._workdir, _Nobody())
        except NotReady as failure:
            self._note_problem(str(failure))
            return str(failure)
        except (RunFailure, OSError) as failure:
            self._note_problem(None)
            return str(failure) or f"The coding agent did not start within {PROBE_SECONDS} seconds."
        self._note_problem(None)
        return None

    async def run(self, job: Job, link: RunContext) -> Answer:
        try:
            await asyncio.to_thread(self._look)
            repository = self._repository
            place = folder = repository.path(job.conversation) if repository else self._workdir
            async with locks.hold(self._state, place):
                if repository:
                    await asyncio.to_thread(repository.check_out, job.conversation)
                    folder = place / self._workdir.relative_to(repository.root)
                    link.step(f"Working in {folder}")
                return await self._run_in(folder, job, link)
        except NotReady as failure:
            self._note_problem(str(failure))
            raise
        except OSError as error:
            raise RunFailure(f"The runtime's computer reported an error: {error}") from error

    async def close(self) -> None:
        if self._recheck:
            self._recheck.cancel()
            await asyncio.wait([self._recheck])

    def _look(self) -> None:
        if not self._workdir.is_dir():
            raise RunFailure(
                f"The folder {self._workdir} does not exist. Create it, or correct `workdir` of runtime {self._name}."
            )
        if not self._repository or not (self._repository.root / ".git").exists():
            self._repository = Repository.of(self._workdir, self._environ)
        self.max_runs = self._config.max_runs if self._repository else 1
        self._agent.command()

    def _note_problem(self, problem: str | None) -> None:
        self._not_ready = problem
        self._recheck_at = time.monotonic() + self._recheck_seconds

    async def _run_in(self, folder: Path, job: Job, link: RunContext) -> Answer:
        path = self._state / "conversations" / self._name / f"{job.conversation}.json"
        memory, files = Memory.read(path), Files(folder, job)
        if memory and memory.epoch != job.epoch:
            await asyncio.to_thread(files.forget_attachments)
        try:
            await files.receive(link)
            text = None
            if memory and memory.serves(job, folder):
                text = await self._converse(memory, path, job, link, files.note())
            if text is None:
                text = await self._converse(Memory(folder=folder, epoch=job.epoch), path, job, link, files.note())
            handed_back = await asyncio.to_thread(files.hand_back)
        finally:
            files.tidy()
        if not (text or handed_back or files.skipped):
            raise RunFailure("The coding agent finished without an answer.")
        return Answer(text or "", handed_back, tuple(files.skipped))

    async def _converse(self, memory: Memory, path: Path, job: Job, link: RunContext, note: str) -> str | None:
        """None if the remembered conversation cannot be resumed."""
        resuming = memory.session_id is not None
        try:
            async with self._agent.start(memory.folder, link, memory.total_cost) as session:
                if memory.session_id is None:
                    memory.session_id = await session.begin()
                elif session.can_resume:
                    await session.resume(memory.session_id)
                else:
                    return None
                resuming = False
                memory.write(path)
                try:
                    text = await session.prompt(memory.session_id, f"{memory.news(job)}\n\n{note}")
                    memory.learn(job)
                    return text
                except Exception:
                    memory.failures += 1
                    raise
                finally:
                    memory.total_cost = session.turn.total_cost
                    memory.write(path)
        except RunFailure as failure:
            if not resuming or isinstance(failure, NotReady):
                raise
            link.step(f"Starting afresh, since the conversation could not be resumed. {failure}")
            return None


class _Nobody:
    """The link of a probe."""

    def progress(self, progress: Progress) -> None: ...

    def used(self, usage: Usage) -> None: ...

    def step(self, title: str) -> None: ...

    async def ask(self, title: str, detail: str) -> bool:
        return False

    async def download(self, attachment: Attachment) -> bytes:
        raise RunFailure("A probe has no attachments.")
