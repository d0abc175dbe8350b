"""After downtime, the threads that hold something up are read before those in which only a button waits."""

import pytest

from core.comments.rereading import AT_ONCE
from tests.support.outages import calls, downtime

IDLE_THREADS = 3 * AT_ONCE


async def countdown(company, thread):
    await thread.say("@coder and you?")


async def waiting_run(company, thread):
    await thread.ask("@reviewer and with two writers?")


async def unposted_answer(company, thread):
    company.fake_slack.faults.rate_limit("chat.postMessage", retry_after=3600)
    await company.call("reviewer").finish("It is.")
    await company.until(lambda: any(call.error == "ratelimited" for call in company.fake_slack.calls))


@pytest.mark.parametrize("hold_up", [countdown, waiting_run, unposted_answer])
async def test_an_old_thread_with_work_is_read_before_newer_ones_with_an_open_preview(company, channel, hold_up):
    await channel.command("/beckon preview confirm", by=company.bob)
    old = await channel.ask("@reviewer is this safe?")
    for number in range(IDLE_THREADS):
        topic = await channel.say(f"topic {number}", by=company.bob)
        await topic.say("@planner what do you think?", by=company.bob)
        await company.wait(30)
    await hold_up(company, old)

    async with downtime(company, seconds=20):
        company.fake_slack.faults.clear()
        before = len(calls(company, "conversations.replies"))

    read = [call.args["ts"] for call in calls(company, "conversations.replies")[before:]]
    assert old.ts in read[:AT_ONCE]
    assert len(set(read)) == IDLE_THREADS + 1
