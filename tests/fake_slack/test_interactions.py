import re

import pytest
from slack_sdk.webhook.async_client import AsyncWebhookClient

from bot.fake_slack import Refused
from tests.fake_slack.shorthand import actions, button, field, modal, option, plain, refused, section

ANY = re.compile("")


@pytest.fixture
def bodies(bolt):
    """What the app was sent. It acks all of it with nothing."""
    seen = []

    async def note(ack, body):
        seen.append(body)
        await ack()

    for listen in (bolt.command, bolt.action, bolt.message_shortcut, bolt.view_closed):
        listen(ANY)(note)
    return seen


@pytest.fixture
def trigger(bodies, ada):
    async def new():
        await ada.command("C1", "/beckon")
        return bodies[-1]["trigger_id"]

    return new


async def respond(body, **fields):
    return await AsyncWebhookClient(body["response_url"], retry_handlers=[]).send_dict(fields)


async def test_a_response_url_has_five_uses_in_half_an_hour_even_where_the_app_is_absent(slack, bodies, ada, wall):
    slack.workspace.add_channel("C2", "elsewhere", with_app=False)
    await ada.command("C2", "/beckon one")
    await ada.command("C2", "/beckon two")
    answers = [await respond(bodies[0], text="x", replace_original=True) for _ in range(6)]
    assert [answer.status_code for answer in answers] == [200] * 5 + [404] and "used_url" in answers[-1].body
    wall.now += 1801
    assert "expired_url" in (await respond(bodies[1], text="x")).body
    assert (len(ada.sees("C2")), slack.person("UBEN").sees("C2")) == (5, [])


async def test_commands_are_not_for_threads_or_outsiders(slack, bodies, ada):
    slack.workspace.add_user("UOUT", "Olu", outsider=True)
    slack.workspace.channel("C1").members.add("UOUT")
    with pytest.raises(Refused, match="not_supported_in_threads"):
        await ada.say("C1", "/note x", (await ada.say("C1", "root"))["ts"])
    with pytest.raises(Refused, match="unknown_command"):
        await slack.person("UOUT").say("C1", "/note x")
    assert bodies == []


async def test_a_click_on_an_ephemeral_has_no_message_and_can_replace_it_in_place(client, bodies, ada):
    root = (await ada.say("C1", "root"))["ts"]
    await ada.say("C1", "reply", root)
    boxes = {"type": "checkboxes", "action_id": "who", "options": [option("a"), option("b")]}
    blocks = [actions(boxes, button("go"), block_id="row")]
    await client.chat_postEphemeral(channel="C1", user="UADA", thread_ts=root, text="pick", blocks=blocks)
    await ada.click(ada.sees("C1", root)[-1], "who", ["b"])
    (body,) = bodies
    assert "message" not in body and (body["container"]["is_ephemeral"], body["container"]["thread_ts"]) == (True, root)
    assert body["actions"][0]["selected_options"] == [option("b")]
    assert body["state"]["values"] == {"row": {"who": {"type": "checkboxes", "selected_options": [option("b")]}}}
    await respond(body, text="picked", replace_original=True, response_type="in_channel")
    last = ada.sees("C1", root)[-1]
    assert (last["text"], last["is_ephemeral"], last.get("blocks")) == ("picked", True, None)


async def test_a_response_to_a_shortcut_lands_in_the_channel_not_the_thread(bodies, ada):
    root = (await ada.say("C1", "root"))["ts"]
    await ada.shortcut("add_note", await ada.say("C1", "reply", root))
    assert bodies[0]["message"]["thread_ts"] == root
    await respond(bodies[0], text="noted", response_type="in_channel", thread_ts=root, replace_original=False)
    assert [message["text"] for message in ada.sees("C1")] == ["root", "noted"]


async def test_a_trigger_works_once_and_for_three_seconds(client, trigger, wall):
    used, late = await trigger(), await trigger()
    await client.views_open(trigger_id=used, view=modal())
    with refused("exchanged_trigger_id"):
        await client.views_open(trigger_id=used, view=modal())
    wall.now += 3.1
    with refused("expired_trigger_id"):
        await client.views_open(trigger_id=late, view=modal())


