async def texts(pages):
    return [[message["text"] for message in page["messages"]] async for page in await pages]


async def test_history_pages_newest_first_within_its_window(client, ada):
    ts = [(await ada.say("C1", str(n)))["ts"] for n in range(5)]
    await ada.say("C1", "a reply", ts[0])
    assert await texts(client.conversations_history(channel="C1", limit=2)) == [["4", "3"], ["2", "1"], ["0"]]
    window = {"channel": "C1", "oldest": ts[1], "latest": ts[3], "limit": 2}
    assert await texts(client.conversations_history(**window)) == [["2"]]
    assert await texts(client.conversations_history(**window, inclusive=True)) == [["3", "2"], ["1"]]


async def test_a_long_thread_pages_oldest_first_with_its_root_on_every_page(client, ada):
    root = (await ada.say("C1", "root"))["ts"]
    replies = [await ada.say("C1", str(n), root) for n in range(5000)]
    pages = await texts(client.conversations_replies(channel="C1", ts=root, limit=200))
    assert [page[0] for page in pages] == ["root"] * 25
    assert [text for page in pages for text in page[1:]] == [str(n) for n in range(5000)]
    assert await texts(client.conversations_replies(channel="C1", ts=root, oldest=replies[-2]["ts"])) == [
        ["root", "4999"]
    ]


async def test_a_root_read_back_shows_its_replies_and_its_edit(client, ada):
    root = await ada.say("C1", "root")
    reply = await ada.say("C1", "reply", root["ts"])
    await ada.edit(root, "changed")
    (read,) = (await client.conversations_history(channel="C1"))["messages"]
    assert (read["thread_ts"], read["reply_count"], read["latest_reply"]) == (root["ts"], 1, reply["ts"])
    assert (read["text"], read["edited"]["user"], read.get("channel")) == ("changed", "UADA", None)


async def test_the_payload_of_metadata_is_read_back_only_on_request(client):
    metadata = {"event_type": "answer", "event_payload": {"run": "r1"}}
    await client.chat_postMessage(channel="C1", text="x", metadata=metadata)
    for everything, expected in [(False, {"event_type": "answer"}), (True, metadata)]:
        page = await client.conversations_history(channel="C1", include_all_metadata=everything)
        assert page["messages"][0]["metadata"] == expected


async def test_the_apps_channels_are_listed_by_type(slack, client):
    slack.workspace.add_channel("C2", "secret", private=True)
    slack.workspace.add_channel("C3", "elsewhere", with_app=False)
    assert [channel["id"] for channel in (await client.users_conversations())["channels"]] == ["C1"]
    pages = await client.users_conversations(types="public_channel,private_channel", limit=1)
    assert [[channel["id"] for channel in page["channels"]] async for page in pages] == [["C1"], ["C2"]]


async def test_an_outsider_shares_a_channel_but_is_not_in_the_directory(slack, client):
    slack.workspace.add_user("UOUT", "Olu", outsider=True)
    await slack.admin.invite("C1", "UOUT")
    assert (await client.conversations_info(channel="C1"))["channel"]["is_ext_shared"]
    assert "UOUT" in (await client.conversations_members(channel="C1"))["members"]
    assert (await client.users_info(user="UOUT"))["user"]["team_id"] != (await client.auth_test())["team_id"]
    listed = [user["id"] async for page in await client.users_list(limit=2) for user in page["members"]]
    assert listed == ["U0BECKON", "UADA", "UBEN"]
