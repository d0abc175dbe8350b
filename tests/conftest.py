import pytest

from tests.support import postgres as server
from tests.support.company import Company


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