async def test_an_update_keeps_typed_input_and_needs_the_latest_hash(client, trigger, ada):
    opened = (await client.views_open(trigger_id=await trigger(), view=modal(field("name"))))["view"]
    await ada.fill("name", "typed")
    again = modal(field("name", initial_value="ignored"), field("other", initial_value="used"))
    await client.views_update(view_id=opened["id"], hash=opened["hash"], view=again)
    assert [entry[name]["value"] for name, entry in ada.modal["state"]["values"].items()] == ["typed", "used"]
    with refused("hash_conflict"):
        await client.views_update(view_id=opened["id"], hash=opened["hash"], view=again)
    await ada.close()
    with refused("not_found"):
        await client.views_update(view_id=opened["id"], view=again)


async def test_typing_tells_the_app_only_where_it_asks(client, trigger, bodies, ada):
    config = {"trigger_actions_on": ["on_character_entered"]}
    live = field("live", "rich_text_input", {"dispatch_action": True}, dispatch_action_config=config)
    await client.views_open(trigger_id=await trigger(), view=modal(live, field("quiet")))
    await ada.fill("quiet", "x")
    await ada.fill("live", "@ben")
    (typed,) = bodies[1:]
    value = typed["view"]["state"]["values"]["live"]["live"]["rich_text_value"]
    assert value["elements"][0]["elements"] == [{"type": "user", "user_id": "UBEN"}]


async def test_a_form_stays_open_until_neither_slack_nor_the_app_objects(client, bolt, trigger, ada):
    @bolt.view("form")
    async def save(ack, view):
        taken = view["state"]["values"]["name"]["name"]["value"] == "taken"
        await (ack(response_action="errors", errors={"name": "Taken."}) if taken else ack())

    await client.views_open(trigger_id=await trigger(), view=modal(field("name")))
    await ada.submit()
    assert "required" in ada.errors["name"]
    await ada.submit(name="taken")
    assert ada.errors == {"name": "Taken."}
    await ada.submit(name="free")
    assert (ada.errors, ada.modal) == ({}, None)


async def test_only_suggested_options_can_be_chosen(client, bolt, trigger, ada):
    @bolt.options("who")
    async def suggest(ack, payload):
        await ack(options=[option(payload["value"] + "er")])

    await client.views_open(trigger_id=await trigger(), view=modal(field("who", "multi_external_select")))
    with pytest.raises(Refused, match="no_such_option"):
        await ada.fill("who", ["coder"])
    assert await ada.options(ada.modal, "who", "cod") == [option("coder")]
    await ada.fill("who", ["coder"])
    assert ada.modal["state"]["values"]["who"]["who"]["selected_options"] == [option("coder")]


async def test_modals_stack_three_deep_and_report_their_closing(client, trigger, bodies, ada):
    await client.views_open(trigger_id=await trigger(), view=modal())
    second = await client.views_push(trigger_id=await trigger(), view=modal())
    await client.views_push(trigger_id=await trigger(), view=modal(notify_on_close=True))
    with refused("push_limit_reached"):
        await client.views_push(trigger_id=await trigger(), view=modal())
    await ada.close()
    assert (bodies[-1]["type"], ada.modal["id"]) == ("view_closed", second["view"]["id"])


async def test_a_click_on_home_carries_the_view_and_no_response_url(client, bodies, ada):
    await client.views_publish(user_id="UADA", view={"type": "home", "blocks": [actions(button("new"))]})
    await ada.click(ada.home, "new")
    assert bodies[0]["view"]["type"] == "home" and "response_url" not in bodies[0]


@pytest.mark.parametrize(
    ("view", "error"),
    [
        (modal(title=plain("x" * 25)), "invalid_arguments"),
        (modal(private_metadata="x" * 3001), "invalid_arguments"),
        (modal({"type": "markdown", "text": "x"}), "invalid_arguments"),
        (modal(*[{"type": "divider"}] * 101), "invalid_arguments"),
        ({"type": "modal", "title": plain("No submit"), "blocks": [field("name")]}, "invalid_arguments"),
        (modal(*[section("x" * 3000)] * 90), "view_too_large"),
        (modal(), "invalid_trigger_id"),
    ],
)
async def test_a_bad_view_is_refused(client, view, error):
    with refused(error):
        await client.views_open(trigger_id="unknown", view=view)
