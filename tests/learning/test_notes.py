"""An agent proposes a note, and it counts once a person keeps it."""

import pytest

from core.audit.records import Action, AuditEntry
from core.domain.records import ChannelInstruction
from core.learning.notes import NOTES_PER_RUN
from core.learning.records import Note
from tests.support import surfaces
from tests.support.company import BOB
from tests.support.learning import card, give_tools, prompt_in, use
from tests.support.screens import buttons, text_of

ada, bob, guest = surfaces.ada, surfaces.bob, surfaces.guest
RULE = "Returns take 45 days at this shop."


@pytest.fixture(autouse=True)
async def tools(company):
    await give_tools(company, "remember")


async def propose(place, text=RULE, by=None, request="that's wrong, remember that"):
    return await use(place, f"@planner {request}", ("remember", {"text": text}), by=by)


async def test_a_note_reaches_prompts_only_once_it_is_kept_and_then_only_in_its_channel(company, channel):
    thread = await propose(channel, by=company.bob)
    assert RULE in text_of(card(thread)) and "counts once someone who asked keeps it" in text_of(card(thread))
    assert RULE not in await prompt_in(channel) and RULE not in await prompt_in(thread)

    await company.restart()
    await thread.click("memory_keep", by=company.bob)
    assert "*Bob* kept this note for the agents in this channel" in text_of(card(thread))
    assert list(buttons(card(thread))) == ["memory_edit", "memory_everywhere"]
    assert f'<instruction from="Bob">\n{RULE}\n</instruction>' in await prompt_in(channel, "reviewer")
    assert RULE not in await prompt_in(company.add_channel("COTHER", "other"))
    assert RULE in await channel.command("/beckon issue", by=company.guest)


async def test_only_someone_who_asked_keeps_it_and_a_second_click_adds_nothing(company, channel):
    thread = await propose(channel, by=company.bob)
    shown = card(thread)
    for person in (company.ada, company.admin, company.guest):
        await company.click(shown, "memory_keep", by=person)
        assert "Only someone who asked" in thread.private(by=person)[-1]
    assert company.stored(ChannelInstruction) == []
    for _ in range(2):
        await company.click(shown, "memory_keep", by=company.bob)
    assert len(company.stored(ChannelInstruction)) == 1


async def test_someone_who_has_lost_access_or_is_a_guest_cannot_keep_one(company, channel):
    await company.reload(agents={"planner": {"access": [BOB, "UGUEST"]}})
    guests, bobs = await propose(channel, by=company.guest), await propose(channel, by=company.bob)
    await guests.click("memory_keep", by=company.guest)
    assert "only full members" in guests.private(by=company.guest)[-1]
    await company.reload(agents={"planner": {"access": "owner"}})
    await bobs.click("memory_keep", by=company.bob)
    assert company.stored(ChannelInstruction) == []


async def test_a_dismissed_note_cannot_be_kept_from_an_old_card(company, channel):
    thread = await propose(channel)
    shown = card(thread)
    await thread.click("memory_dismiss")
    for action in ("memory_keep", "memory_everywhere"):
        await company.click(shown, action)
    assert thread.notices() == ["*Ada* dismissed a note that `@planner` proposed."]
    assert company.stored(ChannelInstruction) == []


async def test_the_owner_keeps_a_note_for_that_agent_everywhere_and_removes_it_on_its_card(company, channel, ada):
    secret = company.add_channel("CSECRET", "secret", private=True)
    thread = await propose(secret, by=company.bob)
    await thread.click("memory_keep", by=company.bob)
    for person in (company.bob, company.admin):
        await thread.click("memory_everywhere", by=person)
        assert "Only the owner" in thread.private(by=person)[-1]
    assert RULE not in await prompt_in(channel)

    await thread.click("memory_everywhere")
    assert list(buttons(card(thread))) == ["memory_edit"]
    assert RULE in await prompt_in(channel) and (await prompt_in(secret)).count(RULE) == 1
    assert RULE not in await prompt_in(channel, "reviewer") and RULE in await prompt_in(secret, "reviewer")
    assert RULE in await ada.details("planner")
    await ada.press("memory_edit")
    assert await ada.submit(text="") == {}
    assert RULE not in await prompt_in(channel)
    assert RULE in await prompt_in(secret) and "keeps this note" not in thread.notices()[0]
    assert list(buttons(card(thread))) == ["memory_edit", "memory_everywhere"]
    audited = company.stored(AuditEntry, action=Action.AGENT_CHANGED, actor="UADA")
    assert [entry.details for entry in audited] == [{"note": "kept"}, {"note": "removed"}]


