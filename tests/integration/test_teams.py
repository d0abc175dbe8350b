from tests.support.reading import requests

LEADS = "You lead the team"


async def delegate(company, channel):
    thread = await channel.ask("@delivery ship it")
    await company.answer("planner", "@coder build it")
    return thread


async def test_a_leader_is_given_the_roster_the_roles_and_how_to_delegate(company, channel):
    await channel.ask("@delivery ship it")
    prompt = company.call("planner").prompt
    for part in ("@coder (agent): implements", "@Bob (person): approves", "Ship.", "delegate the rest"):
        assert part in prompt


async def test_a_leader_who_is_named_alone_does_not_lead(company, channel):
    await channel.ask("@planner think")
    assert LEADS not in company.call("planner").prompt
    await company.answer("planner", "@coder build it")
    await company.answer("coder")
    assert company.running() == []


async def test_delegated_work_wakes_its_leader_once(company, channel):
    await delegate(company, channel)
    await company.answer("coder", "Built.")
    assert requests(company.call("planner")) == ["Built."]
    assert LEADS in company.call("planner").prompt
    await company.answer("planner", "Shipped.")
    assert company.running() == []


async def test_delegated_work_remembers_its_leader_through_further_hand_offs(company, channel):
    await delegate(company, channel)
    await company.answer("coder", "@reviewer check it")
    assert company.running() == ["reviewer"]
    await company.answer("reviewer", "Fine.")
    assert company.running() == ["planner"]


async def test_delegated_work_that_fails_wakes_its_leader_with_the_cause(company, channel):
    await delegate(company, channel)
    await company.fail("coder", 400, "It broke")
    assert "delegated to coder failed" in company.call("planner").prompt
    assert "It broke" in company.call("planner").prompt


async def test_delegated_work_with_nothing_to_add_wakes_its_leader(company, channel):
    await delegate(company, channel)
    await company.answer("coder", "NO_REPLY")
    assert "delegated to coder is done" in company.call("planner").prompt


async def test_delegated_work_whose_hand_off_is_blocked_wakes_its_leader(company, channel):
    await channel.ask("@delivery ship it", by=company.bob)
    await company.answer("planner", "@coder build it")
    await company.answer("coder", "@private check it")
    assert company.running() == ["planner"]


async def test_delegated_work_that_is_stopped_wakes_nobody(company, channel):
    thread = await delegate(company, channel)
    await thread.say("!stop")
    assert company.running() == []


async def test_a_leader_who_is_named_in_the_report_runs_once_and_still_leads(company, channel):
    await delegate(company, channel)
    await company.answer("coder", "@planner built.")
    assert LEADS in company.call("planner").prompt
    await company.answer("planner", "Shipped.")
    assert company.running() == []


async def test_a_leader_who_names_its_own_team_does_not_start_itself(company, channel):
    await channel.ask("@delivery ship it")
    await company.answer("planner", "@delivery is done.")
    assert company.running() == []


async def test_an_answer_that_names_a_team_starts_its_leader(company, channel):
    await channel.ask("@reviewer look")
    await company.answer("reviewer", "@delivery ship it")
    assert LEADS in company.call("planner").prompt


async def test_work_in_nested_teams_is_reported_one_level_at_a_time(company, channel):
    await company.restart(teams={"quality": {"leader": "reviewer", "members": {"coder": "fixes"}}})
    await channel.ask("@delivery ship it")
    await company.answer("planner", "@quality check it")
    await company.answer("reviewer", "@coder fix it")
    await company.answer("coder", "Fixed.")
    assert company.running() == ["reviewer"]
    await company.answer("reviewer", "Checked.")
    assert requests(company.call("planner")) == ["Checked."]
    await company.answer("planner", "Shipped.")
    assert company.running() == []


async def test_a_leader_reads_the_report_even_if_it_was_posted_in_another_discussion(company, channel):
    await channel.ask("@coder keep busy")
    delegated = await delegate(company, channel)
    await channel.ask("@coder something else")
    await company.answer("coder")
    await company.answer("coder", "Both are built.")
    assert requests(company.call("planner")) == ["Both are built."]
    await company.answer("planner", "Shipped.")
    assert delegated.answers()[-1] == ("Planner", "Shipped.")


async def test_a_hand_off_from_a_merged_run_still_remembers_the_leader(company, channel):
    await channel.ask("@coder keep busy")
    await delegate(company, channel)
    await channel.ask("@coder something else")
    await company.answer("coder")
    await company.answer("coder", "@reviewer check both")
    assert company.running() == ["reviewer"]
    await company.answer("reviewer")
    assert company.running() == ["planner"]


async def test_a_leader_who_is_then_named_alone_goes_on_leading(company, channel):
    thread = await channel.ask("@delivery ship it")
    await company.answer("planner", "Which release?")
    await thread.ask("@planner the next one")
    await company.answer("planner", "@coder build it")
    await company.answer("coder")
    assert company.running() == ["planner"]


async def test_a_blocked_hand_off_to_a_team_does_not_give_away_its_leader(company, channel):
    await company.restart(teams={"inner": {"leader": "private"}})
    thread = await channel.ask("@reviewer one", by=company.bob)
    await company.answer("reviewer", "@inner go")
    [notice] = thread.notices()
    assert "@inner" in notice and "@private" not in notice
