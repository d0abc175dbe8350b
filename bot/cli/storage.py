"""Commands that work on the database, beside a running bot or without one."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa

from bot.settings import Settings
from core.admin import roster_sync
from core.config import WorkspaceConfig, config_file
from core.domain.errors import SetupError
from core.execution import job_source
from core.store import Store, StoreUnavailable, database
from core.store.copy import copy_all


@contextlib.contextmanager
def opened(settings: Settings, workspace: WorkspaceConfig | None = None) -> Iterator[Store]:
    with contextlib.closing(Store(settings.database_url, workspace or WorkspaceConfig())) as store:
        database.migrate(store.engine)
        try:
            yield store
        except StoreUnavailable as failure:
            raise SetupError(f"The database {database.describe(store.engine)} cannot be used: {failure}") from None


def existing(settings: Settings) -> contextlib.AbstractContextManager[Store]:
    """For commands that only read: in the wrong folder, opening would leave an empty database behind."""
    with contextlib.suppress(sa.exc.ArgumentError, ValueError):  # `opened` explains a bad URL
        url = sa.make_url(settings.database_url)
        path = Path(url.database or "").expanduser().absolute()
        if url.get_backend_name().lower() == "sqlite" and not path.exists():
            raise SetupError(
                f"There is no database at {path}. Go to where `beckon run` runs, or set BECKON_DATABASE_URL"
            )
    return opened(settings)


def token(name: str) -> None:
    settings, name = Settings.read(), name.strip().lower()
    config = config_file.read(settings.config_path)
    if name not in config.runtimes or config.runtimes[name].kind != "remote":
        raise SetupError(
            f'{settings.config_path} has no remote runtime "{name}". Add [runtimes.{name}] with kind = "remote"'
        )
    with opened(settings, config.workspace) as store:
        store.call(roster_sync.load_runtime, name, config.runtimes[name])
        print(store.call(job_source.issue_token, name))
    print("Set it as BECKON_RUNTIME_TOKEN on the other computer. It is not shown again.", file=sys.stderr)


def copy(url: str) -> None:
    with existing(Settings.read()) as store:
        rows = copy_all(store.engine, database.connect(url))
    print(f"Copied {rows:,} rows. Set BECKON_DATABASE_URL to the new database, and start the bot.")
