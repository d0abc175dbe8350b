"""`make bench` runs every part, and `python -m tests.bench PART…` some. Beckon runs beside a floor, in the same run.

`--small` only checks that the parts work: its figures mean nothing. `--before PROGRAM` names the `beckon` of an
earlier release, for the part `start`.
"""

import argparse
import asyncio
import statistics
from contextlib import AsyncExitStack
from functools import partial

from tests.bench import alert_storm, audit_export, folder, history, measures, pull_requests, tool_calls
from tests.bench import digest as digests
from tests.bench import growth as sizes
from tests.bench import live as seen
from tests.bench.crowd import MODEL_SECONDS, answer_times
from tests.bench.stage import FLOOR, Stage
from tests.support import postgres

STEPS = ("event to preview", "Start to model request", "last token to post")


def size(full, small):
    return small if options.small else full


async def sqlite():
    large = Stage(agents=size(500, 5), prepare=partial(history.prepare, shrink=size(1, 100)))
    full_prompt = Stage(prepare=history.add_thread)
    await _beside_the_floor({"SQLite": Stage(), "SQLite, full prompt": full_prompt, "SQLite, large": large})


async def postgresql():
    if not postgres.programs():
        return print("PostgreSQL is not installed")
    with postgres.Postgres(durable=True) as server:
        stages = {f"PostgreSQL, {n} replicas": Stage(database=server.new_database(), replicas=n) for n in (1, 2)}
        return await _beside_the_floor(stages)


async def streams():
    for runs in size((50, 100), (10,)):
        async with Stage(preview="off", agents=10) as stage:
            acks, megabytes, lags = await measures.streaming(stage, runs, events=size(600, 20))
            print(f"{len(lags)} runs streaming: 99% of acks within {acks:.0f} ms; {megabytes:.0f} MB")
            print(f"  last token to post: {statistics.median(lags):.2f} s, at most {max(lags):.2f} s")


async def memory():
    async with Stage(preview="off", toml=tool_calls.SERVER + tool_calls.agent_with("shop")) as stage:
        megabytes = await measures.endurance(stage, runs := size(10_000, 100))
        print(f"MB after each fifth of {runs:,} runs with tools:", *(f"{sample:.0f}" for sample in megabytes))


async def limits():
    async with Stage(seconds=15, agents=40) as stage:
        waits = await measures.under_limits(stage, minutes=size(3, 1))
        print(f"limits on: {len(waits)} answers waited {statistics.median(waits):.2f} s, at most {max(waits):.2f} s")
        print("  calls:", dict(stage.calls))


async def rest():
    async with Stage() as stage:
        await measures.one_run(stage)
        stage.calls.clear()
        await measures.one_run(stage)
        print("calls for a short run:", {method: count for method, count in stage.calls.items() if method})
        print(f"idle: {await measures.idle(stage, size(60, 2)):.2f}% of a core; {stage.megabytes():.0f} MB")
    print(f"beckon --help: {measures.help_seconds():.2f} s")


async def tools():
    async with Stage(preview="off", toml=tool_calls.SERVER + tool_calls.agent_with("shop")) as stage:
        for name, tool in {"a read": "look_up", "a write that needs no approval": "refund"}.items():
            whole, result = await tool_calls.through_beckon(stage, tool, {"order": "7"}, size(10, 1))
            assert result.startswith("Order 7"), result
            bare = await tool_calls.through_the_libraries(stage.model, tool, {"order": "7"}, size(10, 1))
            print(f"{name}: {whole:.1f} ms from the model's call to its next request, {bare:.1f} ms in a bare", end="")
            print(f" agent loop; {whole - bare:.1f} ms are Beckon's own", flush=True)


async def start():
    """An agent with no tools starts beside one that has them."""
    stages = {"no tools": Stage(), "others have tools": Stage(toml=tool_calls.SERVER + tool_calls.agent_with("shop"))}
    stages |= {"the earlier release": Stage([options.before, "run"])} if options.before else {}
    async with AsyncExitStack() as stack:
        floor, *others = [await stack.enter_async_context(stage) for stage in (Stage(FLOOR), *stages.values())]
        [floor_ms], *latencies = await measures.latencies(floor, others, size(100, 2))
        for name, (_, ms, _) in zip(stages, latencies, strict=True):
            print(f"{name}: Start to model request {ms:.1f} ms ({ms / floor_ms:.1f} times the floor)")


async def search():
    prepare = partial(history.prepare, shrink=size(1, 100))
    async with Stage(preview="off", prepare=prepare, toml=tool_calls.agent_with("slack")) as stage:
        for name, query in {"words in every comment": "stock lock", "a word in none": "zebra"}.items():
            ms, result = await tool_calls.through_beckon(stage, "slack_search", {"query": query}, size(3, 1))
            assert ("The checkout fails" in result) == (query != "zebra"), result
            print(f"search of {history.COMMENTS // size(1, 100):,} comments, {name}: {ms:.0f} ms", flush=True)


async def documents():
    await folder.measure(size(10_000, 50))


async def documents_postgresql():
    with postgres.Postgres(durable=True) as server:
        await folder.measure(size(10_000, 50), server.new_database())


