"""Commands that work on the database, beside a running bot or without one."""

import contextlib
import sys
from collections.abc import Iterator

from bot.settings import Settings
from core import colleagues, config_file, desk
from core.config import WorkspaceConfig
from core.errors import SetupError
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


def token(name: str) -> None:
    settings, name = Settings.read(), name.strip().lower()
    config = config_file.read(settings.config_path)
    if name not in config.runtimes or config.runtimes[name].kind != "remote":
        raise SetupError(
            f'{settings.config_path} has no remote runtime "{name}". Add [runtimes.{name}] with kind = "remote"'
        )
    with opened(settings, config.workspace) as store:
        store.call(colleagues.load_runtime, name, config.runtimes[name])
        print(store.call(desk.issue_token, name))
    print("Set it as BECKON_RUNTIME_TOKEN on the other computer. It is not shown again.", file=sys.stderr)


def copy(url: str) -> None:
    with opened(Settings.read()) as store:
        rows = copy_all(store.engine, database.connect(url))
    print(f"Copied {rows:,} rows. Set BECKON_DATABASE_URL to the new database, and start the bot.")
