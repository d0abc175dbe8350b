"""These measures time what a person sees in `auto` mode: the start, an answer's first words, and its end."""

import asyncio
import itertools
import statistics
import time

from tests.bench.measures import ANSWER, time_to_post


async def quick_run(stage, number):
    """Milliseconds from the mention to the model's request, and the Web API calls of a run that answers at once."""
    person, channel = stage.people[0], stage.channels[number % len(stage.channels)]
    thread = (await person.say(channel, "The checkout is slow."))["ts"]
    await stage.rest()
    stage.calls.clear()
    began = time.perf_counter()
    saying = asyncio.create_task(person.say(channel, "@reviewer is this safe?", thread))
    call = await stage.model.next_call()
    seconds = time.perf_counter() - began
    await saying
    await call.say(ANSWER)
    await time_to_post(stage, call, number)
    await stage.rest()
    return 1000 * seconds, {method: count for method, count in stage.calls.items() if method}


async def first_words(stage, samples):
    """The median and the most seconds from the model's first token to its words in the thread."""
    seconds = []
    for number in range(samples):
        await stage.people[0].say(stage.channels[number], "@coder write it all down")
        call = await stage.model.next_call()
        await asyncio.sleep(number % 4)  # some models think before their first token
        shown, began = stage.shown(f"first{number}x"), time.perf_counter()
        await call.say(f"first{number}x ")
        async with asyncio.timeout(120):
            while not shown.done():
                await asyncio.gather(call.say("word "), asyncio.sleep(0.1))
        seconds.append(shown.result() - began)
        await time_to_post(stage, call, number)
    return statistics.median(seconds), max(seconds)


async def many_streams(stage, seconds, runs=20, channels=10):
    """How long each answer took to be posted. The runs stream for at least `seconds`, and end half a second apart."""

    async def run(number, agent, channel):
        await stage.people[number].say(channel, f"@{agent} write down part{number}x")
        call = await stage.model.next_call(
            lambda call: f"(@{agent})" in call.system and f"part{number}x" in call.prompt
        )
        ends_at = time.perf_counter() + seconds + number / 2
        while time.perf_counter() < ends_at:
            await asyncio.gather(call.say("word "), asyncio.sleep(0.1))
        return await time_to_post(stage, call, number)

    places = itertools.islice(itertools.product(stage.agents, stage.channels[-channels:]), runs)
    return await asyncio.gather(*(run(number, *place) for number, place in enumerate(places)))
