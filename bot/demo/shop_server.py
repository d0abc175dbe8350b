"""This small MCP server is the demo's tool. Looking an order up is read-only, so only a refund needs an approval."""

import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

ORDERS = {"1042": "a kettle for $39.00, delayed at the depot", "1057": "a lamp for $64.50, whose payment was declined"}


def serve(refunds: Path) -> None:
    """Serves on standard input and output. Several copies may run, so each refund is kept as a file in `refunds`."""
    server = MCPServer("shop", log_level="ERROR")

    def describe(order: str) -> str:
        if order not in ORDERS:
            raise ToolError(f"There is no order {order}. The shop has {' and '.join(ORDERS)}.")
        return f"Order {order} is {ORDERS[order]}."

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def look_up_order(order: str) -> str:
        """Says what an order holds and where it is."""
        return describe(order) + (" It was refunded." if (refunds / order).exists() else "")

    @server.tool()
    def refund_order(order: str) -> str:
        """Refunds an order in full."""
        describe(order)
        if (refunds / order).exists():
            return f"Order {order} was refunded before."
        refunds.mkdir(exist_ok=True)
        (refunds / order).touch()
        return f"Order {order} is refunded."

    server.run()


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