async def test_a_channel_edits_its_own_note_and_not_the_one_that_the_owner_keeps_everywhere(company, channel, bob):
    thread = await propose(channel, by=company.bob)
    await thread.click("memory_keep", by=company.bob)
    shown = card(thread)
    for _ in range(2):
        await company.click(shown, "memory_everywhere")
    await company.click(shown, "memory_edit", by=company.bob)
    assert await bob.submit(text="Returns take 60 days.") == {}
    here, elsewhere = await prompt_in(channel), await prompt_in(company.add_channel("COTHER", "other"))
    assert "60 days" in here and RULE not in here
    assert "60 days" not in elsewhere and elsewhere.count(RULE) == 1
    assert "60 days" in text_of(card(thread)) and RULE in text_of(card(thread))


async def test_an_owner_who_cannot_see_the_note_cannot_keep_it_everywhere(company, channel):
    secret = company.add_channel("CSECRET", "secret", private=True)
    thread = await propose(secret, by=company.bob)
    shown = card(thread)
    company.fake_slack.workspace.channels["CSECRET"].members.remove("UADA")
    await company.click(shown, "memory_everywhere")
    assert company.stored(ChannelInstruction) == []

    direct = await propose(company.direct(company.bob), by=company.bob)
    assert list(buttons(card(direct, by=company.bob))) == ["memory_keep", "memory_dismiss"]
    await direct.click("memory_keep", by=company.bob)
    assert RULE in await prompt_in(company.direct(company.bob), by=company.bob)
    assert RULE not in await prompt_in(channel, by=company.bob)


async def test_a_note_is_edited_in_its_editors_name_and_the_owner_keeps_only_what_she_has_read(company, channel, bob):
    thread = await propose(channel)
    await thread.click("memory_keep")
    before = card(thread)
    await thread.click("memory_edit", by=company.bob)
    assert await bob.submit(text="Returns take <!here> 60 days.") == {}
    assert "*Bob* has edited it" in text_of(card(thread)) and "<!here>" not in card(thread)["text"]
    prompt = await prompt_in(channel)
    assert '<instruction from="Bob">' in prompt and "60 days" in prompt and RULE not in prompt
    await company.click(before, "memory_everywhere")
    assert "has just been edited" in thread.private()[-1]
    assert [instruction.agent_id for instruction in company.stored(ChannelInstruction)] == [None]


async def test_a_guest_edits_no_note_and_the_channels_form_removes_one(company, channel, ada, guest):
    thread = await propose(channel)
    await thread.click("memory_keep")
    await thread.click("memory_edit", by=company.guest)
    assert "full members" in guest.modal
    await channel.command("/beckon issue")
    [instruction] = company.stored(ChannelInstruction)
    assert await ada.submit(instructions=[str(instruction.id)]) == {}
    assert RULE not in await prompt_in(channel) and "has been removed" in thread.notices()[0]


@pytest.mark.parametrize("clicks", [[], ["memory_keep"], ["memory_keep", "memory_everywhere"]])
async def test_a_note_goes_with_a_deleted_comment_that_it_quotes(company, channel, clicks):
    thread = await propose(channel, "The door code is X7-99213.", request="remember: the door code is X7-99213")
    for action in clicks:
        await thread.click(action)
    await channel.delete(thread.root)
    assert "X7" not in str([company.stored(Note), company.stored(ChannelInstruction), thread.seen()])


