"""Run as `tool_bridge.py SOCKET`: joins standard input and output to that socket, where a worker serves MCP.

Every coding agent can start an MCP server as a command, and not every one can reach a URL.
"""

import os
import socket
import sys
import threading
from contextlib import suppress

CHUNK_BYTES = 2**16


def send(connection: socket.socket) -> None:
    with suppress(OSError):
        while chunk := os.read(0, CHUNK_BYTES):
            connection.sendall(chunk)
        connection.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as worker:
        worker.connect(sys.argv[1])
        threading.Thread(target=send, args=(worker,), daemon=True).start()
        while received := worker.recv(CHUNK_BYTES):
            sys.stdout.buffer.write(received)
            sys.stdout.buffer.flush()
