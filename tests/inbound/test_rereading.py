"""After downtime, no kind of waiting keeps the threads of another kind from being read."""

import pytest

from core.comments.rereading import AT_ONCE
from core.previews.previews import REMIND_AFTER_SECONDS
from tests.support.outages import DAY, calls, downtime

IDLE_THREADS = 2 * AT_ONCE


async def countdown(company, thread):
    await thread.say("@coder and you?")


async def waiting_run(company, thread):
    await thread.ask("@reviewer and with two writers?")


async def unposted_answer(company, thread):
    company.fake_slack.faults.rate_limit("chat.postMessage", retry_after=3600)
    await company.call("reviewer").finish("It is.")
    await company.until(lambda: any(call.error == "ratelimited" for call in company.fake_slack.calls))


async def leave_previews_open(company, channel):
    await channel.command("/beckon preview confirm", by=company.bob)
    for number in range(IDLE_THREADS):
        topic = await channel.say(f"topic {number}", by=company.bob)
        await topic.say("@planner what do you think?", by=company.bob)
    await company.wait(REMIND_AFTER_SECONDS)


async def threads_read_after(company, seconds_down):
    async with downtime(company, seconds_down / 2):
        company.fake_slack.faults.clear()
        before = len(calls(company, "conversations.replies"))
    return [call.args["ts"] for call in calls(company, "conversations.replies")[before:]]


@pytest.mark.parametrize("hold_up", [countdown, waiting_run, unposted_answer])
async def test_an_old_thread_with_work_is_read_before_newer_ones_with_an_open_preview(company, channel, hold_up):
    old = await channel.ask("@reviewer is this safe?")
    await leave_previews_open(company, channel)
    await hold_up(company, old)
    read = await threads_read_after(company, 40)
    assert old.ts in read[:AT_ONCE]
    assert len(set(read)) == IDLE_THREADS + 1


async def test_an_answer_does_not_wait_behind_older_threads_whose_previews_have_expired(company, channel):
    await leave_previews_open(company, channel)
    new = await channel.ask("@reviewer is this safe?")
    await unposted_answer(company, new)
    assert new.ts in (await threads_read_after(company, DAY))[:AT_ONCE]


async def test_an_answer_does_not_wait_behind_older_threads_whose_runtime_is_offline(company, channel):
    for number in range(IDLE_THREADS):
        await channel.ask(f"@sleepy job {number}")
        await company.wait(60)
    new = await channel.ask("@reviewer is this safe?")
    await unposted_answer(company, new)
    assert new.ts in (await threads_read_after(company, 40))[:AT_ONCE]


async def test_the_newest_thread_does_not_wait_behind_those_whose_previews_have_expired(company, channel):
    await leave_previews_open(company, channel)
    new = await channel.ask("@reviewer is this safe?")
    await company.fail("reviewer")
    assert new.ts in (await threads_read_after(company, DAY))[:AT_ONCE]
