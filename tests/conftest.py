import gc
import shutil
from pathlib import Path

import pytest

from core.store import database
from tests.support import contract
from tests.support import postgres as server
from tests.support.company import Company

SLOW_FOLDERS = ("e2e", "faults")
SLOW_FIXTURES = {"postgres", "browser", "computer"}


def pytest_collection_modifyitems(items):
    """Marks as slow what needs PostgreSQL, a browser or real `beckon` processes. `make test` leaves those out."""
    for item in items:
        if item.path.parent.name in SLOW_FOLDERS or SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Otherwise much of the suite's time goes to searching the libraries for garbage."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_terminal_summary(terminalreporter):
    if not contract.REFERENCE.is_dir():
        terminalreporter.write_line(f"SKIPPED the check of every test's Web API calls: {contract.ABSENT}", yellow=True)


@pytest.fixture(scope="session")
def postgres():
    if not server.programs():
        pytest.skip("PostgreSQL is not installed")
    with server.Postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database_url(request, tmp_path):
    """The address of an empty database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/beckon.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """A SQLite file that is migrated already. Copying it is much quicker than migrating."""
    path = tmp_path_factory.mktemp("template") / "beckon.db"
    engine = database.connect(f"sqlite:///{path}")
    database.migrate(engine)
    engine.dispose()
    return path


@pytest.fixture
async def company(database_url, template):
    if database_url.startswith("sqlite"):
        shutil.copy(template, Path(database_url.removeprefix("sqlite:///")))
    async with Company(database_url) as company:
        yield company


@pytest.fixture
def channel(company):
    return company.channel
