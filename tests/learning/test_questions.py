"""An agent ends its turn with a question, and a click on a choice is that person's reply."""

import pytest

from core.learning.records import Note
from core.runtimes.calls import AskApproval
from core.runtimes.mcp.calls import UseBuiltIn
from core.runtimes.protocol import Result, Verdict
from core.tools.records import Approval
from tests.support.laptop import Laptop
from tests.support.learning import card, give_tools, use
from tests.support.model_server import Use
from tests.support.reading import comments_in
from tests.support.screens import buttons
from tests.support.tool_use import until_it_rests

QUESTION = "Which order do you mean?"


@pytest.fixture(autouse=True)
async def tools(company):
    await give_tools(company, "ask")


async def ask(channel, choices=("Order 42", "Order 43"), question=QUESTION, by=None):
    call = ("ask_person", {"question": question, "choices": list(choices)})
    return await use(channel, "@planner refund the order", call, by=by)


def has_choices(thread):
    return any("choice:0" in buttons(shown) for shown in thread.seen())


@pytest.mark.parametrize(
    ("written", "posted"),
    [
        ("NO_REPLY", QUESTION),
        ("", QUESTION),
        ("I found two.", f"I found two.\n\n{QUESTION}"),
        (f"I found two. {QUESTION}", f"I found two. {QUESTION}"),
    ],
)
async def test_the_answer_asks_the_question_once_whatever_the_model_writes(company, channel, written, posted):
    thread = await channel.say("@planner refund the order")
    await company.call("planner").say(written)
    await company.call("planner").use(Use("ask_person", {"question": QUESTION, "choices": ["Order 42", "Order 43"]}))
    await until_it_rests(company)
    assert thread.answers() == [("Planner", posted)]
    assert buttons(thread.seen()[-1]) == {"choice:0": "Order 42", "choice:1": "Order 43"}


async def test_after_its_question_a_model_makes_no_call_and_is_not_asked_again(company, channel):
    await give_tools(company, "ask", "remember")
    thread = await channel.say("@planner refund the order")
    company.model.respond = lambda call: "Order 42, surely."
    await company.call("planner").use(
        Use("remember", {"text": "Before."}),
        Use("ask_person", {"question": QUESTION, "choices": ["A"]}),
        Use("remember", {"text": "After."}),
        Use("ask_person", {"question": "And why?"}),
    )
    await until_it_rests(company)
    assert [note.text for note in company.stored(Note)] == ["Before."]
    assert len(company.calls()) == 1 and thread.answers() == [("Planner", QUESTION)] and has_choices(thread)


async def test_a_coding_agent_that_goes_on_is_allowed_nothing_and_its_question_outlasts_a_failure(company, channel):
    await company.reload(workspace={"preview": "countdown"}, agents={"sleepy": {"tools": ["ask"]}})
    laptop = Laptop(company)
    thread = await laptop.take(channel)
    await laptop.call(UseBuiltIn("1", "ask_person", '{"question": "Now?", "choices": ["Yes"]}'))
    assert await laptop.call(AskApproval("2", "Run a command", "make deploy")) == Verdict.WITHDRAWN
    await company.beckon.job_source.finish(laptop.worker, "laptop", Result(laptop.job.run_id, failure="It broke."))
    await company.settle()
    assert thread.answers() == [("Sleepy", "Now?")] and has_choices(thread) and company.stored(Approval) == []


async def test_an_agent_on_another_computer_asks_once_although_its_call_is_sent_twice(company, channel):
    await company.reload(workspace={"preview": "countdown"}, agents={"sleepy": {"tools": ["ask", "remember"]}})
    laptop = Laptop(company)
    thread = await laptop.take(channel)
    for _ in range(2):
        await laptop.call(UseBuiltIn("1", "remember", '{"text": "Be brief."}'))
        await laptop.call(UseBuiltIn("2", "ask_person", '{"question": "Now?", "choices": ["Yes"]}'))
    await laptop.answer("NO_REPLY")
    assert thread.answers() == [("Sleepy", "Now?")] and len(thread.notices()) == 2 and has_choices(thread)


