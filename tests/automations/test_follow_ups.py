from copy import deepcopy

import pytest

from core.automations.records import Automation
from core.domain.records import Run, Trigger
from tests.support.automations import HOUR, states
from tests.support.company import ADA, BOB
from tests.support.model_server import Use
from tests.support.outages import downtime
from tests.support.screens import buttons


@pytest.fixture
async def thread(company, channel):
    thread = await channel.ask("@reviewer is the deploy done?")
    await company.answer("reviewer", "Not yet.")
    return thread


async def test_later_needs_no_start_and_goes_to_the_agent_it_was_set_for(company, thread):
    await thread.say("!Later 1H30 check again")
    assert "set a follow-up with `@reviewer`, in this thread on Fri 15 Jan 2027, 9:30 (UTC)" in thread.notices()[-1]
    announcement = deepcopy(thread.seen()[-1])
    await thread.ask("@coder meanwhile, tidy up")
    await company.answer("coder")
    await company.restart()
    await company.wait(HOUR)
    assert company.running() == []
    await company.wait(HOUR / 2)
    assert "check again" in company.call("reviewer").prompt
    await company.answer("reviewer", "Done now.")
    await company.wait(HOUR)
    assert (thread.answers()[-1], len(company.calls())) == (("Reviewer", "Done now."), 3)
    assert not any("preview_cancel" in buttons(message) for message in thread.seen())
    await company.click(announcement, "preview_cancel")
    assert "nothing to cancel" in thread.private()[-1]


async def test_at_the_top_level_it_runs_in_its_own_thread_and_a_team_keeps_its_leader(company, channel):
    await channel.command("/beckon assign @delivery")
    await channel.click("preview_cancel")
    thread = await channel.say("!later tomorrow 9:00 plan the day")
    await company.wait(25 * HOUR)
    assert "Ship." in company.call("planner").prompt
    await company.answer("planner", "Planned.")
    assert thread.answers() == [("Planner", "Planned.")]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("!later", "Try `30m`"),
        ("!later 5 check", "could be a time of day or a length"),
        ("!later 1h", "say what the agent is to do"),
        ("!later 1h @private check", "Access"),
        ("!later 1h @plannr check", "slip for `@planner`"),
    ],
)
async def test_a_follow_up_that_cannot_work_is_refused_with_its_text(company, thread, text, said):
    await thread.say(text, by=company.bob)
    [reply] = thread.private(by=company.bob)
    assert said in reply
    assert text in reply
    assert states(company) == []


async def test_a_message_sent_through_a_tool_sets_none(company, thread):
    await company.ada.post(thread.id, thread.ts, text="!later 1m check again", bot_id="B0TOOL")
    await company.settle()
    assert ("through another tool" in thread.private()[-1], states(company)) == (True, [])


@pytest.mark.parametrize("way", ["cancel", "stop", "delete", "edit"])
async def test_it_can_be_called_off_and_its_text_goes(company, thread, way):
    later = (await thread.say("!later 1h check again")).last
    await thread.click("preview_cancel", by=company.bob)
    assert "Only those who asked" in thread.private(by=company.bob)[-1]
    await {
        "cancel": lambda: thread.click("preview_cancel"),
        "stop": lambda: thread.say("!stop"),
        "delete": lambda: thread.delete(later),
        "edit": lambda: thread.edit(later, "!note never mind"),
    }[way]()
    assert "cancelled" in thread.notices()[-1]
    assert not any("preview_cancel" in buttons(message) for message in thread.seen())
    await company.wait(2 * HOUR)
    assert (len(company.calls()), [each.request.text for each in company.stored(Automation)]) == (1, [""])


async def test_an_edit_moves_it_but_never_repeats_it(company, thread):
    later = (await thread.say("!later 1h check again")).last
    await thread.edit(later, "!later 2h check the logs")
    await company.wait(HOUR + 1)
    assert company.running() == []
    await company.wait(HOUR)
    assert "check the logs" in company.call("reviewer").prompt
    await company.answer("reviewer")
    await thread.edit(later, "!later 1m check once more")
    await company.wait(HOUR)
    assert len(company.calls()) == 2


async def test_one_whose_comment_was_deleted_during_downtime_does_not_run(company, thread):
    later = (await thread.say("!later 1h check again")).last
    async with downtime(company, HOUR):
        company.fake_slack.faults.drop_event()
        await company.ada.delete(later)
    await company.wait(60)
    assert len(company.calls()) == 1


