"""These measures time an agent's tool calls, from the model's call to the model's next request."""

import asyncio
import json
import os
import statistics
import sys
import time
from pathlib import Path

from tests.support.model_server import Use

COMMAND = [sys.executable, str(Path(__file__).parents[1] / "support/tool_server.py"), os.devnull]
SERVER = f'[tools.shop]\ncommand = {json.dumps(COMMAND)}\nallow = ["refund"]\n'
BARE_LOOP = Path(__file__).with_name("bare_loop.py")
CALLS_PER_RUN = 10


def agent_with(tool):
    return f'[agents.triage]\nruntime = "local"\naccess = "workspace"\ntools = ["{tool}"]\n'


async def through_beckon(stage, tool, arguments, runs):
    """The median in milliseconds, and the last result. The stage must start runs with no preview."""
    seconds = []
    for number in range(runs):
        await stage.people[0].say(stage.channels[0], "@triage look it up")
        call = await _time_calls(stage.model, Use(tool, arguments), seconds)
        posted = stage.answered(f"end{number}x")
        await call.finish(f"end{number}x")
        await asyncio.wait_for(posted, 60)
    return 1000 * statistics.median(seconds), call.results[-1]


async def through_the_libraries(model, tool, arguments, runs):
    """The median in milliseconds of the same calls by a bare agent loop, none of which is Beckon's own time."""
    seconds = []
    bare = await asyncio.create_subprocess_exec(sys.executable, BARE_LOOP, model.base_url, str(runs), *COMMAND)
    for _ in range(runs):
        await (await _time_calls(model, Use(tool, arguments), seconds)).finish("Done.")
    assert await bare.wait() == 0
    return 1000 * statistics.median(seconds)


async def _time_calls(model, use, seconds):
    """Times one run's calls, and returns the model's request after the last."""
    call = await model.next_call()
    for _ in range(CALLS_PER_RUN):
        await asyncio.sleep(0.03)
        began = time.perf_counter()
        await call.use(use)
        call = await model.next_call()
        seconds.append(time.perf_counter() - began)
    return call