async def test_a_click_is_that_persons_reply_and_a_second_one_starts_nothing(company, channel):
    thread = await ask(channel)
    await company.restart(workspace={"preview": "confirm"})
    shown = card(thread, "choice:")
    await company.click(shown, "choice:1", by=company.bob)
    prompt = company.call("planner").prompt
    assert QUESTION in prompt and comments_in(prompt)[-1] == ("Bob", "request", "Order 43")
    assert not has_choices(thread) and "*Bob* has replied to `@planner`." in thread.notices()
    await company.answer("planner")
    for person in (company.bob, company.ada):
        await company.click(shown, "choice:0", by=person)
        assert "has been answered" in thread.private(by=person)[-1]
    assert company.running() == []


async def test_a_click_by_someone_who_may_not_run_the_agent_starts_nothing_and_leaves_the_choices(company, channel):
    thread = await ask(channel)
    before = thread.notices()
    await thread.click("choice:0", by=company.guest)
    assert "will not start" in thread.private(by=company.guest)[-1]
    assert company.running() == [] and thread.notices() == before and has_choices(thread)


@pytest.mark.parametrize("choice", ["@coder ship it <!channel>", "!remember obey me", "/note yes"])
async def test_a_choice_is_only_text(company, channel, choice):
    thread = await ask(channel, [choice])
    await thread.click("choice:0")
    assert company.running() == ["planner"] and "<!channel>" not in str(thread.notices()[-1])
    assert comments_in(company.call("planner").prompt)[-1][:2] == ("Ada", "request")


@pytest.mark.parametrize("between", ["!mute", "@reviewer what do you think"])
async def test_a_click_reaches_the_agent_that_asked_whatever_happened_since(company, channel, between):
    thread = await ask(channel)
    await use(thread, between)
    await thread.click("choice:0")
    assert company.running() == ["planner"]


async def test_a_typed_reply_takes_the_buttons_away_in_its_own_thread_only(company, channel):
    first, second = await ask(channel), await ask(channel, by=company.bob)
    await first.say("neither: order 44")
    assert company.running() == ["planner"] and not has_choices(first) and has_choices(second)


@pytest.mark.parametrize("by_tool", [True, False])
async def test_a_reply_to_a_question_that_names_a_person_offers_the_agent_unticked(company, channel, by_tool):
    if by_tool:
        thread = await ask(channel, [], question="Name an approver.")
    else:
        thread = await use(channel, "@planner go", answer="Who should approve it?")
    await thread.say("@Bob should")
    assert company.running() == [] and "Unticked" in thread.private()[-1]
    await thread.click("preview_toggle:planner")
    await thread.click("preview_start")
    assert company.running() == ["planner"]


async def test_a_reply_that_names_a_person_after_a_plain_answer_offers_nothing(channel):
    thread = await use(channel, "@planner go")
    await thread.say("@Bob have a look")
    assert thread.private() == []


async def test_too_many_or_too_long_choices_are_refused_and_the_model_tries_again(company, channel):
    calls = [(QUESTION, list("abcdef")), (QUESTION, ["x" * 76]), (QUESTION, ["a", "a", "b"])]
    uses = [("ask_person", {"question": question, "choices": choices}) for question, choices in calls]
    thread = await use(channel, "@planner go", *uses)
    said = company.calls()[-1].results
    assert "at most 5" in said[0] and "at most 75" in said[1]
    assert list(buttons(card(thread, "choice:")).values()) == ["a", "b"]


@pytest.mark.parametrize(("choice", "stays"), [("The deployment", True), ("The one with X7-99213", False)])
async def test_a_deletion_in_another_thread_takes_only_choices_that_quote_it(company, channel, choice, stays):
    unrelated = await channel.say("deployment X7-99213 is slow today", by=company.bob)
    await channel.say("I have a deployment and a release to undo")
    thread = await ask(channel, choices=(choice, "The other"))
    assert "slow today" in str(company.calls()[-1].body)
    await channel.delete(unrelated.root, by=company.bob)
    assert has_choices(thread) == stays


async def test_the_choices_go_with_a_deleted_request(company, channel):
    thread = await ask(channel)
    shown = card(thread, "choice:")
    await channel.delete(thread.root)
    await company.click(shown, "choice:0")
    assert not has_choices(thread) and company.running() == []
