"""A stream that has fallen behind catches up here: the words that have arrived meanwhile become one event.

The model libraries take far longer over an event than it takes to receive one. Without this, 200 streams at ten tokens
a second need more than a core, and their answers fall ever further behind.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any

import httpx2

BUFFER_BYTES = 2**20
VARYING = ("created", "obfuscation", "sequence_number")  # these differ between events, and nothing reads them


async def wrap(response: httpx2.Response) -> None:
    """This is a response hook of the HTTP client."""
    headers = response.headers
    if headers.get("Content-Type", "").startswith("text/event-stream") and "Content-Encoding" not in headers:
        response.stream = _ReadAhead(response.stream)


class _ReadAhead(httpx2.AsyncByteStream):
    def __init__(self, body: Any) -> None:
        self._body = body
        self._buffer = bytearray()
        self._has_more, self._was_taken = asyncio.Event(), asyncio.Event()
        self._reading: asyncio.Task[None] | None = None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """OpenAI's client iterates again after the last event, to free the connection. That goes on where it was."""
        self._reading = reading = self._reading or asyncio.create_task(self._read())
        reading.add_done_callback(lambda _: self._has_more.set())
        while self._buffer or not reading.done():
            if not self._buffer:
                self._has_more.clear()
                await self._has_more.wait()
                continue
            taken, self._buffer = bytes(self._buffer), bytearray()
            self._was_taken.set()
            yield merged(taken)
        reading.result()

    async def aclose(self) -> None:
        if self._reading:
            self._reading.cancel()
            await asyncio.gather(self._reading, return_exceptions=True)
        await self._body.aclose()

    async def _read(self) -> None:
        async for chunk in self._body:
            self._buffer += chunk
            self._has_more.set()
            if len(self._buffer) > BUFFER_BYTES:
                self._was_taken.clear()
                await self._was_taken.wait()


def merged(received: bytes) -> bytes:
    """Joins each row of events that differ only in the words that they add. All else is left as it is."""
    *events, unfinished = received.split(b"\n\n")
    if len(events) < 2:
        return received
    rows: list[tuple[bytes, _Words | None]] = []
    for event in events:
        words, last = _Words.of(event), rows[-1][1] if rows else None
        if words and last and (words.head, words.key, words.rest) == (last.head, last.key, last.rest):
            last.texts += words.texts
        else:
            rows.append((event, words))
    kept = [words.joined() if words and len(words.texts) > 1 else event for event, words in rows]
    return b"\n\n".join([*kept, unfinished])


class _Words:
    """This is an event that adds words to an answer or to reasoning, taken apart."""

    def __init__(self, head: bytes, message: dict[str, Any], holder: dict[str, Any], key: str) -> None:
        self.head, self.key = head, key
        self.texts: list[str] = [holder.pop(key)]
        self.rest = {name: value for name, value in message.items() if name not in VARYING}
        self._message, self._holder = message, holder

    @classmethod
    def of(cls, event: bytes) -> "_Words | None":
        head, _, data = event.partition(b"data:")
        try:
            message = json.loads(data)
        except (ValueError, RecursionError):
            return None
        match message:
            case {"choices": [{"delta": dict(holder)} as choice]} if not (
                message.get("usage") or choice.get("finish_reason") or choice.get("logprobs")
            ):
                said = [key for key, value in holder.items() if value and key != "role"]
                key = said[0] if said in (["content"], ["reasoning_content"], ["reasoning"]) else ""
            case {"type": "content_block_delta", "delta": {"type": "text_delta"} as holder}:
                key = "text"
            case {"type": "response.output_text.delta"}:
                holder, key = message, "delta"
            case _:
                return None
        return cls(head, message, holder, key) if isinstance(holder.get(key), str) else None

    def joined(self) -> bytes:
        self._holder[self.key] = "".join(self.texts)
        return self.head + b"data: " + json.dumps(self._message).encode()
