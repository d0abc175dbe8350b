import gc

import pytest

from tests.support import postgres as server
from tests.support.company import Company


def pytest_collection_finish():
    """Otherwise much of the suite's time goes to searching the libraries for garbage."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def postgres():
    if not server.programs():
        pytest.skip("PostgreSQL is not installed")
    with server.Postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/beckon.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
async def company(database_url):
    async with Company(database_url) as company:
        yield company


@pytest.fixture
def channel(company):
    return company.channel
