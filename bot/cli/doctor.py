"""`beckon doctor` runs every check, whatever the others found, and says how to fix each fault."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import cast

import sqlalchemy as sa

from bot import logs
from bot.cli import doctor_slack, storage
from bot.cli.findings import Finding, fault, fine, note
from bot.settings import Settings
from core.config import AcpConfig, Config, ModelConfig, config_file
from core.domain.errors import SetupError
from core.runtimes.acp import AcpRuntime
from core.runtimes.build import build
from core.runtimes.model import ModelRuntime
from core.store import database, tables


def report() -> bool:
    """Prints every finding, and returns whether nothing is wrong."""
    settings = Settings.read()
    logs.configure(settings.environ, logging.ERROR)
    faults = asyncio.run(_print(_examine(settings)))
    print(f"\n{faults} to fix." if faults else "\nNothing is wrong.")
    return not faults


async def _print(findings: AsyncIterator[Finding]) -> int:
    faults = 0
    async for finding in findings:
        print(finding, flush=True)
        faults += finding.is_fault
    return faults


async def _examine(settings: Settings) -> AsyncIterator[Finding]:
    config = Config()
    try:
        config = config_file.read(settings.config_path)
        if config.runtimes:
            yield fine("configuration", f"{settings.config_path} is valid")
        else:
            yield fault("configuration", f"No agent can run. Add a [runtimes.NAME] table to {settings.config_path}")
    except SetupError as error:
        yield fault("configuration", error)
    for finding in [*_agents(config), *_environment(settings)]:
        yield finding
    async for finding in doctor_slack.examine(settings, config):
        yield finding
    stored: dict[str, sa.RowMapping] = {}
    try:
        description, stored = await asyncio.to_thread(_database, settings.database_url)
        yield fine("database", description)
    except SetupError as error:
        yield fault("database", f"{error}. Its address is BECKON_DATABASE_URL")
    for name, section in config.runtimes.items():
        if section.kind == "remote":
            yield _remote(settings, name, stored.get(name))
        else:
            yield await _probe(settings, name, section)


def _agents(config: Config) -> Iterator[Finding]:
    for handle, agent in config.agents.items():
        if not agent.runtime and not agent.archived:
            yield fault(f"agent {handle}", f'It has no runtime. Add runtime = "NAME" to [agents.{handle}]')


def _environment(settings: Settings) -> Iterator[Finding]:
    if Path(".env").is_file() and Path(".env").stat().st_mode & 0o044:
        yield note(".env", "Other users of this computer can read it. Run: chmod 600 .env")
    try:
        if address := settings.http:
            yield fine("BECKON_HTTP", "{}, port {}".format(*address))
    except SetupError as error:
        yield fault("BECKON_HTTP", error)


def _database(url: str) -> tuple[str, dict[str, sa.RowMapping]]:
    """Describes the database, and reads its runtimes. It neither makes nor migrates it."""
    if path := _absent_file(url):
        if not os.access(path.parent, os.W_OK):
            raise SetupError(f"{path} cannot be made. Create its folder, or allow writing there")
        return f"{path} will be made at the first start", {}
    engine = database.connect(url)
    name = database.describe(engine)
    try:
        if storage.schema_of(engine) != storage.Schema.CURRENT:
            return f"{name} will be migrated at the next start", {}
        with engine.connect() as connection:
            return name, {row["id"]: row for row in connection.execute(tables.runtimes.select()).mappings()}
    except sa.exc.DBAPIError as error:
        raise SetupError(f"{name} cannot be read: {database.cause(error).rstrip('.')}") from None
    finally:
        engine.dispose()


def _absent_file(url: str) -> Path | None:
    scheme, _, file = url.partition(":///")
    path = Path(file.partition("?")[0]).expanduser()
    return path if scheme.lower() == "sqlite" and file != ":memory:" and not path.exists() else None


def _remote(settings: Settings, name: str, stored: sa.RowMapping | None) -> Finding:
    subject = f"runtime {name}"
    if settings.environ.get("BECKON_HTTP", "off").lower() == "off":
        return fault(subject, "It has nothing to connect to. Set BECKON_HTTP, such as 127.0.0.1:8080")
    if not stored or not stored["token_hash"]:
        return fault(subject, f"It has no token yet. Run: beckon runtime token {name}")
    if not stored["online"]:
        return note(subject, "It is offline, so its runs wait. On its computer, run: beckon runtime connect URL")
    return fault(subject, stored["problem"]) if stored["problem"] else fine(subject, "connected")


async def _probe(settings: Settings, name: str, section: ModelConfig | AcpConfig) -> Finding:
    runtime = cast(ModelRuntime | AcpRuntime, build(name, section, settings.environ))
    try:
        problem = await runtime.probe()
    finally:
        await runtime.close()
    working = f"{section.model} answers" if section.kind == "model" else "the coding agent starts"
    return fault(f"runtime {name}", problem) if problem else fine(f"runtime {name}", working)
