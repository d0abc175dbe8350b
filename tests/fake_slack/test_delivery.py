import asyncio

import aiohttp
import pytest

from bot.fake_slack import Refused


def drained(bolt):
    return [bolt.heard.get_nowait() for _ in range(bolt.heard.qsize())]


def texts(bolt):
    return [request.body["event"]["text"] for request in drained(bolt)]


async def test_an_event_without_an_ack_is_tried_four_times_under_one_id(slack, bolt, ada):
    slack.delivery.ack_timeout, slack.delivery.retry_delays = 0.2, (0, 0.01, 0.01)
    attempts = []

    @bolt.event("app_home_opened")
    async def fail(request):
        attempts.append((request.body["event_id"], request.headers.get("x-slack-retry-num", ["0"])[0]))
        raise RuntimeError

    await ada.open_home()
    await slack.settled(retries=True)
    (id,) = slack.delivery.unacked
    assert attempts == [(id, number) for number in "0123"]


async def test_events_can_be_dropped_overtaken_and_repeated(slack, connect, ada):
    bolt = await connect()
    slack.faults.drop_event()
    slack.faults.reorder_event()
    for text in ("dropped", "late", "early"):
        await ada.say("C1", text)
    await slack.settled()
    assert texts(bolt) == ["early", "late"]
    slack.faults.repeat_event()
    await ada.say("C1", "twice")
    await slack.settled()
    assert texts(bolt) == ["twice", "twice"]


async def test_only_subscribed_events_are_sent(slack, connect):
    await connect()
    slack.workspace.emit("reaction_added", {"type": "reaction_added", "event_ts": "1.0"})
    assert slack.is_settled and not slack.delivery.unacked


async def test_with_no_socket_events_are_lost_and_commands_time_out(slack, connect, ada):
    await ada.say("C1", "unheard")
    with pytest.raises(Refused, match="operation_timeout"):
        await ada.command("C1", "/beckon help")
    bolt = await connect()
    await slack.settled(retries=True)
    assert (texts(bolt), [event["text"] for event in slack.delivery.lost]) == ([], ["unheard"])


async def test_events_kept_while_disconnected_arrive_as_retries(slack, connect, ada):
    slack.delivery.keep_while_disconnected, slack.delivery.retry_delays = True, [0.01] * 3000
    await ada.say("C1", "kept")
    await slack.settled()
    request = await (await connect()).heard.get()
    assert int(request.headers["x-slack-retry-num"][0]) > 0


async def test_two_sockets_share_the_events(slack, connect, ada):
    apps = [await connect(), await connect()]
    for number in range(40):
        await ada.say("C1", str(number))
    await slack.settled()
    one, other = map(texts, apps)
    assert one and other and sorted(map(int, one + other)) == list(range(40))


async def test_hello_counts_the_sockets_up_to_ten_and_a_link_works_once(slack, client):
    async def link():
        return (await client.apps_connections_open(app_token=slack.app_token))["url"]

    async with aiohttp.ClientSession() as session:
        urls = [await link() for _ in range(11)]
        sockets = [await session.ws_connect(url) for url in urls[:10]]
        assert [(await socket.receive_json())["num_connections"] for socket in sockets] == list(range(1, 11))
        for url, status in [(urls[0], "401"), (urls[10], "429")]:
            with pytest.raises(aiohttp.WSServerHandshakeError, match=status):
                await session.ws_connect(url)


@pytest.mark.parametrize("trouble", ["warning", "refresh_requested", "silence", "cut"])
async def test_bolt_finds_its_way_back_after_trouble_on_the_socket(slack, connect, ada, trouble):
    bolt = await connect(ping_interval=0.2)
    if trouble == "silence":
        slack.sockets.go_silent()
    elif trouble == "cut":
        await slack.sockets.close()
    else:
        await slack.sockets.disconnect(trouble)
    await slack.sockets.reopened(after=1)
    await ada.say("C1", "again")
    assert (await bolt.heard.get()).body["event"]["text"] == "again"


async def test_a_silent_socket_swallows_events(slack, connect, ada):
    bolt = await connect()
    slack.delivery.ack_timeout = 0.02
    slack.sockets.go_silent()
    await ada.say("C1", "swallowed")
    await slack.settled()
    assert (texts(bolt), slack.sockets.count, slack.delivery.retrying) == ([], 1, 1)


async def test_an_app_with_another_signing_secret_takes_nothing(slack, connect, ada):
    bolt = await connect("http", signing_secret="another")
    await ada.say("C1", "hi")
    await slack.settled()
    assert (texts(bolt), len(slack.delivery.unacked)) == ([], 1)


async def test_stopping_ends_retries_and_hung_calls(slack, client, ada):
    slack.delivery.keep_while_disconnected = True
    slack.faults.delay("chat.postMessage", after=True)
    posted = asyncio.Event()
    slack.workspace.subscribe(posted.set)
    call = asyncio.create_task(client.chat_postMessage(channel="C1", text="x"))
    await posted.wait()
    await slack.stop()
    with pytest.raises(aiohttp.ClientError):
        await call
    assert slack.is_settled and not slack.delivery.retrying
