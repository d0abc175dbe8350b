import asyncio

import aiohttp
import pytest
from slack_sdk import WebClient
from slack_sdk.web.async_client import AsyncWebClient

from tests.fake_slack.shorthand import refused, section
from tests.support.contract import check_calls


async def test_query_form_and_json_arguments_mean_the_same(slack, client):
    sync = WebClient(slack.bot_token, base_url=slack.api_url)
    await client.chat_postMessage(channel="C1", text="hi", blocks=[section("hi")], unfurl_links=False)
    await client.conversations_history(channel="C1", limit=1, inclusive=True)
    await asyncio.to_thread(sync.conversations_history, channel="C1", limit=1, inclusive=True)
    post, by_query, by_form = slack.calls
    assert post.args == {"channel": "C1", "text": "hi", "blocks": [section("hi")], "unfurl_links": False}
    assert by_query == by_form and by_form.args == {"channel": "C1", "limit": "1", "inclusive": True}
    check_calls(slack.calls)


async def test_each_token_opens_only_its_own_methods(slack, client):
    for token, error in [
        (None, "not_authed"),
        ("xoxb-other", "invalid_auth"),
        (slack.app_token, "not_allowed_token_type"),
    ]:
        with refused(error):
            await AsyncWebClient(token, base_url=slack.api_url).auth_test()
    with refused("not_allowed_token_type"):
        await client.apps_connections_open(app_token=slack.bot_token)
    assert slack.bot_token not in repr(slack.calls)


@pytest.mark.parametrize(
    ("method", "args", "error"),
    [
        ("chat.shout", {}, "unknown_method"),
        ("chat.update", {"channel": "C1", "ts": "1.0", "text": "x", "username": "Coder"}, "invalid_arguments"),
        ("chat.postMessage", {"text": "x"}, "invalid_arguments"),
        ("chat.postMessage", {"channel": "C1", "text": ["x"]}, "invalid_arguments"),
        ("chat.postMessage", {"channel": "C1", "blocks": "[oops"}, "invalid_blocks_format"),
        ("chat.postMessage", {"channel": "C1", "text": " "}, "no_text"),
        ("chat.postMessage", {"channel": "C1", "text": "x", "markdown_text": "x"}, "markdown_text_conflict"),
        ("chat.postMessage", {"channel": "C1", "text": "x", "metadata": {"a": 1}}, "invalid_metadata_schema"),
        ("conversations.history", {"channel": "C1", "oldest": "yesterday"}, "invalid_ts_oldest"),
        ("conversations.history", {"channel": "C1", "cursor": "2"}, "invalid_cursor"),
        ("conversations.replies", {"channel": "C1", "ts": "1.0"}, "thread_not_found"),
        ("users.conversations", {"types": "mpim"}, "missing_scope"),
        ("users.info", {"user": "UNOBODY"}, "user_not_found"),
    ],
)
async def test_a_bad_call_is_refused_and_recorded(slack, client, method, args, error):
    with refused(error):
        await client.api_call(method, json=args)
    assert [(call.method, call.error) for call in slack.calls] == [(method, error)]


async def test_a_scope_is_needed_for_the_method_and_for_the_kind_of_channel(slack, client):
    slack.workspace.add_channel("C2", "secret", private=True)
    slack.scopes -= {"users:read", "groups:history"}
    with refused("missing_scope"):
        await client.users_list()
    with refused("missing_scope"):
        await client.conversations_history(channel="C2")
    assert (await client.conversations_history(channel="C1"))["messages"] == []


async def test_a_user_group_is_made_renamed_disabled_and_enabled(client):
    id = (await client.usergroups_create(name="Coder", handle="coder"))["usergroup"]["id"]
    await client.usergroups_update(usergroup=id, handle="builder")
    await client.usergroups_disable(usergroup=id)
    assert (await client.usergroups_list())["usergroups"] == []
    assert (await client.usergroups_list(include_disabled=True))["usergroups"][0]["date_delete"]
    with refused("handle_already_exists"):
        await client.usergroups_create(name="Other", handle="builder")
    await client.usergroups_enable(usergroup=id)
    assert [group["handle"] for group in (await client.usergroups_list())["usergroups"]] == ["builder"]


@pytest.mark.parametrize(
    ("settings", "name", "handle", "error"),
    [
        ({"free_plan": True}, "New", "new", "paid_teams_only"),
        ({"app_may_manage_groups": False}, "New", "new", "permission_denied"),
        ({}, "New", "general", "handle_already_exists"),
        ({}, "New", "ben", "handle_already_exists"),
        ({}, "Oncall", "new", "name_already_exists"),
        ({}, "New", "two words", "bad_handle"),
        ({}, "New", "here", "forbidden_handle"),
    ],
)
async def test_a_user_group_is_refused(slack, client, settings, name, handle, error):
    slack.workspace.add_group("S1", "oncall")
    vars(slack.workspace.settings).update(settings)
    with refused(error):
        await client.usergroups_create(name=name, handle=handle)
    assert list(slack.workspace.groups) == ["S1"]


async def test_an_upload_is_shared_in_the_thread_and_completed_only_once(slack, client, ada):
    root = await ada.say("C1", "the log?")
    done = await client.files_upload_v2(channel="C1", thread_ts=root["ts"], filename="log.txt", content="çay")
    (file,) = ada.sees("C1", root["ts"])[-1]["files"]
    assert slack.workspace.files[file["id"]].content == "çay".encode()
    with refused("file_not_found"):
        await client.files_completeUploadExternal(files=[{"id": done["file"]["id"]}], channel_id="C1")
    check_calls(slack.calls)


async def test_a_download_without_the_token_gets_a_sign_in_page(slack, ada):
    (file,) = (await ada.say("C1", "", files={"a.png": b"pixels"}))["files"]
    async with aiohttp.ClientSession() as session:
        page = await session.get(file["url_private"])
        assert (page.status, page.content_type) == (200, "text/html")
        image = await session.get(file["url_private"], headers={"Authorization": f"Bearer {slack.bot_token}"})
        assert (image.content_type, await image.read()) == ("image/png", b"pixels")
