"""Two Python functions as an agent's tools. Beckon starts them with `mcp run shop_tools.py`; see docs/support.md."""

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))  # so it runs unasked
def look_up(order: str) -> str:
    """Says where an order is."""
    return f"Order {order} was shipped."


@server.tool()  # so each call waits for an approval
def refund(order: str) -> str:
    """Refunds an order."""
    return f"Order {order} was refunded."
