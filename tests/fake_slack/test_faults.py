import aiohttp
import pytest
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from bot.fake_slack import FakeSlack
from tests.fake_slack.shorthand import refused


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize(
    ("fault", "raised"),
    [("server_error", SlackApiError), ("drop_connection", aiohttp.ClientError), ("delay", TimeoutError)],
)
async def test_a_failed_post_has_landed_only_if_the_fault_came_after(slack, client, ada, fault, raised, after):
    client.timeout = 0.5
    getattr(slack.faults, fault)("chat.postMessage", after=after)
    with pytest.raises(raised):
        await client.chat_postMessage(channel="C1", text="x")
    await slack.settled()
    assert len(ada.sees("C1")) == after


async def test_a_scripted_rate_limit_names_the_wait_and_then_ends(slack, client):
    slack.faults.rate_limit("auth.test", 7)
    with refused("ratelimited") as caught:
        await client.auth_test()
    assert (caught.value.response.status_code, caught.value.response.headers["Retry-After"]) == (429, "7")
    await client.auth_test()
    assert [call.error for call in slack.calls] == ["ratelimited", None]


async def test_tier_limits_are_off_by_default_and_count_posts_by_channel(slack, client):
    async def burst():
        for _ in range(20):
            await client.chat_postMessage(channel="C1", text="x")

    await burst()
    slack.faults.tier_limits = True
    with refused("ratelimited"):
        await burst()
    await client.chat_postMessage(channel="UADA", text="x")


async def test_strict_history_gives_fifteen_messages_once_a_minute(slack, client, ada):
    slack.faults.strict_history = True
    for number in range(20):
        await ada.say("C1", str(number))
    assert len((await client.conversations_history(channel="C1", limit=200))["messages"]) == 15
    with refused("ratelimited"):
        await client.conversations_history(channel="C1")


async def test_the_same_seed_gives_the_same_faults():
    async def statuses(seed):
        async with FakeSlack(seed=seed) as slack:
            slack.faults.chances.rate_limit = slack.faults.chances.server_error = 0.3
            client, seen = AsyncWebClient(slack.bot_token, base_url=slack.api_url, retry_handlers=[]), []
            for _ in range(30):
                try:
                    seen.append((await client.auth_test()).status_code)
                except SlackApiError:
                    seen.append(slack.calls[-1].error)
            return seen

    first = await statuses(1)
    assert set(first) == {200, "ratelimited", "http_503"}
    assert first == await statuses(1) != await statuses(2)