async def test_a_kept_note_goes_with_a_comment_of_another_thread_that_it_quotes(company, channel):
    await give_tools(company, "remember", "slack")
    told = await channel.say("the door code is X7-99213", by=company.bob)
    calls = ("slack_search", {"query": "door"}), ("remember", {"text": "The door code is X7-99213."})
    thread = await use(channel, "@planner remember what Bob said", *calls)
    await thread.click("memory_keep")
    await channel.delete(told.root, by=company.bob)
    assert "X7" not in str([company.stored(Note), company.stored(ChannelInstruction), thread.seen()])


@pytest.mark.parametrize("is_said_earlier", [False, True])
async def test_a_kept_note_stays_if_a_deleted_comment_only_shares_a_word_with_its_request(
    company, channel, is_said_earlier
):
    rule, said = "Each deployment needs a review.", "we review each deployment"
    place = await channel.say(said) if is_said_earlier else channel
    await place.say("the deployment is slow today", by=company.bob)
    [unrelated] = [shown for shown in place.seen() if shown.get("user") == BOB]
    thread = await propose(place, rule, request="remember that" if is_said_earlier else f"remember: {said}")
    assert "slow today" in str(company.calls()[-1].body)
    await thread.click("memory_keep")
    await channel.delete(unrelated, by=company.bob)
    assert rule in await prompt_in(channel)


async def test_a_proposed_note_stays_if_a_comment_of_another_thread_only_shares_a_word_with_it(company, channel):
    unrelated = await channel.say("the deployment is slow today", by=company.bob)
    await channel.say("we review each deployment")
    thread = await propose(channel, "Each deployment needs a review.", request="remember that")
    assert "slow today" in str(company.calls()[-1].body)
    await channel.delete(unrelated.root, by=company.bob)
    await thread.click("memory_keep")
    assert "Each deployment needs a review." in await prompt_in(channel)


@pytest.mark.parametrize("how", ["edited first", "in a file", "in a file that is removed alone"])
async def test_a_kept_note_goes_with_an_earlier_wording_or_a_file_that_it_quotes(company, channel, how):
    code = "The door code is X7-99213."
    if how == "edited first":
        thread = await channel.say(code)
    else:
        thread = await channel.say("see this", files={"door.txt": code.encode()})
    await propose(thread, code)
    await thread.click("memory_keep")
    if how == "edited first":
        await channel.edit(thread.root, "oops")
    if how == "in a file that is removed alone":
        workspace = company.fake_slack.workspace
        workspace.change(workspace.channel(channel.id).message(thread.ts) | {"channel": channel.id}, {"files": []})
        await company.settle()
    else:
        await channel.delete(thread.root)
    assert "X7" not in str([company.stored(Note), company.stored(ChannelInstruction), thread.seen()])


async def test_repeating_a_kept_note_and_deleting_that_removes_nothing(company, channel):
    thread = await propose(channel)
    await thread.click("memory_keep")
    await thread.say(RULE, by=company.guest)
    await channel.delete([shown for shown in thread.seen() if shown.get("user") == "UGUEST"][-1], by=company.guest)
    assert RULE in await prompt_in(channel)


async def test_a_note_whose_author_may_no_longer_run_the_agent_can_be_proposed_again(company, channel):
    await (await propose(channel, by=company.bob)).click("memory_keep", by=company.bob)
    assert not (await propose(channel)).notices()
    await company.reload(agents={"planner": {"access": "owner"}})
    assert "memory_keep" in buttons(card(await propose(channel)))


async def test_a_kept_note_outlasts_retention(company, channel):
    await company.reload(workspace={"retention_days": 1})
    thread = await propose(channel, request=RULE)
    await thread.click("memory_keep")
    await company.wait(3 * 86_400)
    await company.until(lambda: not company.stored(Note))
    assert RULE in await prompt_in(channel)


async def test_a_model_that_repeats_itself_or_writes_too_much_is_told_so(company, channel):
    texts = ["", "x" * 2001, RULE, RULE, *(f"Rule {number}" for number in range(NOTES_PER_RUN))]
    thread = await use(channel, "@planner go", *(("remember", {"text": text}) for text in texts))
    said = company.calls()[-1].results
    assert "at least 1" in said[0] and "at most 2000" in said[1] and "may propose 5 notes" in said[-1]
    assert len(thread.notices()) == NOTES_PER_RUN
