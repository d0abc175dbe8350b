"""The floor for tool calls: pydantic-ai's agent loop and MCP client alone. Run as `bare_loop.py URL RUNS COMMAND…`."""

import asyncio
import os
import sys

os.environ |= {"PYDANTIC_AI_NO_VERSION_CHECK": "1", "PYDANTIC_AI_NO_BANNER": "1"}


async def main(url, runs, program, *arguments):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def read_stream(context, events):
        async for _ in events:
            pass

    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=url, api_key="none"))
    async with Agent(
        model, toolsets=[MCPToolset(StdioTransport(program, list(arguments), keep_alive=False), init_timeout=60)]
    ) as agent:
        for _ in range(int(runs)):
            await agent.run("look it up", event_stream_handler=read_stream)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
