"""A tool that searches the log file named by LOG_FILE. Beckon starts it with `mcp run`; see docs/on-call.md."""

import os
from collections import deque
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

LOG = Path(os.environ["LOG_FILE"]).expanduser()
server = MCPServer("logs")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def search_log(text: str) -> str:
    """Returns the last 100 lines of the log that hold this text, in any case."""
    with LOG.open(encoding="utf-8", errors="replace") as lines:
        return "".join(deque((line for line in lines if text.lower() in line.lower()), 100)) or "No line holds that."