async def schedules():
    async with Stage(prepare=partial(history.add_schedules, count=10_000)) as stage:
        print(f"idle with 10,000 schedules: {await measures.idle(stage, size(60, 2)):.2f}% of a core")


async def live():
    async with Stage(FLOOR) as floor, Stage(preview="auto") as stage:
        stage.fake_slack.faults.tier_limits = True
        floors, starts = [], []
        for number in range(size(30, 2)):
            floors += await measures.one_run(floor, is_floor=True)
            ms, calls = await seen.quick_run(stage, number)
            starts.append(ms)
        ms, floor_ms = statistics.median(starts), statistics.median(floors)
        print(f"auto: mention to model request {ms:.1f} ms ({ms / floor_ms:.1f} times the floor)")
        print("  calls for a quick run:", calls)
        print(
            "first token to first words: {:.2f} s, at most {:.2f} s".format(*await seen.first_words(stage, size(12, 2)))
        )
        waits = await seen.many_streams(stage, size(60, 2))
        print(f"{len(waits)} runs streaming, limits on: posted in {statistics.median(waits):.2f} s", end="")
        print(f", at most {max(waits):.2f} s; {stage.calls[429]} calls refused with 429")


async def crowd():
    """With the limits on, a model that takes no time leaves none for status lines, so it shows Slack's own pace."""
    async with Stage(preview="off") as stage:
        people, (warm, plain, bare, limited) = size(20, 3), stage.channels[:4]
        await answer_times(stage, warm, people, model_seconds=0)
        seconds = await answer_times(stage, plain, people)
        print(f"{people} people at once, a model that takes {MODEL_SECONDS} s: all answered in {seconds[-1]:.2f} s")
        stage.fake_slack.faults.tier_limits = True
        at_once = await answer_times(stage, bare, people, model_seconds=0)
        stage.calls.clear()
        seconds = await answer_times(stage, limited, people)
        print(f"  limits on: the last answer is posted {seconds[-1] - MODEL_SECONDS:.2f} s after its model", end="")
        print(f", and {at_once[-1]:.2f} s with no time for status lines; {stage.calls['chat.postMessage']} posts")


async def storm():
    async with Stage(preview="off", toml=alert_storm.WATCH) as stage:
        before = stage.cpu_seconds()
        waits = await alert_storm.answer_waits(stage, messages := size(1000, 25))
        print(f"{messages:,} messages about five alerts: each answered once, after", *(f"{wait:.2f}" for wait in waits))
        print(f"  slowest ack: {max(stage.ack_seconds):.2f} s; CPU: {stage.cpu_seconds() - before:.1f} s")


async def growth():
    for job, usual in sizes.USUAL.items():
        usual = size(usual, usual // 10)
        (seconds, megabytes), (more_seconds, more_megabytes) = [await sizes.cost(job, n) for n in (usual, 10 * usual)]
        print(f"{job.__name__} of {usual:,} and {10 * usual:,}: {seconds:.2f} and {more_seconds:.2f} s of CPU", end="")
        print(
            f" ({more_seconds / max(seconds, 0.01):.1f} times); {megabytes:.0f} and {more_megabytes:.0f} MB", flush=True
        )


async def forge():
    for repositories in (1, 30):
        print(f"{(count := size(200, 10))} open pull requests; repositories: {repositories}", flush=True)
        await pull_requests.follow(count, repositories)


async def audit():
    audit_export.measure(sizes=(size(10_000, 300), size(1_000_000, 3000)))


async def digest():
    await digests.compare(size(300, 30))


async def _beside_the_floor(stages):
    async with AsyncExitStack() as stack:
        floor, *others = [await stack.enter_async_context(stage) for stage in (Stage(FLOOR), *stages.values())]
        [floor_ms], *latencies = await measures.latencies(floor, others, size(100, 2))
        print(f"floor: event to preview {floor_ms:.1f} ms; {floor.megabytes():.0f} MB")
        for name, steps in zip(stages, latencies, strict=True):
            for step, ms in zip(STEPS, steps, strict=True):
                print(f"{name}: {step} {ms:.1f} ms ({ms / floor_ms:.1f} times the floor)", flush=True)
        for name, stage in stages.items():
            (lowest, _), (acked, previewed) = await measures.throughputs(floor, stage, people=size(50, 1))
            print(f"{name}: {acked:.0f} events/s ({acked / lowest:.2f} of the floor's {lowest:.0f})", end="")
            print(f"; {previewed:.0f} a second with the previews delivered", flush=True)
            await stage.__aexit__()  # or its reminders would disturb the next


ALL = (
    sqlite,
    postgresql,
    streams,
    memory,
    limits,
    rest,
    tools,
    start,
    search,
    documents,
    schedules,
    live,
    crowd,
    storm,
    forge,
    audit,
    growth,
    digest,
)
PARTS = {part.__name__: part for part in (*ALL, documents_postgresql)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--before", metavar="PROGRAM")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"There is no part {min(unknown)}. Choose from: {', '.join(PARTS)}")
    for part in [PARTS[name] for name in options.parts] or ALL:
        asyncio.run(part())
