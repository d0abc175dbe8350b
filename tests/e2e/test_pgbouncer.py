import shutil
import subprocess

import pytest
import sqlalchemy as sa

from tests.support.company import Company
from tests.support.ports import free_port

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@pytest.fixture
def pooled_url(postgres):
    if not PGBOUNCER:
        pytest.skip("PgBouncer is not installed")
    url, port, settings = sa.make_url(postgres.new_database()), free_port(), postgres.folder / "pgbouncer.ini"
    settings.write_text(
        f"[databases]\n* = host=127.0.0.1 port={url.port} user=beckon\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nauth_type = any\npool_mode = session\n"
        "unix_socket_dir =\n"
    )
    with subprocess.Popen([PGBOUNCER, settings], user=postgres.user, stderr=subprocess.PIPE, text=True) as process:
        assert any("process up" in line for line in process.stderr)
        yield url.set(port=port).render_as_string()
        process.kill()


async def test_the_bot_works_through_pgbouncer_in_session_mode(pooled_url):
    async with Company(pooled_url) as company:
        thread = await company.channel.ask("@reviewer hello")
        await company.answer("reviewer", "Hello.")
        timeout = company.beckon.store.call(
            lambda tx: tx.connection.scalar(sa.text("SHOW idle_in_transaction_session_timeout"))
        )
    assert (thread.answers(), timeout) == ([("Reviewer", "Hello.")], "15s")