async def test_access_is_checked_again_when_its_time_comes(company, thread):
    await thread.say("!later 1h check again", by=company.bob)
    await company.restart(agents={"reviewer": {"access": "owner"}})
    await company.wait(HOUR)
    assert f"<@{BOB}> the follow-up with `@reviewer` did not run" in thread.notices()[-1]
    assert company.running() == []


async def come_back(company, handle, text="check again"):
    await company.call(handle).use(Use("later", {"when": "1h", "text": text}))
    await company.until(lambda: company.running() and company.call(handle).results)
    [result] = company.call(handle).results
    await company.answer(handle, "I will be back.")
    return result


async def test_an_agents_follow_up_starts_only_itself_as_the_same_leader_for_the_same_people(company, channel):
    await company.restart(agents={"planner": {"tools": ["later"]}})
    thread = await channel.ask("@delivery watch the deploy", by=company.bob)
    assert "Friday 2027-01-15 at 09:00" in await come_back(company, "planner", "ask @coder <!channel>")
    await company.wait(HOUR)
    assert company.running() == ["planner"]
    assert all(words in company.call("planner").prompt for words in ("ask @coder", "Ship."))
    assert company.stored(Trigger)[-1].acts_for == (BOB,)
    assert "<!channel>" not in str(thread.seen())


async def test_an_agent_that_keeps_coming_back_meets_the_fuse(company, channel):
    await company.restart(agents={"reviewer": {"tools": ["later"]}}, workspace={"max_agent_turns": 1})
    thread = await channel.ask("@reviewer watch the deploy")
    for _ in range(2):
        await come_back(company, "reviewer")
        await company.wait(HOUR)
    assert company.running() == []
    await thread.click("chain_continue")
    assert company.stored(Trigger)[-1].acts_for == (ADA,)
    assert company.running() == ["reviewer"]


async def test_deleting_what_an_agent_read_cancels_the_follow_up_that_may_quote_it(company, channel):
    await company.restart(agents={"reviewer": {"tools": ["later"]}})
    thread = await channel.ask("@reviewer my password is hunter2")
    await come_back(company, "reviewer", "try hunter2 again")
    await channel.delete(thread.root)
    await company.wait(HOUR)
    assert company.running() == []
    assert "hunter2" not in str(company.stored(Automation))


async def test_a_deletion_in_its_own_thread_cancels_the_follow_up_of_a_run_that_served_two(company, channel):
    await company.restart(agents={"reviewer": {"tools": ["later"]}})
    await channel.say("@reviewer watch the deploy")
    second = await channel.ask("@reviewer and tell Bob that he is out")
    await come_back(company, "reviewer", "say it to Bob")
    assert [len(run.discussions) for run in company.stored(Run)] == [2]
    await channel.delete(second.root)
    await company.wait(HOUR)
    assert company.running() == []


async def test_a_deletion_in_another_thread_costs_an_agents_follow_up_only_its_quote(company, channel):
    await company.restart(agents={"reviewer": {"tools": ["later"]}})
    other = await channel.say("the rollback needs hunter2", by=company.bob)
    thread = await channel.ask("@reviewer watch the deploy")
    await come_back(company, "reviewer", "see if hunter2 works")
    await channel.delete(other.root, by=company.bob)
    assert "hunter2" not in str([company.stored(Automation), thread.seen()])
    [announcement] = [shown for shown in thread.seen() if "preview_cancel" in buttons(shown)]
    assert "see if [erased] works" in str(announcement)
    await company.wait(HOUR)
    assert company.running() == ["reviewer"]
    assert "see if [erased] works" in company.call("reviewer").prompt


@pytest.mark.parametrize(("subject", "left"), [("us", "us"), ("X7-99213", "[erased]")])
async def test_a_follow_up_keeps_a_word_that_it_also_read_in_a_comment_which_stands(company, channel, subject, left):
    await company.restart(agents={"reviewer": {"tools": ["later"]}})
    other = await channel.say("the rollback X7-99213 is slow", by=company.bob)
    await channel.say("I have begun the rollback")
    await channel.ask("@reviewer watch it")
    await come_back(company, "reviewer", f"see if the rollback worked for {subject}")
    await channel.delete(other.root, by=company.bob)
    await company.wait(HOUR)
    assert f"see if the rollback worked for {left}" in company.call("reviewer").prompt


async def test_an_agent_without_the_tool_is_told_that_it_cannot_come_back(company, thread):
    [call] = company.calls()
    assert "cannot come back" in call.system + call.prompt
