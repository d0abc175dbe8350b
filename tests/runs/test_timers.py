import asyncio


async def test_deadlines_in_quick_succession_all_wake_the_timers(company, caplog):
    for earlier_by in range(20):
        company.beckon.store.signals.on_deadline(company.clock.now - earlier_by)
        await asyncio.sleep(0)
    await company.settle()
    assert not [record for record in caplog.records if record.name.startswith("apscheduler")]
