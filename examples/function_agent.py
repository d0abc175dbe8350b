"""A Python function as an agent. Start it with `python function_agent.py PORT`; docs/runtimes.md has the rest."""

import sys

import uvicorn
from a2a.helpers import new_text_message
from a2a.server import agent_execution, request_handlers, routes, tasks
from a2a.types import AgentCard, AgentInterface
from starlette.applications import Starlette


def answer(question: str, asker: str) -> str:
    return f"Hello {asker}. Your question has {len(question.split())} words."


class Function(agent_execution.AgentExecutor):
    async def execute(self, context, event_queue):
        asked = context.message.metadata["beckon"]
        text = answer(asked["request"], asked["requesters"][0]["name"])
        await event_queue.enqueue_event(new_text_message(text, context_id=context.context_id))

    async def cancel(self, context, event_queue):
        """The function answers at once, so there is nothing to stop."""


port = int(sys.argv[1])
address = AgentInterface(url=f"http://127.0.0.1:{port}/", protocol_binding="JSONRPC", protocol_version="1.0")
about = {"name": "Counter", "description": "Counts words"}
modes = {"default_input_modes": ["text/plain"], "default_output_modes": ["text/plain"]}
skills = [{"id": "count", "tags": ["words"], **about}]
card = AgentCard(version="1", supported_interfaces=[address], capabilities={}, skills=skills, **about, **modes)
handler = request_handlers.DefaultRequestHandler(Function(), tasks.InMemoryTaskStore(), card)
app = Starlette(routes=[*routes.create_agent_card_routes(card), *routes.create_jsonrpc_routes(handler, "/")])
uvicorn.run(app, host="127.0.0.1", port=port)
