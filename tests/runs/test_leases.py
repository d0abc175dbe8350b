"""A worker that is gone leaves no run under way."""

import pytest

from core.capabilities import open_store
from core.config import WorkspaceConfig
from core.domain.records import WorkerLease
from core.runs import claims, queue
from tests.support.laptop import Laptop


@pytest.mark.slow
@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
async def test_a_run_that_starts_while_another_replica_dismisses_its_worker_is_cut_off(company, channel, monkeypatch):
    laptop, startable = Laptop(company), queue.startable
    await laptop.check_in()
    thread = await channel.ask("@sleepy go")
    other_replica = open_store(company.environ["BECKON_DATABASE_URL"], WorkspaceConfig(), company.clock)

    def dismiss_meanwhile(tx, runtime, count):
        if runtime == "laptop":
            other_replica.call(claims.dismiss, laptop.worker)
        return startable(tx, runtime, count)

    monkeypatch.setattr(queue, "startable", dismiss_meanwhile)
    assert (await laptop.check_in()).start
    other_replica.close()
    await company.wait(1)
    [line] = thread.notices()
    assert "cut off" in line and "Retry" in line


async def test_a_run_whose_worker_has_no_lease_is_cut_off_and_other_workers_keep_theirs(company, channel):
    lost, kept = await Laptop(company).take(channel), await Laptop(company, "laptop-2").take(channel, by=company.bob)
    company.beckon.store.call(lambda tx: tx.remove(tx.get(WorkerLease, "laptop-1")))
    await company.wait(1)
    assert ["cut off" in str(thread.notices()) for thread in (lost, kept)] == [True, False]
