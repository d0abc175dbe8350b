"""This coding agent knows one fix. It speaks the Agent Client Protocol, and asks before it edits."""

import asyncio
import uuid
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema

FILE = "cart.py"
BUG = "    return sum(prices)\n"
FIX = "    return round(sum(prices) * (100 - coupon_percent) / 100, 2)\n"
LABEL = "_Scripted coding agent: it knows one fix._"


class ScriptedCoder:
    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    async def initialize(self, protocol_version: int, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(protocol_version=acp.PROTOCOL_VERSION)

    async def new_session(self, cwd: str, **_: Any) -> schema.NewSessionResponse:
        self._file = Path(cwd) / FILE
        return schema.NewSessionResponse(session_id=uuid.uuid4().hex)

    async def prompt(self, session_id: str, **_: Any) -> schema.PromptResponse:
        text = schema.TextContentBlock(text=f"{LABEL} {await self._fix(session_id)}")
        await self._client.session_update(session_id, schema.AgentMessageChunk(content=text))
        return schema.PromptResponse(stop_reason="end_turn")

    async def cancel(self, **_: Any) -> None:
        """Beckon ends the process of a stopped run, so there is nothing to do."""

    async def _fix(self, session_id: str) -> str:
        before = self._file.read_text(encoding="utf-8")
        if BUG not in before:
            return "The total already takes the coupon off, so I changed nothing."
        edit = schema.FileEditToolCallContent(path=FILE, old_text=before, new_text=before.replace(BUG, FIX))
        call = schema.ToolCallUpdate(tool_call_id="edit", title=f"Edit {FILE}", kind="edit", content=[edit])
        options = [
            schema.PermissionOption(option_id="yes", name="Allow", kind="allow_once"),
            schema.PermissionOption(option_id="no", name="Deny", kind="reject_once"),
        ]
        reply = await self._client.request_permission(session_id=session_id, tool_call=call, options=options)
        if getattr(reply.outcome, "option_id", None) != "yes":
            return "The edit was denied, so I changed nothing."
        self._file.write_text(edit.new_text, encoding="utf-8")
        return f"`total` in `{FILE}` never used the coupon. It now takes it off."


if __name__ == "__main__":
    asyncio.run(acp.run_agent(cast(acp.Agent, ScriptedCoder())))
