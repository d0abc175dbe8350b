"""`make bench`, or `python -m tests.bench PART…` for some of it. Beckon runs beside a floor, in the same run."""

import asyncio
import statistics
import sys
from contextlib import AsyncExitStack

from tests.bench import history, measures
from tests.bench.stage import FLOOR, Stage
from tests.support import postgres

STEPS = ("event to preview", "Start to model request", "last token to post")


async def sqlite():
    full_prompt, large = Stage(prepare=history.add_thread), Stage(agents=500, prepare=history.prepare)
    await _beside_the_floor({"SQLite": Stage(), "SQLite, full prompt": full_prompt, "SQLite, large": large})


async def postgresql():
    if not postgres.programs():
        return print("PostgreSQL is not installed")
    with postgres.Postgres(durable=True) as server:
        stages = {f"PostgreSQL, {n} replicas": Stage(database=server.new_database(), replicas=n) for n in (1, 2)}
        return await _beside_the_floor(stages)


async def load():
    async with Stage(preview="off", agents=10) as stage:
        acks, megabytes = await measures.streaming(stage)
        print(f"200 runs streaming: 99% of acks within {acks:.0f} ms; {megabytes:.0f} MB")
        print("MB after each 2,000 of 10,000 runs:", *(f"{each:.0f}" for each in await measures.endurance(stage)))


async def limits():
    async with Stage(seconds=15, agents=40) as stage:
        waits = await measures.under_limits(stage)
        print(f"limits on: {len(waits)} answers waited {statistics.median(waits):.2f} s, at most {max(waits):.2f} s")
        print("  calls:", dict(stage.calls))


async def rest():
    async with Stage() as stage:
        await measures.one_run(stage)
        stage.calls.clear()
        await measures.one_run(stage)
        print("calls for a short run:", {method: count for method, count in stage.calls.items() if method})
        print(f"idle: {await measures.idle(stage):.2f}% of a core; {stage.megabytes():.0f} MB")
    print(f"beckon --help: {measures.help_seconds():.2f} s")


async def _beside_the_floor(stages):
    async with AsyncExitStack() as stack:
        floor, *others = [await stack.enter_async_context(stage) for stage in (Stage(FLOOR), *stages.values())]
        [floor_ms], *latencies = await measures.latencies(floor, others)
        print(f"floor: event to preview {floor_ms:.1f} ms; {floor.megabytes():.0f} MB")
        for name, steps in zip(stages, latencies, strict=True):
            for step, ms in zip(STEPS, steps, strict=True):
                print(f"{name}: {step} {ms:.1f} ms ({ms / floor_ms:.1f} times the floor)", flush=True)
        for name, stage in stages.items():
            (lowest, _), (acked, previewed) = await measures.throughputs(floor, stage)
            print(f"{name}: {acked:.0f} events/s ({acked / lowest:.2f} of the floor's {lowest:.0f})", end="")
            print(f"; {previewed:.0f} a second with the previews delivered", flush=True)
            await stage.__aexit__()  # or its reminders would disturb the next


PARTS = {part.__name__: part for part in (sqlite, postgresql, load, limits, rest)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - PARTS.keys():
        sys.exit(f"There is no part {min(unknown)}. Choose from: {', '.join(PARTS)}")
    for name in sys.argv[1:] or PARTS:
        asyncio.run(PARTS[name]())
