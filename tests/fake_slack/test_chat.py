import pytest

from tests.fake_slack.shorthand import actions, button, option, plain, refused, section

METADATA = {"event_type": "answer", "event_payload": {"run": "r1"}}


async def test_own_posts_are_echoed_in_both_shapes(bolt, client):
    await client.chat_postMessage(channel="C1", text="plain", metadata=METADATA)
    own = (await bolt.heard.get()).body["event"]
    assert (own["user"], own["metadata"], own.get("subtype")) == ("U0BECKON", METADATA, None)
    await client.chat_postMessage(channel="C1", text="custom", username="Coder", icon_emoji=":gear:")
    custom = (await bolt.heard.get()).body["event"]
    assert (custom["subtype"], custom["icons"], custom.get("user")) == ("bot_message", {"emoji": ":gear:"}, None)
    assert own["bot_id"] == custom["bot_id"] == (await client.auth_test())["bot_id"]


async def test_an_update_loses_the_persona_and_the_blocks_and_keeps_the_metadata(connect, client):
    post = await client.chat_postMessage(
        channel="C1", text="a", blocks=[section("a")], username="Coder", metadata=METADATA
    )
    bolt = await connect()
    await client.chat_update(channel="C1", ts=post["ts"], text="a")
    event = (await bolt.heard.get()).body["event"]
    assert (event["subtype"], event["previous_message"]["username"]) == ("message_changed", "Coder")
    assert event["message"].keys().isdisjoint({"username", "subtype", "blocks"})
    assert event["message"]["metadata"] == METADATA and "edited" in event["message"]


async def test_a_persona_is_ignored_without_its_scope(slack, client):
    slack.scopes.remove("chat:write.customize")
    assert "username" not in (await client.chat_postMessage(channel="C1", text="a", username="Coder"))["message"]


async def test_the_app_changes_only_its_own_messages_and_cannot_delete_a_persona(client, ada):
    theirs = await ada.say("C1", "mine")
    persona = await client.chat_postMessage(channel="C1", text="persona", username="Coder")
    own = await client.chat_postMessage(channel="C1", text="own")
    with refused("cant_update_message"):
        await client.chat_update(channel="C1", ts=theirs["ts"], text="x")
    for kept in (theirs, persona):
        with refused("cant_delete_message"):
            await client.chat_delete(channel="C1", ts=kept["ts"])
    await client.chat_delete(channel="C1", ts=own["ts"])
    assert [message["text"] for message in ada.sees("C1")] == ["mine", "persona"]


async def test_a_long_post_is_cut_and_a_long_update_refused(client):
    post = await client.chat_postMessage(channel="C1", text="x" * 40_001)
    assert len(post["message"]["text"]) == 40_000
    await client.chat_update(channel="C1", ts=post["ts"], text="x" * 4000)
    with refused("msg_too_long"):
        await client.chat_update(channel="C1", ts=post["ts"], text="x" * 4001)


async def test_the_app_posts_only_where_it_is_a_member_or_to_a_person(slack, client, ada):
    slack.workspace.add_channel("C2", "public", with_app=False)
    slack.workspace.add_channel("C3", "secret", with_app=False, private=True)
    await slack.admin.archive("C1")
    for channel, error in [("C1", "is_archived"), ("C2", "not_in_channel"), ("C3", "channel_not_found")]:
        with refused(error):
            await client.chat_postMessage(channel=channel, text="x")
    assert (await client.chat_postMessage(channel="UADA", text="x"))["channel"] == ada.dm


async def test_an_ephemeral_is_seen_by_one_person_and_only_in_a_thread_that_exists(slack, client, ada):
    root = await ada.say("C1", "root")
    await client.chat_postEphemeral(channel="C1", user="UADA", thread_ts=root["ts"], text="early")
    await ada.say("C1", "reply", root["ts"])
    await client.chat_postEphemeral(channel="C1", user="UADA", thread_ts=root["ts"], text="shown")
    assert [message["text"] for message in ada.sees("C1", root["ts"])] == ["root", "reply", "shown"]
    assert len(slack.person("UBEN").sees("C1", root["ts"])) == 2
    await slack.admin.remove("C1", "UBEN")
    with refused("user_not_in_channel"):
        await client.chat_postEphemeral(channel="C1", user="UBEN", text="x")


