"""Each measure drives a stage as people would, and times what arrives at the fake Slack and the model."""

import asyncio
import itertools
import random
import statistics
import subprocess
import time

from tests.bench.stage import AGENTS, BECKON
from tests.support.model_server import Use

PAUSE = 0.03  # between steps, so that each is timed on a program at rest
IN_FLIGHT = 100
ANSWER = "It is safe with one writer, but take the lock before reading the stock."


async def one_run(stage, *, is_floor=False):
    """Milliseconds from event to preview, from Start to the model's request, and from its last token to the post."""
    person, channel = stage.people[0], stage.channels[0]
    thread = getattr(stage, "long_thread", None) or (await person.say(channel, "The checkout is slow."))["ts"]
    await asyncio.sleep(PAUSE)
    arrival, began = stage.arrival("chat.postEphemeral"), time.perf_counter()
    await person.say(channel, "@reviewer is this safe?", thread)
    seconds = [await arrival - began]
    await asyncio.sleep(PAUSE)
    if not is_floor:
        preview = list(stage.fake_slack.workspace.channel(channel).ephemerals[person.id].values())[-1]
        began, click = time.perf_counter(), asyncio.create_task(person.click(preview, "preview_start"))
        call = await stage.model.next_call()
        seconds.append(time.perf_counter() - began)
        await click
        await call.say(ANSWER)
        await asyncio.sleep(PAUSE)
        arrival, began = stage.arrival("chat.postMessage"), time.perf_counter()
        await call.finish()
        seconds.append(await arrival - began)
        await asyncio.sleep(PAUSE)
    return [1000 * each for each in seconds]


async def latencies(floor, stages, samples=100):
    """Medians, the floor's first. The stages take turns, so that a busy moment on the machine hits them all."""
    rounds = [
        [await one_run(stage, is_floor=stage is floor) for stage in (floor, *stages)] for _ in range(samples + 10)
    ]
    return [[statistics.median(step) for step in zip(*runs, strict=True)] for runs in zip(*rounds[10:], strict=True)]


async def throughputs(*stages, people=50):
    """Events acked a second, and previews delivered a second: medians of three rounds of 30 mentions a person."""
    for stage in stages:
        await _flood(stage, [(person, stage.channels[0]) for person in stage.people], "Good morning.")
        await stage.rest()
    rounds = [[await _mentions(stage, agent, people) for stage in stages] for agent in AGENTS]
    return [[statistics.median(rate) for rate in zip(*rates, strict=True)] for rates in zip(*rounds, strict=True)]


async def _mentions(stage, agent, people):
    authors = list(itertools.product(stage.people[:people], stage.channels))
    previews, began = stage.calls["chat.postEphemeral"] + len(authors), time.perf_counter()
    await _flood(stage, authors, f"@{agent} is this safe?")
    acked = time.perf_counter()
    await _until(lambda: stage.calls["chat.postEphemeral"] >= previews)
    delivered = time.perf_counter()
    await stage.rest()
    return len(authors) / (acked - began), len(authors) / (delivered - began)


async def _flood(stage, authors, text):
    delivery = stage.fake_slack.delivery
    for person, channel in authors:
        await _until(lambda: delivery.in_flight < IN_FLIGHT)
        await person.say(channel, text)
    await _until(lambda: not delivery.unacked)


async def streaming(stage, runs, tokens_a_second=10, events=600):
    """The 99th percentile of acks in milliseconds and the memory, while that many runs stream.

    Then they end over two seconds, and the third figure is how many seconds each answer took to be posted.
    """
    for channel, agent in itertools.islice(itertools.product(stage.channels, stage.agents), runs):
        await stage.people[0].say(channel, f"@{agent} write it all down")
    calls = [await stage.model.next_call() for _ in range(runs)]

    async def stream(call, offset):
        await asyncio.sleep(offset)
        while True:
            await asyncio.gather(call.say("word "), asyncio.sleep(1 / tokens_a_second))

    streams = [asyncio.create_task(stream(call, n / runs / tokens_a_second)) for n, call in enumerate(calls)]
    stage.ack_seconds.clear()
    for number in range(events):
        await stage.people[number % 100].say(stage.channels[number % 30], "How is it going?")
        await asyncio.sleep(0.05)
    figures = 1000 * statistics.quantiles(stage.ack_seconds, n=100)[-1], stage.megabytes()

    async def end(number):
        await asyncio.sleep(2 * number / runs)
        streams[number].cancel()
        return await time_to_post(stage, calls[number], number)

    lags = await asyncio.gather(*map(end, range(runs)))
    await stage.rest()
    return *figures, lags


async def time_to_post(stage, call, number):
    """Ends the model's answer, and returns the seconds until it is in the thread."""
    posted, began = stage.answered(f"end{number}x"), time.perf_counter()
    await call.finish(f"end{number}x")
    return await asyncio.wait_for(posted, 300) - began


async def endurance(stage, runs=10_000):
    """The memory after each fifth of the runs. They come 20 at a time, which is the default `max_runs`.

    Each run of `triage` reads and writes through a tool server.
    """
    uses = "look_up", "refund"
    stage.model.respond = lambda call: (
        Use(uses[len(call.results)], {"order": "7"}) if len(call.results) < len(uses) else ANSWER
    )
    places = list(itertools.product(stage.channels[:10], stage.people[:2]))
    memory = []
    for done in range(len(places), runs + 1, len(places)):
        for channel, person in places:
            await person.say(channel, "@triage refund order 7")
        await _until(lambda done=done: stage.answers >= done)
        assert len(stage.model.calls) == len(places) * (len(uses) + 1)
        stage.model.calls.clear()
        memory += [stage.megabytes()] if done % (runs // 5) == 0 else []
    return memory


async def idle(stage, seconds=60):
    """Per cent of a core."""
    await stage.rest()
    before = stage.cpu_seconds()
    await asyncio.sleep(seconds)
    return 100 * (stage.cpu_seconds() - before) / seconds


async def under_limits(stage, minutes=3):
    """How long each answer waited for delivery, with 40 people each starting a run a minute over 10 channels."""
    chance, waits = random.Random(0), []

    async def ask(person, channel, number, delay, thinking):
        await asyncio.sleep(delay)
        agent = stage.agents[(number + number // 40) % 40]  # another each minute, or two close questions would merge
        root = await person.say(channel, f"@{agent} question-{number}?")
        call = await stage.model.next_call(lambda call: _last_question(call) == number, 120)
        await asyncio.sleep(thinking)
        began = time.perf_counter()
        await call.finish(ANSWER)
        await _until(lambda: any("username" in each for each in person.sees(channel, root["ts"])), 0.01)
        waits.append(time.perf_counter() - began)

    stage.fake_slack.faults.tier_limits = True
    await asyncio.gather(
        *(
            ask(
                stage.people[n % 40], stage.channels[n % 10], n, 60 * (n // 40 + chance.random()), chance.uniform(1, 20)
            )
            for n in range(40 * minutes)
        )
    )
    return waits


def _last_question(call):
    return int(call.prompt.rpartition("question-")[2].partition("?")[0])


def help_seconds():
    def once():
        began = time.perf_counter()
        subprocess.run([BECKON[0], "--help"], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(11))


async def _until(condition, step=0.002):
    async with asyncio.timeout(300):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(step)
