"""These measures time an agent's tool calls, from the model's call to the model's next request."""

import asyncio
import json
import os
import statistics
import sys
import time
from pathlib import Path

from fastmcp import Client
from fastmcp.client.transports import StdioTransport

from tests.support.model_server import Use

COMMAND = [sys.executable, str(Path(__file__).parents[1] / "support/tool_server.py"), os.devnull]
SERVER = f'[tools.shop]\ncommand = {json.dumps(COMMAND)}\nallow = ["refund"]\n'
CALLS_PER_RUN = 10


def agent_with(tool):
    return f'[agents.triage]\nruntime = "local"\naccess = "workspace"\ntools = ["{tool}"]\n'


async def through_beckon(stage, tool, arguments, runs):
    """The median in milliseconds, and the last result. The stage must start runs with no preview."""
    seconds = []
    for number in range(runs):
        await stage.people[0].say(stage.channels[0], "@triage look it up")
        call = await stage.model.next_call()
        for _ in range(CALLS_PER_RUN):
            await asyncio.sleep(0.03)
            began = time.perf_counter()
            await call.use(Use(tool, arguments))
            call = await stage.model.next_call()
            seconds.append(time.perf_counter() - began)
        posted = stage.answered(f"end{number}x")
        await call.finish(f"end{number}x")
        await asyncio.wait_for(posted, 60)
    return 1000 * statistics.median(seconds), call.results[-1]


async def at_the_server(tool, arguments, calls):
    """The median in milliseconds of the same call made by a bare MCP client, which is not Beckon's own time."""

    seconds = []
    async with Client(StdioTransport(COMMAND[0], COMMAND[1:], keep_alive=False)) as client:
        for _ in range(calls):
            await asyncio.sleep(0.03)
            began = time.perf_counter()
            await client.call_tool_mcp(tool, arguments)
            seconds.append(time.perf_counter() - began)
    return 1000 * statistics.median(seconds)