async def test_a_reaction_is_added_once_and_removed_once(client, ada):
    message = await ada.say("C1", "hi")
    target = {"channel": "C1", "timestamp": message["ts"], "name": "eyes"}
    await client.reactions_add(**target)
    with refused("already_reacted"):
        await client.reactions_add(**target)
    assert [reaction["name"] for reaction in message["reactions"]] == ["eyes"]
    await client.reactions_remove(**target)
    with refused("no_reaction"):
        await client.reactions_remove(**target)


async def test_bare_names_notify_only_when_linked(slack, client):
    await client.chat_postMessage(channel="C1", text="@here @ben")
    assert slack.workspace.notified == []
    await client.chat_postMessage(channel="C1", text="@here @ben", link_names=True)
    assert [each.target for each in slack.workspace.notified] == ["here", "UBEN"]


def checkboxes(count, **more):
    return actions({"type": "checkboxes", "options": [option(str(n)) for n in range(count)], **more})


@pytest.mark.parametrize(
    ("build", "limit"),
    [
        (lambda n: [{"type": "divider"}] * n, 50),
        (lambda n: [section("x" * n)], 3000),
        (lambda n: [section("x", block_id="b" * n)], 255),
        (lambda n: [section("x", fields=[plain("x")] * n)], 10),
        (lambda n: [{"type": "header", "text": plain("x" * n)}], 150),
        (lambda n: [{"type": "context", "elements": [plain("x")] * n}], 10),
        (lambda n: [{"type": "markdown", "text": "x" * n}], 12_000),
        (lambda n: [actions(*(button(str(i)) for i in range(n)))], 25),
        (lambda n: [actions(button("a", text=plain("x" * n)))], 75),
        (lambda n: [actions(button("a", value="x" * n))], 2000),
        (lambda n: [checkboxes(n)], 10),
    ],
)
async def test_blocks_pass_at_their_limit_and_not_beyond(client, build, limit):
    await client.chat_postMessage(channel="C1", text="x", blocks=build(limit))
    with refused("invalid_blocks"):
        await client.chat_postMessage(channel="C1", text="x", blocks=build(limit + 1))


@pytest.mark.parametrize(
    ("blocks", "cause"),
    [
        ([section("")], "json-pointer:/blocks/0/text/text"),
        ([{"type": "section"}], "text or fields"),
        ([section("x", colour="red")], "additional property: colour"),
        ([section("a", block_id="b"), section("b", block_id="b")], "block_id b is used twice"),
        ([actions(button("a"), button("a"))], "action_id a is used twice"),
        ([checkboxes(2, initial_options=[option("9")])], "must match one of the options"),
        ([checkboxes(2, initial_options=[])], "initial_options"),
    ],
)
async def test_misshapen_blocks_are_refused_with_the_cause(client, blocks, cause):
    with refused("invalid_blocks") as caught:
        await client.chat_postMessage(channel="C1", text="x", blocks=blocks)
    assert cause in caught.value.response["response_metadata"]["messages"][0]


async def test_markdown_is_summed_over_the_message(client):
    with refused("msg_blocks_too_long"):
        await client.chat_postMessage(channel="C1", text="x", blocks=[{"type": "markdown", "text": "x" * 6001}] * 2)


@pytest.mark.parametrize("odd", [{"type": "mrkdwn", "text": 1}, {"type": "user", "user_id": {}}])
async def test_an_odd_attachment_is_posted_and_notifies_nobody(slack, client, odd):
    await client.chat_postMessage(channel="C1", text="x", attachments=[{"fallback": "x", **odd}])
    assert (len(slack.workspace.channel("C1").messages), slack.workspace.notified) == (1, [])
